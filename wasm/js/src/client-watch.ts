// Follows a conversation's events across lost connections, and folds them into its state.
import { type ApiError, backOff, ConnectionError, connected, passing, type RequestOptions } from "./client-http.ts";
import type { ConversationInfo, Entry, Live, Update } from "./client-types.ts";

/** How much of a running call's output is kept. */
const OUTPUT_CHARACTERS = 64 * 1024;
/** A connection this quiet is replaced. A space at work sends something every 15 seconds, but one asleep may not. */
const SILENCE_MS = { running: 45_000, resting: 300_000 };

/** A conversation as it stands. A part that has not changed is the same object as in the last view. */
export interface View {
	entries: readonly Entry[];
	live: Live;
	info?: ConversationInfo;
	/** Resumes a watch after these entries. */
	cursor?: string;
	/** Why the connection is down, while the client tries again. */
	offline?: ApiError | ConnectionError;
}

export interface WatchOptions {
	/** The cursor of an earlier view. The entries up to it are left out. */
	after?: string;
	/** Starts with only so many of the latest entries. */
	last?: number;
	/** Ends the watch, without an error. */
	signal?: AbortSignal;
}

const noLive = (): Live => ({ text: "", reasoning: "", calls: [] });

function foldLive(shown: Live, delta: NonNullable<Update["live"]>): Live {
	const old = delta.reset ? noLive() : shown;
	const calls = new Map(old.calls.map((call) => [call.key, call]));
	for (const { key, tool, output = "" } of delta.calls ?? []) {
		calls.set(key, { key, tool, output: ((calls.get(key)?.output ?? "") + output).slice(-OUTPUT_CHARACTERS) });
	}
	return { text: old.text + (delta.text ?? ""), reasoning: old.reasoning + (delta.reasoning ?? ""), calls: [...calls.values()] };
}

function fold(view: View, update: Update): View {
	const entries = update.reset ? [] : view.entries;
	return {
		entries: update.entries ? entries.concat(update.entries) : entries,
		live: update.live ? foldLive(view.live, update.live) : view.live,
		info: update.info ?? view.info,
		cursor: update.cursor ?? view.cursor,
	};
}

/** Yields the data of each whole event. The server writes each as one line of JSON. */
async function* events(response: Response, patience: () => number, signal?: AbortSignal): AsyncGenerator<Update> {
	const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
	if (!reader) return;
	const cancel = () => void reader.cancel().catch(() => {});
	signal?.addEventListener("abort", cancel);
	try {
		for (let line = ""; !signal?.aborted; ) {
			const watchdog = setTimeout(cancel, patience());
			const { done, value } = await connected(reader.read(), signal).finally(() => clearTimeout(watchdog));
			if (done) return;
			const [first = "", ...rest] = value.split("\n");
			line += first;
			for (const next of rest) {
				if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
				line = next;
			}
		}
	} finally {
		signal?.removeEventListener("abort", cancel);
		cancel();
	}
}

export async function* watch(
	open: (options: RequestOptions) => Promise<Response>,
	{ after, last, signal }: WatchOptions,
): AsyncGenerator<View> {
	let view: View = { entries: [], live: noLive(), cursor: after };
	const patience = () => SILENCE_MS[view.info?.status === "running" ? "running" : "resting"];
	for (let failures = 0; !signal?.aborted; failures++) {
		try {
			for await (const update of events(await open({ query: { after: view.cursor, last }, signal }), patience, signal)) {
				// If the stream's error is lasting, the next request is refused, with a status.
				if ("error" in update) throw new ConnectionError((update.error as { message: string }).message);
				view = fold(view, update);
				failures = 0;
				if (!update.more) yield view;
			}
			throw new ConnectionError("the stream ended");
		} catch (error) {
			if (signal?.aborted) return;
			if (!passing(error)) throw error;
			// One broken stream is routine, and is mended before anyone needs to know.
			if (failures > 0) yield { ...view, offline: error };
		}
		await backOff(failures, signal).catch(() => {});
	}
}
