import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "./text/format.ts";

interface Loaded<T> {
	value?: T | undefined;
	error?: unknown;
	reload(): void;
}

/** Loads a value, and again when the inputs change. The last value stays meanwhile, and one load runs at a time. */
export function useLoad<T>(load: () => Promise<T>, inputs: unknown[]): Loaded<T> {
	const [result, setResult] = useState<{ value?: T | undefined; error?: unknown }>({});
	const queue = useRef({ load, running: false, stale: false }).current;
	queue.load = load;
	const reload = async () => {
		queue.stale = true;
		if (queue.running) return;
		for (queue.running = true; queue.stale; ) {
			queue.stale = false;
			await queue.load().then(
				(value) => setResult({ value }),
				(error) => setResult(({ value }) => ({ value, error })),
			);
		}
		queue.running = false;
	};
	useEffect(() => void reload(), inputs);
	return { ...result, reload };
}

interface Action {
	busy: boolean;
	error: string | undefined;
	/** Runs the work, unless some is under way, and keeps its error to be shown. */
	run(work: () => Promise<unknown>): Promise<void>;
}

export function useAction(): Action {
	const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
	const running = useRef(false);
	const run = async (work: () => Promise<unknown>) => {
		if (running.current) return;
		running.current = true;
		setState({ busy: true });
		try {
			await work();
			setState({ busy: false });
		} catch (error) {
			setState({ busy: false, error: messageOf(error) });
		}
		running.current = false;
	};
	return { busy: state.busy, error: state.error, run };
}
