import { ApiError, type Conversation, type View } from "perdure/client";
import { useEffect, useState } from "preact/hooks";
import { PAGE } from "./transcript.tsx";

/** A connection that is back within this time is not worth a word. */
const GRACE_MS = 600;
const RECOVERED_MS = 8000;
/** How soon a failure of the server, such as a full disk, is tried again. */
const RETRY_MS = 3000;

type Link = "connected" | "reconnecting" | "recovered";

/** Follows a conversation. An error is one that the client does not retry by itself. */
export function useWatch(conversation: Conversation): { view: View | undefined; link: Link; error: unknown; retry(): void } {
	const [view, setView] = useState<View>();
	const [error, setError] = useState<unknown>();
	const [attempt, setAttempt] = useState(0);
	const [link, setLink] = useState<Link>("connected");
	const retry = () => setAttempt((n) => n + 1);

	useEffect(() => {
		const leaving = new AbortController();
		const follow = async () => {
			for await (const next of conversation.watch({ last: PAGE, signal: leaving.signal })) {
				setView(next);
				setError(undefined);
			}
		};
		follow().catch(setError);
		return () => leaving.abort();
	}, [conversation, attempt]);

	useEffect(() => {
		const timer = error instanceof ApiError && error.status >= 500 ? setTimeout(retry, RETRY_MS) : undefined;
		return () => clearTimeout(timer);
	}, [error]);

	const offline = !!view?.offline;
	useEffect(() => {
		if (!offline) setLink((was) => (was === "reconnecting" ? "recovered" : was));
		const timer = setTimeout(() => setLink(offline ? "reconnecting" : "connected"), offline ? GRACE_MS : RECOVERED_MS);
		return () => clearTimeout(timer);
	}, [offline]);

	return { view, link, error, retry };
}
