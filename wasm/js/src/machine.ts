// Runs a module's code: the little of WASI that the Go runtime needs, and one step at a time.
import { checkModule } from "./abi.ts";
import { type Bytes, decode, join } from "./bytes.ts";

const Errno = { ok: 0, again: 6, badDescriptor: 8, unsupported: 52 } as const;
const IDLE_DESCRIPTOR = 3;
const NONBLOCKING = 4;
const SUBSCRIPTION_SIZE = 48;
const EVENT_SIZE = 32;
const CLOCK_EVENT = 0;
const READ_EVENT = 1;
/** Printed output is passed on at the end of a step, or when it reaches this size. */
const MAX_PRINTED = 64 << 10;

interface Exports {
	memory: WebAssembly.Memory;
	_initialize(): void;
	perdure_step(length: number): number;
}

export interface MachineOptions {
	/** The module is stopped if its memory grows past this. */
	maxMemoryBytes: number;
	/** Takes what the module writes to its standard output and error. */
	print(text: string): void;
}

export interface Step {
	/** Runs of whole frames. */
	sent: Bytes[];
	live: boolean;
	/** Milliseconds until the guest's next timer, or Infinity. */
	timer: number;
}

export class Machine {
	readonly #options: MachineOptions;
	#exports!: Exports;
	#view = new DataView<ArrayBufferLike>(new ArrayBuffer(0));
	#bytes = new Uint8Array<ArrayBufferLike>(new ArrayBuffer(0));
	#events: Uint8Array | undefined;
	#sent: Bytes[] = [];
	#timer = Infinity;
	#idle = false;
	#printed: Bytes[] = [];
	#printedLength = 0;
	/** The runtime prints why it is dying, and then its stacks, before it exits. */
	#lastWords: string | undefined;
	// Go takes a monotonic reading of zero to mean "none".
	#origin = performance.now() - 1;

	private constructor(options: MachineOptions) {
		this.#options = options;
	}

