// The UI of one space, whatever hosts it.
import { ApiError, type Client, type ConversationInfo } from "perdure/client";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Backend } from "./backend.ts";
import { Button, Problem } from "./controls.tsx";
import { ConversationPage } from "./conversation/page.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { MemoryPage } from "./panels/memory.tsx";
import { SchedulesPage } from "./panels/schedules.tsx";
import { SkillsPage } from "./panels/skills.tsx";
import { SpacePage } from "./panels/space.tsx";
import { go, place } from "./place.ts";
import { Sidebar } from "./sidebar.tsx";

const RETRY_MS = 3000;

/** A copy's unfinished work waits for a person, since the original may be doing it too. */
function Paused({ space }: { space: Client }) {
	const paused = useLoad(() => space.request<{ paused: number }>("GET", "/paused"), []);
	const action = useAction();
	return paused.value?.paused ? (
		<p class="banner warn">
			<span class="grow">{action.error ?? "This space is a copy, and its unfinished work is paused."}</span>
			<Button onClick={() => action.run(() => space.request("POST", "/resume").then(paused.reload))}>Resume</Button>
		</p>
	) : null;
}

function Space({ backend }: { backend: Backend }) {
	const { space: name, conversation, page } = place.value;
	const space = useMemo(() => backend.client(name), []);
	const { value: about, error, reload } = useLoad(() => space.describe(), []);
	const [watched, setWatched] = useState<ConversationInfo>();
	const [deletions, setDeletions] = useState(0);
	const [notice, setNotice] = useState<string>();
	const refused = error instanceof ApiError && error.status < 500;
	useEffect(() => {
		const timer = error && !refused ? setTimeout(reload, RETRY_MS) : undefined;
		return () => clearTimeout(timer);
	}, [error]);
	const onDeleted = (forks: string[]) => {
		setDeletions(deletions + 1);
		if (forks.length > 0) setNotice(`Deleted. The history that these forks share stays with them: ${forks.join(", ")}.`);
		go({});
	};

	if (!about) {
		return (
			<>
				{backend.banner}
				<div class="centred stack">
					{!refused && (
						<p class="muted" role="status">
							{error ? "Reconnecting…" : "Opening the space…"}
						</p>
					)}
					<Problem error={error} />
					{!!error && name !== "default" && <Button onClick={() => go({ space: "default" })}>Open the default space</Button>}
					{refused && backend.signOut && <Button onClick={backend.signOut}>Sign out</Button>}
				</div>
			</>
		);
	}
	return (
		<div class="app">
			<Sidebar space={space} watched={watched} deletions={deletions} />
			<main>
				{backend.banner}
				{about.model_error && <p class="banner bad">{about.model_error}</p>}
				<Paused space={space} />
				{notice && (
					<p class="banner" role="status">
						<span class="grow">{notice}</span>
						<Button onClick={() => setNotice(undefined)}>Dismiss</Button>
					</p>
				)}
				{conversation ? (
					<ConversationPage
						key={conversation}
						space={space}
						about={about}
						name={conversation}
						starters={backend.starters ?? []}
						onInfo={setWatched}
						onDeleted={onDeleted}
					/>
				) : page === "schedules" ? (
					<SchedulesPage space={space} />
				) : page === "memory" ? (
					<MemoryPage space={space} />
				) : page === "skills" ? (
					<SkillsPage space={space} />
				) : (
					<SpacePage space={space} about={about} backend={backend} />
				)}
			</main>
		</div>
	);
}

export const App = ({ backend }: { backend: Backend }) => <Space key={place.value.space} backend={backend} />;
