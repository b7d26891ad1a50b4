// One conversation: its title bar, transcript, composer and details.
import { signal } from "@preact/signals";
import { ApiError, type Client, type ConversationInfo, type SpaceInfo } from "perdure/client";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Badge, Button, Dialog, Field, IconButton, Problem, TitleBar, type Values } from "../controls.tsx";
import { useLoad } from "../hooks.ts";
import { MAX_TASKS, Work } from "../panels/tasks.tsx";
import { total, Usage } from "../panels/usage.tsx";
import { conversationName, go } from "../place.ts";
import { messageOf } from "../text/format.ts";
import { Composer } from "./composer.tsx";
import { QuestionCard } from "./question.tsx";
import { Transcript } from "./transcript.tsx";
import { useWatch } from "./watch.ts";
import { type Starter, Welcome } from "./welcome.tsx";

const detailsOpen = signal(matchMedia("(width > 70rem)").matches);

function Details({ space, info }: { space: Client; info: ConversationInfo }) {
	const today = useLoad(() => space.describe(), [info]).value?.today;
	const tasks = useLoad(() => space.tasks({ limit: MAX_TASKS }), [info]);
	return (
		<aside class="details stack" aria-label="Details">
			<section class="stack" aria-label="Tasks">
				<h2>Tasks</h2>
				<Problem error={tasks.error} />
				{tasks.value && <Work space={space} info={info} tasks={tasks.value.tasks} onChange={tasks.reload} />}
			</section>
			{info.run && <Usage title="This run" {...info.run} />}
			<Usage title="This conversation" spend={total(Object.values(info.spend ?? {}))} />
			{today && <Usage title="This space today" {...today} />}
		</aside>
	);
}

interface PageProps {
	space: Client;
	about: SpaceInfo;
	name: string;
	starters: Starter[];
	onInfo(info: ConversationInfo | undefined): void;
	/** Takes the forks that keep part of the history. */
	onDeleted(forks: string[]): void;
}

export function ConversationPage({ space, about, name, starters, onInfo, onDeleted }: PageProps) {
	const conversation = useMemo(() => space.conversation(name), []);
	const { view, link, error, retry } = useWatch(conversation);
	const [dialog, setDialog] = useState<"delete" | { forkAt?: number }>();
	const forkName = useMemo(conversationName, [dialog]);
	const info = view?.info?.id ? view.info : undefined;
	useEffect(() => {
		onInfo(info);
		return () => onInfo(undefined);
	}, [info?.id, info?.status, info?.last?.id]);

	const fork = async (values: Values) => {
		go({
			conversation: (await conversation.fork(values.name ?? "", typeof dialog === "object" ? dialog.forkAt : undefined)).name,
		});
	};
	const erase = async () => onDeleted((await conversation.delete()).kept_by ?? []);
	const close = () => setDialog(undefined);

	return (
		<>
			<TitleBar title={info ? info.title || name : view ? "New conversation" : name}>
				<span role="status">{info && info.status !== "idle" && <Badge status={info.status} />}</span>
				{info?.parent && (
					<Button class="quiet" onClick={() => go({ conversation: info.parent })}>
						Parent
					</Button>
				)}
				{info && (
					<>
						<IconButton icon="fork" label="Fork" onClick={() => setDialog({})} />
						<IconButton icon="trash" label="Delete" onClick={() => setDialog("delete")} />
						<IconButton
							icon="panel"
							label="Tasks and usage"
							pressed={detailsOpen.value}
							onClick={() => (detailsOpen.value = !detailsOpen.value)}
						/>
					</>
				)}
			</TitleBar>
			<div role="status">
				{link === "reconnecting" && (
					<p class="banner warn">
						Reconnecting… Everything that was stored is safe.
						{view?.offline instanceof ApiError && view.offline.code !== "http" && ` (${view.offline.message})`}
					</p>
				)}
				{link === "recovered" && <p class="banner good">Recovered. The conversation is up to date.</p>}
				{!!error && (
					<p class="banner bad">
						<span class="grow">{messageOf(error)}</span>
						<Button onClick={retry}>Try again</Button>
					</p>
				)}
			</div>
			<div class="split">
				<div class="thread">
					{view ? (
						<Transcript key={info?.id} conversation={conversation} view={view} onFork={(forkAt) => setDialog({ forkAt })}>
							{view.entries.length === 0 && !info && <Welcome conversation={conversation} starters={starters} />}
							{info?.questions?.map((question) => (
								<QuestionCard key={question.id} question={question} space={space} />
							))}
						</Transcript>
					) : (
						<div class="transcript" />
					)}
					<Composer
						space={space}
						conversation={conversation}
						draftKey={`perdure-draft/${about.name}/${name}`}
						info={info}
						model={info?.settings.model || about.model}
					/>
				</div>
				{info && detailsOpen.value && <Details space={space} info={info} />}
			</div>
			{typeof dialog === "object" && (
				<Dialog title="Fork the conversation" verb="Fork" onSubmit={fork} onClose={close}>
					<p class="muted">
						The fork starts with the history {dialog.forkAt ? "up to that answer" : "so far"}, and shares the workspace.
					</p>
					<Field label="Name" name="name" value={forkName} required />
				</Dialog>
			)}
			{dialog === "delete" && (
				<Dialog title="Delete the conversation?" verb="Delete" onSubmit={erase} onClose={close}>
					<p>This stops its work and erases its history for good. Files in the workspace stay.</p>
				</Dialog>
			)}
		</>
	);
}