	static async start(module: WebAssembly.Module, options: MachineOptions): Promise<Machine> {
		checkModule(module);
		const machine = new Machine(options);
		const instance = await WebAssembly.instantiate(module, machine.#imports(module));
		machine.#exports = instance.exports as unknown as Exports;
		machine.#run(() => machine.#exports._initialize());
		return machine;
	}

	get memoryBytes(): number {
		return this.#bytes.length;
	}

	/** The guest's monotonic clock, in milliseconds. */
	now(): number {
		return performance.now() - this.#origin;
	}

	/** Moves the clock on to a timer that has fired. Where clocks are coarse or stand still, it would never be due. */
	reach(time: number): void {
		this.#origin -= Math.max(0, time - this.now());
	}

	/** Delivers events and runs until every goroutine is blocked. After a throw, the machine is dead. */
	step(events: Uint8Array): Step {
		this.#events = events;
		this.#sent = [];
		const live = this.#run(() => this.#exports.perdure_step(events.length)) !== 0;
		this.#events = undefined;
		return { sent: this.#sent, live, timer: this.#timer };
	}

	#run<T>(code: () => T): T {
		try {
			const result = code();
			this.#memory();
			this.#flushPrinted();
			this.#lastWords = undefined;
			return result;
		} catch (error) {
			this.#flushPrinted();
			throw new Error(`the agent's module stopped: ${this.#lastWords ?? (error as Error).message}`, { cause: error });
		}
	}

	#flushPrinted(): void {
		if (this.#printedLength === 0) return;
		const text = decode(join(this.#printed)).trimEnd();
		this.#printed = [];
		this.#printedLength = 0;
		this.#lastWords ??= /^(?:panic|fatal error): .*/m.exec(text)?.[0];
		this.#options.print(text);
	}

	/** Growing the memory empties the views of it. The collector reads the clock as the heap grows, so the cap is checked in time. */
	#memory(): DataView {
		if (this.#bytes.length === 0) {
			const { buffer } = this.#exports.memory;
			if (buffer.byteLength > this.#options.maxMemoryBytes) {
				throw new Error(`out of memory: it grew past its limit of ${this.#options.maxMemoryBytes / 2 ** 20} MiB`);
			}
			this.#view = new DataView(buffer);
			this.#bytes = new Uint8Array(buffer);
		}
		return this.#view;
	}

	#gather(iovecs: number, count: number): Bytes {
		const view = this.#memory();
		let length = 0;
		for (let i = 0; i < count; i++) length += view.getUint32(iovecs + i * 8 + 4, true);
		const gathered = new Uint8Array(length);
		for (let i = 0, at = 0; i < count; i++) {
			const address = view.getUint32(iovecs + i * 8, true);
			const size = view.getUint32(iovecs + i * 8 + 4, true);
			gathered.set(this.#bytes.subarray(address, address + size), at);
			at += size;
		}
		return gathered;
	}

	#poll(subscriptions: number, events: number, count: number, reported: number): number {
		const view = this.#memory();
		let timeout = Infinity;
		let reader: number | undefined;
		for (let at = subscriptions; at < subscriptions + count * SUBSCRIPTION_SIZE; at += SUBSCRIPTION_SIZE) {
			if (view.getUint8(at + 8) !== CLOCK_EVENT) reader = at;
			else timeout = (view.getUint32(at + 24, true) + view.getUint32(at + 28, true) * 2 ** 32) / 1e6;
		}
		const idle = timeout > 0 && reader !== undefined;
		view.setUint32(reported, idle ? 1 : 0, true);
		if (idle) {
			this.#idle = true;
			this.#timer = timeout;
			this.#bytes.fill(0, events, events + EVENT_SIZE).copyWithin(events, reader as number, (reader as number) + 8);
			view.setUint8(events + 10, READ_EVENT);
		} else if (timeout > 0) {
			// A sleep outside a step, as while variables initialise, cannot wait: it is over at once.
			this.reach(this.now() + timeout);
		}
		return Errno.ok;
	}

	#imports(module: WebAssembly.Module): WebAssembly.Imports {
		const nothing = (count: number, size: number) => {
			this.#memory().setUint32(count, 0, true);
			this.#view.setUint32(size, 0, true);
			return Errno.ok;
		};
		const wasi: Record<string, (...args: never[]) => number> = {
			args_sizes_get: nothing,
			environ_sizes_get: nothing,
			sched_yield: () => Errno.ok,
			fd_prestat_get: () => Errno.badDescriptor,
			fd_fdstat_set_flags: () => Errno.ok,
			poll_oneoff: (subscriptions: number, events: number, count: number, reported: number) =>
				this.#poll(subscriptions, events, count, reported),
			proc_exit: (status: number) => {
				throw new Error(`it exited with status ${status}`);
			},
			clock_time_get: (clock: number, _precision: bigint, result: number) => {
				const view = this.#memory();
				if (clock === 0) {
					view.setBigUint64(result, BigInt(Date.now()) * 1_000_000n, true);
					return Errno.ok;
				}
				const nanoseconds = Math.ceil(this.now() * 1e6);
				view.setUint32(result, nanoseconds, true);
				view.setUint32(result + 4, nanoseconds / 2 ** 32, true);
				return Errno.ok;
			},
			random_get: (address: number, length: number) => {
				this.#memory();
				// getRandomValues fills at most 64 KiB a call.
				for (let at = address; at < address + length; at += 65536) {
					crypto.getRandomValues(this.#bytes.subarray(at, Math.min(at + 65536, address + length)) as Bytes);
				}
				return Errno.ok;
			},
			fd_fdstat_get: (descriptor: number, result: number) => {
				if (descriptor > IDLE_DESCRIPTOR) return Errno.badDescriptor;
				this.#memory();
				this.#bytes.fill(0, result, result + 24);
				if (descriptor === IDLE_DESCRIPTOR) this.#bytes[result + 2] = NONBLOCKING;
				return Errno.ok;
			},
			fd_read: (descriptor: number, _iovecs: number, _count: number, read: number) => {
				if (descriptor !== IDLE_DESCRIPTOR) return Errno.badDescriptor;
				if (!this.#idle) return Errno.again;
				this.#idle = false;
				this.#memory().setUint32(read, 1, true);
				return Errno.ok;
			},
			fd_write: (descriptor: number, iovecs: number, count: number, written: number) => {
				if (descriptor !== 1 && descriptor !== 2) return Errno.badDescriptor;
				const bytes = this.#gather(iovecs, count);
				if (this.#printedLength > MAX_PRINTED) this.#flushPrinted();
				this.#printed.push(bytes);
				this.#printedLength += bytes.length;
				this.#view.setUint32(written, bytes.length, true);
				return Errno.ok;
			},
		};
		for (const { module: from, name } of WebAssembly.Module.imports(module)) {
			if (from === "wasi_snapshot_preview1") wasi[name] ??= () => Errno.unsupported;
		}
		return {
			wasi_snapshot_preview1: wasi,
			perdure: {
				receive: (address: number) => {
					this.#memory();
					this.#bytes.set(this.#events as Uint8Array, address);
				},
				send: (iovecs: number, count: number) => {
					this.#sent.push(this.#gather(iovecs, count));
				},
			},
		};
	}
}
