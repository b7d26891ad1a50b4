// How each kind of entry is shown.
import type { Entry, Live, Message } from "perdure/client";
import { Badge, Button } from "../controls.tsx";
import { Icon } from "../icon.tsx";
import { Markdown } from "../text/markdown.tsx";
import { Call, Pictures } from "./call.tsx";

/** An entry, and the results of its calls. */
interface Item {
	entry: Entry;
	results: Map<string, Message>;
}

export function itemsOf(entries: readonly Entry[]): Item[] {
	const items: Item[] = [];
	let reply: Item | undefined;
	for (const entry of entries) {
		const { message } = entry;
		if (message?.call_id && reply?.entry.message?.calls?.some(({ id }) => id === message.call_id)) {
			reply.results.set(message.call_id, message);
		} else {
			items.push({ entry, results: new Map() });
			if (entry.kind === "assistant") reply = items.at(-1);
		}
	}
	return items;
}

export function Aside({ label, text, open }: { label: string; text: string; open?: boolean }) {
	return (
		<details class="aside" open={open}>
			<summary>{label}</summary>
			<div class="plain">{text}</div>
		</details>
	);
}

export interface ItemProps extends Item {
	/** Set for a reply whose calls are still under way. */
	progress?: { status: string; live: Live } | undefined;
	onFork(position: number): void;
}

function Reply({ entry, results, progress, onFork }: ItemProps) {
	const { text, reasoning, calls = [] } = entry.message as Message;
	return (
		<article class="assistant stack" aria-label="Agent">
			{reasoning && <Aside label="Reasoning" text={reasoning} />}
			{text && <Markdown text={text} />}
			{calls.map(({ id, name, args }, i) => {
				const live = progress?.live.calls?.find(({ key }) => key === `${entry.position}-${i}`);
				return <Call key={id} tool={name} args={args} result={results.get(id)} live={live} pending={progress?.status} />;
			})}
			{calls.length === 0 && (
				<div class="row actions">
					{navigator.clipboard && (
						<Button class="quiet" onClick={() => navigator.clipboard.writeText(text ?? "")}>
							<Icon name="copy" /> Copy
						</Button>
					)}
					<Button class="quiet" onClick={() => onFork(entry.position)}>
						<Icon name="fork" /> Fork from here
					</Button>
				</div>
			)}
		</article>
	);
}

export function ItemView(props: ItemProps) {
	const { kind, message } = props.entry;
	const data = (props.entry.data ?? {}) as Record<string, string | undefined>;
	switch (kind) {
		case "user":
			return (
				<article class="user" aria-label="You">
					<p class="plain">{message?.text}</p>
					<Pictures images={message?.images} />
				</article>
			);
		case "assistant":
			return <Reply {...props} />;
		case "tool":
			return <Call tool={message?.name ?? ""} args={{}} result={message} />;
		case "note":
			return <Aside label="A note to the model" text={message?.text ?? ""} />;
		case "abandoned":
			return <Aside label="A reply was interrupted here. This much had come." text={String(props.entry.data)} />;
		case "question":
			return data.approval ? null : <p class="aside plain">The agent asked: {data.text}</p>;
		case "answer":
			return (
				<p class="aside plain">
					{data.approve ? "You approved the call." : data.text ? `You answered: ${data.text}` : "You declined."}
				</p>
			);
		case "compaction":
			return <Aside label="The messages before this were summarised for the model" text={data.summary ?? ""} />;
		case "reset":
			return <Aside label="The model starts afresh from here" text={data.summary ?? ""} />;
		case "fork":
			return <p class="aside">This fork goes its own way from here.</p>;
		case "stop":
			return (
				<p class="aside plain">
					<Badge status={data.status ?? "stopped"} /> {data.reason}
				</p>
			);
		default:
			return <Aside label={kind} text={JSON.stringify(props.entry.data, null, 2)} />;
	}
}
