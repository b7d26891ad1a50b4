// One running copy of a module: steps it when there are events or a timer is due.
import { type Bytes, decode, type Fields } from "./bytes.ts";
import { Link, type LinkOptions } from "./link.ts";
import { Machine } from "./machine.ts";

export type Level = "debug" | "info" | "warn" | "error";
export type Log = (level: Level, message: string) => void;

export interface InstanceOptions extends LinkOptions {
	host: string;
	space: string;
	vars: Fields;
	maxMemoryBytes: number;
	log: Log;
	/** Puts off a run of steps. The default is a microtask; the longer it waits, the more events share a step and a commit. */
	defer?: ((run: () => void) => void) | undefined;
	/** Called after each run of steps. */
	onStatus(): void;
	/** Called when the module has failed. The instance is then stopped. */
	onCrash(cause: Error): void;
}

// A run of steps, as when SQL is answered at once, gives way to other events after this many or
// this long. The count is for clocks that stand still.
const STEPS_PER_RUN = 512;
const MS_PER_RUN = 25;
/** setTimeout takes a longer delay to mean none. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

const giveWay = (): Promise<void> =>
	new Promise((resolve) => {
		const { setImmediate } = globalThis as { setImmediate?: (run: () => void) => void };
		if (setImmediate) setImmediate(resolve);
		else setTimeout(resolve, 0);
	});

const inMicrotask = (run: () => void) => void Promise.resolve().then(run);

export class Instance {
	readonly link: Link;
	readonly #options: InstanceOptions;
	#machine: Machine | undefined;
	#scheduled = false;
	#live = true;
	#timer: ReturnType<typeof setTimeout> | undefined;
	#timerDue = Infinity;

	private constructor(machine: Machine, options: InstanceOptions) {
		this.#machine = machine;
		this.#options = options;
		const log = (notice: Bytes) => {
			const level = ((notice[0] ?? 0) << 24) >> 24;
			options.log(level < 0 ? "debug" : level < 4 ? "info" : level < 8 ? "warn" : "error", decode(notice.subarray(1)));
		};
		this.link = new Link({ ...options, ports: { log, ...options.ports } }, () => this.#schedule());
		this.link.start(options.host, options.space, options.vars);
	}

	static async start(module: WebAssembly.Module, options: InstanceOptions): Promise<Instance> {
		const print = (text: string) => options.log("warn", text);
		return new Instance(await Machine.start(module, { maxMemoryBytes: options.maxMemoryBytes, print }), options);
	}

	/** An instance that is not live holds no timer and no I/O, and loses nothing if it is dropped. */
	get live(): boolean {
		return this.#machine !== undefined && (this.#live || this.#scheduled);
	}

	get memoryBytes(): number {
		return this.#machine?.memoryBytes ?? 0;
	}

	/** Ends the instance as a kill would, and fails whatever is open with the cause. */
	stop(cause: Error): void {
		this.#machine = undefined;
		this.#clearTimer();
		this.link.close(cause);
	}

	#schedule(): void {
		if (this.#scheduled) return;
		this.#scheduled = true;
		(this.#options.defer ?? inMicrotask)(() => this.#run());
	}

	#run(): void {
		const machine = this.#machine;
		if (!machine) return;
		try {
			const deadline = machine.now() + MS_PER_RUN;
			for (let steps = 1; ; steps++) {
				const { sent, live, timer } = machine.step(this.link.takeEvents());
				const now = machine.now();
				this.#live = live;
				for (const frames of sent) this.link.receive(frames);
				if (!this.#machine) return;
				if (!this.link.hasEvents) {
					this.#scheduled = false;
					// The runtime keeps timers of its own after a collection, which must not keep the host awake.
					if (live) this.#setTimer(machine, now + timer);
					else this.#clearTimer();
					break;
				}
				if (steps >= STEPS_PER_RUN || now > deadline) {
					void giveWay().then(() => this.#run());
					break;
				}
			}
		} catch (error) {
			this.stop(error as Error);
			this.#options.onCrash(error as Error);
			return;
		}
		this.#options.onStatus();
	}

	/** A timer that is early is kept, since a needless step costs less than a new timer for each. */
	#setTimer(machine: Machine, due: number): void {
		if (due >= this.#timerDue - 1) return;
		this.#clearTimer();
		const now = machine.now();
		const delay = Math.min(Math.max(Math.ceil(due - now), 0), MAX_DELAY_MS);
		this.#timerDue = now + delay;
		this.#timer = setTimeout(() => {
			machine.reach(this.#timerDue);
			this.#timer = undefined;
			this.#timerDue = Infinity;
			this.#schedule();
		}, delay);
	}

	#clearTimer(): void {
		if (this.#timer !== undefined) clearTimeout(this.#timer);
		this.#timer = undefined;
		this.#timerDue = Infinity;
	}
}
