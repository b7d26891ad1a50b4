// The scrolling history. It draws the latest entries, and earlier ones a page at a time on request.
import type { Conversation, Entry, View } from "perdure/client";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Button, Problem } from "../controls.tsx";
import { useAction } from "../hooks.ts";
import { Markdown } from "../text/markdown.tsx";
import { Aside, type ItemProps, ItemView, itemsOf } from "./entries.tsx";

export const PAGE = 100;
/** A reader this close to the end, in pixels, is kept at the end. */
const NEAR = 60;

/** An entry never changes, and Preact skips an element that it has drawn before. */
const Drawn = (props: ItemProps) => useMemo(() => <ItemView {...props} />, [props.entry, props.results.size, props.progress]);

interface TranscriptProps {
	conversation: Conversation;
	view: View;
	onFork(position: number): void;
	children: ComponentChildren;
}

export function Transcript({ conversation, view: { entries, live, info }, onFork, children }: TranscriptProps) {
	const scroller = useRef<HTMLElement>(null);
	const reader = useRef({ following: true, from: 0, fromEnd: 0, top: 0 }).current;
	const [earlier, setEarlier] = useState<{ entries: Entry[]; exhausted?: boolean }>();
	const loading = useAction();

	// The oldest entries leave the page while it follows the end, and never from under a reader.
	const last = entries.at(-1)?.position ?? 0;
	if (reader.following && !earlier && last - reader.from > 2 * PAGE) reader.from = last - PAGE;
	const items = useMemo(() => {
		return itemsOf([...(earlier?.entries ?? []), ...entries.filter(({ position }) => position > reader.from)]);
	}, [earlier, last, reader.from]);
	const first = items[0]?.entry.position ?? 1;
	const showEarlier = () =>
		loading.run(async () => {
			const page = await conversation.entries({ before: first, limit: PAGE, latest: true });
			reader.following = false;
			reader.fromEnd = (scroller.current?.scrollHeight ?? 0) - (scroller.current?.scrollTop ?? 0);
			setEarlier({ entries: [...page, ...(earlier?.entries ?? [])], exhausted: page.length === 0 });
		});

	useLayoutEffect(() => {
		const box = scroller.current as HTMLElement;
		const follow = new ResizeObserver(() => {
			if (reader.following) box.scrollTop = box.scrollHeight;
		});
		follow.observe(box);
		follow.observe(box.firstElementChild as Element);
		return () => follow.disconnect();
	}, []);
	useLayoutEffect(() => {
		if (earlier) scroller.current?.scrollTo(0, scroller.current.scrollHeight - reader.fromEnd);
	}, [earlier]);
	const onScroll = () => {
		const { scrollHeight, scrollTop, clientHeight } = scroller.current as HTMLElement;
		// Content that grows also moves the end away, so only scrolling up counts as leaving it.
		reader.following = scrollHeight - scrollTop - clientHeight < NEAR || (reader.following && scrollTop >= reader.top);
		reader.top = scrollTop;
	};

	const status = info?.status ?? "idle";
	const reply = items.findLast(({ entry }) => entry.kind === "assistant");
	const calling = status !== "idle" && reply && reply.results.size < (reply.entry.message?.calls?.length ?? 0);
	return (
		// biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
		<section class="transcript" aria-label="Transcript" tabIndex={0} ref={scroller} onScroll={onScroll}>
			<div class="column stack">
				{first > 1 && !earlier?.exhausted && (
					<Button class="quiet earlier" onClick={showEarlier}>
						Show earlier messages
					</Button>
				)}
				<Problem error={loading.error} />
				{items.map((item) => (
					<Drawn
						key={item.entry.position}
						{...item}
						onFork={onFork}
						progress={calling && item === reply ? { status, live } : undefined}
					/>
				))}
				{(live.text || live.reasoning) && (
					<article class="assistant stack provisional" aria-label="Agent, not stored yet" aria-busy="true">
						{live.reasoning && <Aside label="Reasoning" text={live.reasoning} open={!live.text} />}
						{live.text && <Markdown text={live.text} />}
					</article>
				)}
				{status !== "idle" && !info?.questions?.length && (
					<p class="aside working">
						<span class={`dot ${status}`} />
						{info?.reason || (status === "queued" ? "Queued" : live.text ? "Writing" : "Working")}
					</p>
				)}
				{children}
			</div>
		</section>
	);
}
