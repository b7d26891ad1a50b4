// The two halves of a streamed body. Each keeps at most one window of bytes.
import { WINDOW } from "./abi.ts";
import { type Bytes, type Fields, join } from "./bytes.ts";
import type { Source } from "./http.ts";

/** The guest has let go of a request and wants it asked again. */
export interface Suspension {
	/** To be added to the request's header. */
	headers: Fields;
	/** When to ask even if nothing has changed, in Unix milliseconds, or Infinity. */
	until: number;
	/** How many changes the space had seen. */
	changes: number;
}

interface Guest {
	credit(bytes: number): void;
	cancel(): void;
}

/** A body that comes from the guest. */
export class Inflow implements Source {
	/** Set if the body ended because the guest suspended the request. */
	suspension: Suspension | undefined;
	// Dropped at the end, so that a body still being read does not keep the instance in memory.
	#guest: Guest | undefined;
	#chunks: Bytes[] = [];
	#pending = 0;
	#taken = 0;
	#error: Error | undefined;
	#notify: (() => void) | undefined;

	constructor(guest: Guest) {
		this.#guest = guest;
	}

	push(chunk: Bytes): void {
		this.#pending += chunk.length;
		if (this.#pending > WINDOW) throw new Error("the module sent more of a body than the window allows");
		if (chunk.length === 0) return;
		this.#chunks.push(chunk);
		this.#notify?.();
	}

	end(error?: Error): void {
		if (!this.#guest) return;
		this.#guest = undefined;
		this.#error = error;
		this.#notify?.();
	}

	/** The whole body, if all of it has come already and none was read. */
	whole(): Bytes | undefined {
		return this.#guest || this.#error || this.suspension ? undefined : join(this.#chunks);
	}

	async read(): Promise<Bytes | undefined> {
		if (this.#chunks.length === 0 && this.#guest) {
			await new Promise<void>((resolve) => {
				this.#notify = resolve;
			});
		}
		if (this.#chunks.length === 0) {
			if (this.#error) throw this.#error;
			return undefined;
		}
		const chunk = join(this.#chunks.splice(0));
		this.#taken += chunk.length;
		if (this.#taken >= WINDOW / 2) {
			this.#guest?.credit(this.#taken);
			this.#pending -= this.#taken;
			this.#taken = 0;
		}
		return chunk;
	}

	cancel(): void {
		this.#chunks = [];
		this.#guest?.cancel();
	}
}

/** A body that goes to the guest. */
export class Outflow {
	readonly #source: Source;
	#credit = WINDOW;
	#stopped = false;
	#notify: (() => void) | undefined;

	constructor(source: Source) {
		this.#source = source;
	}

	/** Passes the body to send, and tells whether it reached the end before it was stopped. */
	async pump(send: (chunk: Bytes) => void): Promise<boolean> {
		for (let chunk = await this.#source.read(); chunk; chunk = await this.#source.read()) {
			for (let at = 0; at < chunk.length; ) {
				while (this.#credit === 0 && !this.#stopped) {
					await new Promise<void>((resolve) => {
						this.#notify = resolve;
					});
				}
				if (this.#stopped) return false;
				const length = Math.min(this.#credit, chunk.length - at);
				send(chunk.subarray(at, at + length));
				this.#credit -= length;
				at += length;
			}
		}
		const complete = !this.#stopped;
		this.#stopped = true;
		return complete;
	}

	credit(bytes: number): void {
		this.#credit += bytes;
		this.#notify?.();
	}

	stop(): void {
		if (this.#stopped) return;
		this.#stopped = true;
		this.#source.cancel();
		this.#notify?.();
	}
}
