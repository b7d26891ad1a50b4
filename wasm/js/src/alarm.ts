// Turns a space's wake time into the one alarm that its host keeps for it.
import { Wake } from "./abi.ts";
import { describe } from "./http.ts";
import type { Log } from "./instance.ts";
import { consoleLog, Space, type SpaceOptions } from "./space.ts";

// While work runs, the alarm is what brings the space back after a kill. Each one set costs a row,
// so the first comes soon and the later ones further apart.
const FIRST_BEAT_MS = 2000;
const LAST_BEAT_MS = 30_000;
const LAST_RETRY_MS = 3_600_000;
/** Bounds a timer, which stands still while the machine sleeps and the wall clock does not. */
const LONGEST_NAP_MS = 60_000;

/** The platform's alarm, and a count that lasts as long as it does. */
export interface AlarmClock {
	/** Sets the alarm to a time in Unix milliseconds, or removes it. */
	set(time: number | null): void;
	/** How many wakes in a row have failed. */
	failures: number;
}

export interface AlarmOptions {
	/** How soon work that has just started is looked for after a kill. The default is two seconds. */
	heartbeatMs?: number | undefined;
	log?: Log | undefined;
}

export class Alarm {
	/** The time to which the clock is set. */
	armed: number | null = null;
	readonly #clock: AlarmClock;
	readonly #firstBeat: number;
	readonly #log: Log;
	#beat: number;
	#firedAt = 0;

	constructor(clock: AlarmClock, { heartbeatMs = FIRST_BEAT_MS, log = consoleLog }: AlarmOptions = {}) {
		this.#clock = clock;
		this.#firstBeat = this.#beat = heartbeatMs;
		this.#log = log;
	}

	want(wake: number): void {
		// A time that is still there after its alarm counts as running work, or it would fire in a loop.
		if (wake === Wake.busy || (wake !== Wake.never && wake <= this.#firedAt)) {
			const now = Date.now();
			if (this.armed === null || this.armed < now || this.armed > now + this.#beat) this.#set(now + this.#beat);
		} else {
			this.#beat = this.#firstBeat;
			this.#set(wake === Wake.never ? null : wake);
		}
	}

	/** Wakes the space. It never throws, because platforms give up on an alarm that keeps failing. */
	async fire(space: Space): Promise<void> {
		this.armed = null;
		this.#firedAt = Date.now();
		const failures = this.#clock.failures;
		if (space.live) this.#beat = Math.min(this.#beat * 2, Math.max(LAST_BEAT_MS, this.#firstBeat));
		const retry = Math.min(this.#beat * 2 ** failures, LAST_RETRY_MS);
		// Set first, in case the wake takes the whole host down.
		this.#set(this.#firedAt + retry);
		try {
			await space.call("wake");
			if (failures > 0) this.#clock.failures = 0;
		} catch (error) {
			this.#clock.failures = failures + 1;
			this.#set(Date.now() + retry);
			this.#log("error", `the space could not wake, and will be tried again in ${retry / 1000} s: ${describe(error)}`);
		}
	}

	#set(time: number | null): void {
		if (time === this.armed) return;
		this.#clock.set(time);
		this.armed = time;
	}
}

/** A space whose alarm is a timer, for a host that is a process or a page. */
export class TimedSpace extends Space {
	readonly #alarm: Alarm;
	#timer: ReturnType<typeof setTimeout> | undefined;

	constructor(options: Omit<SpaceOptions, "onWake"> & AlarmOptions) {
		super({ ...options, onWake: (wake) => this.#alarm.want(wake) });
		this.#alarm = new Alarm({ set: (time) => this.#setTimer(time), failures: 0 }, options);
	}

	override get vacant(): boolean {
		return super.vacant && this.#timer === undefined;
	}

	/** Starts whatever is due, and keeps the timer from then on. Call it when the host starts. */
	wake(): Promise<void> {
		return this.#alarm.fire(this);
	}

	override kill(cause: Error): void {
		super.kill(cause);
		this.#setTimer(null);
	}

	#setTimer(time: number | null): void {
		if (this.#timer !== undefined) clearTimeout(this.#timer);
		this.#timer = undefined;
		if (time === null || this.closed) return;
		const delay = time - Date.now();
		if (delay > LONGEST_NAP_MS) this.#timer = setTimeout(() => this.#napped(time), LONGEST_NAP_MS);
		else this.#timer = setTimeout(() => this.wake(), delay);
	}

	#napped(time: number): void {
		if (Date.now() < time) this.#setTimer(time);
		else void this.wake();
	}
}
