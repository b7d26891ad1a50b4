import type { Conversation, View } from "perdure/client";
import { useEffect, useState } from "preact/hooks";
import { PAGE } from "./transcript.tsx";

/** A connection that is back within this time is not worth a word. */
const GRACE_MS = 600;
const RECOVERED_MS = 8000;

export type Link = "connected" | "reconnecting" | "recovered";

/** Follows a conversation. An error is a refusal that trying again will not cure by itself. */
export function useWatch(conversation: Conversation): { view: View | undefined; link: Link; error: unknown; retry(): void } {
	const [view, setView] = useState<View>();
	const [error, setError] = useState<unknown>();
	const [attempt, setAttempt] = useState(0);
	const [link, setLink] = useState<Link>("connected");

	useEffect(() => {
		const leaving = new AbortController();
		const follow = async () => {
			for await (const next of conversation.watch({ last: PAGE, signal: leaving.signal })) setView(next);
		};
		setError(undefined);
		follow().catch(setError);
		return () => leaving.abort();
	}, [conversation, attempt]);

	const offline = !!view?.offline;
	useEffect(() => {
		if (!offline) setLink((was) => (was === "reconnecting" ? "recovered" : was));
		const timer = setTimeout(() => setLink(offline ? "reconnecting" : "connected"), offline ? GRACE_MS : RECOVERED_MS);
		return () => clearTimeout(timer);
	}, [offline]);

	return { view, link, error, retry: () => setAttempt(attempt + 1) };
}
