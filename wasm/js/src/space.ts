// A space as its host sees it: an instance when one is needed, and a fresh one after a crash.
import type { Suspension } from "./bodies.ts";
import { type MemoryBudget, MIB, type Resident } from "./budget.ts";
import { type Bytes, EMPTY, type Fields, Reader } from "./bytes.ts";
import {
	describe,
	failure,
	fetchTransport,
	fromRequest,
	type HostRequest,
	type HostResponse,
	Refusal,
	type Source,
	type Transport,
	toResponse,
} from "./http.ts";
import { Instance, type Log, MAX_DELAY_MS } from "./instance.ts";
import type { Answer, Link, Ports } from "./link.ts";

/** What every host takes. */
export interface HostOptions {
	module: WebAssembly.Module;
	/** The agent's settings, such as PERDURE_MODEL. */
	vars?: Fields | undefined;
	/** More ports for the module to call. */
	ports?: Ports | undefined;
	/** Sends the module's requests. The default uses the platform's own HTTP. */
	transport?: Transport | undefined;
	budget?: MemoryBudget | undefined;
	/** An instance that grows past this is stopped. */
	maxMemoryBytes?: number | undefined;
	log?: Log | undefined;
}

export interface SpaceOptions extends HostOptions {
	/** The kind of host, from which the module knows how it is stored. */
	host: string;
	name: string;
	/** See {@link Resident.identity}. */
	identity?: string;
	/** See {@link InstanceOptions.defer}. */
	defer?(run: () => void): void;
	/** Takes the space's wake time: Wake.never, Wake.busy or Unix milliseconds. */
	onWake?(wake: number): void;
	/** Called after a commit that suspended requests should hear of. */
	onChange?(): void;
	/** Called when an instance is gone, for whatever reason. */
	onDrop?(): void;
}

/** The most requests that a space holds suspended. The oldest makes way for a new one. */
const MAX_SUSPENDED = 4096;

export const consoleLog: Log = (level, message) => console[level](message);

export class Space implements Resident {
	readonly #options: SpaceOptions;
	#instance: Instance | undefined;
	#starting: Promise<Instance> | undefined;
	/** Callers between asking for the instance and using it, during which it must not be evicted. */
	#arriving = 0;
	#changes = 0;
	#closed: Error | undefined;
	readonly #suspended = new Set<(error?: Error) => void>();
	#onSettled: (() => void)[] = [];

	constructor(options: SpaceOptions) {
		this.#options = options;
	}

	get identity(): string | undefined {
		return this.#options.identity;
	}

	get live(): boolean {
		return this.#arriving > 0 || (this.#instance?.live ?? false);
	}

	/** The size of the instance's memory, or 0 if there is no instance. */
	get memoryBytes(): number {
		return this.#instance?.memoryBytes ?? 0;
	}

	get closed(): boolean {
		return this.#closed !== undefined;
	}

	/** Whether the space holds nothing at all: no instance and no suspended request. */
	get vacant(): boolean {
		return this.#arriving === 0 && !this.#instance && this.#suspended.size === 0;
	}

	/** Answers a request of the HTTP API. */
	async fetch(request: Request): Promise<Response> {
		return toResponse(await this.serve(fromRequest(request), request.signal));
	}

	/** As fetch. It never throws, and it holds a suspended request open without an instance. */
	async serve(request: HostRequest, signal?: AbortSignal): Promise<HostResponse> {
		try {
			const { status, headers, body } = await this.#resume(request, await this.ask(request, signal), signal);
			return { status, headers, body: body.whole() ?? this.#follow(request, body, signal) };
		} catch (error) {
			return failure(error);
		}
	}

	/** Puts a request to the module once, and leaves a suspension to the caller. */
	ask(request: HostRequest, signal?: AbortSignal): Promise<Answer | Suspension> {
		return this.#use((link) => link.request(request, signal));
	}

	/** Whether the space has changed since a request was suspended. */
	changedSince(suspension: Suspension): boolean {
		return suspension.changes !== this.#changes;
	}

	/** Calls a port of the module. */
	call(port: string, payload: Uint8Array = EMPTY): Promise<Bytes> {
		return this.#use((link) => link.call(port, payload));
	}

	/** Resolves when no work is live. */
	settled(): Promise<void> {
		return this.live ? new Promise((resolve) => this.#onSettled.push(resolve)) : Promise.resolve();
	}

	/** Stops the work in good order and gives up ownership, so that another host can go on with it. */
	async close(): Promise<void> {
		try {
			if (this.#instance || this.#starting) await this.call("release");
		} finally {
			this.kill(new Refusal(503, "the host has let go of the space; try again"));
		}
	}

	/** Ends the instance and every request at once. The space takes no more. */
	kill(cause: Error): void {
		this.#closed = cause;
		for (const resume of [...this.#suspended]) resume(cause);
		this.#instance?.stop(cause);
		this.#drop();
	}

	evict(): void {
		this.#instance = undefined;
		this.#options.onDrop?.();
	}

	async #use<T>(begin: (link: Link) => Promise<T>): Promise<T> {
		if (this.#closed) throw this.#closed;
		this.#arriving++;
		try {
			if (this.#instance) return begin(this.#instance.link);
			this.#starting ??= this.#start();
			return begin((await this.#starting).link);
		} finally {
			this.#arriving--;
			if (!this.live) this.#settle();
		}
	}

	async #start(): Promise<Instance> {
		const { module, budget, host, name, log = consoleLog, onWake } = this.#options;
		try {
			await budget?.admit(this);
			const instance = await Instance.start(module, {
				host,
				space: name,
				vars: this.#options.vars ?? {},
				transport: this.#options.transport ?? fetchTransport(),
				maxMemoryBytes: this.#options.maxMemoryBytes ?? 1024 * MIB,
				log,
				defer: this.#options.defer,
				ports: {
					...this.#options.ports,
					alarm: (notice) => onWake?.(new Reader(notice).i64()),
					changed: () => this.#changed(),
				},
				changes: () => this.#changes,
				onStatus: () => {
					budget?.update(this);
					if (!this.live) this.#settle();
				},
				onCrash: (cause) => {
					log("error", describe(cause));
					this.#drop();
				},
			});
			if (this.#closed) {
				instance.stop(this.#closed);
				throw this.#closed;
			}
			this.#instance = instance;
			return instance;
		} catch (error) {
			this.#drop();
			throw error;
		} finally {
			this.#starting = undefined;
		}
	}

	#drop(): void {
		this.evict();
		this.#options.budget?.leave(this);
		this.#settle();
	}

	#settle(): void {
		for (const resolve of this.#onSettled.splice(0)) resolve();
	}

	#changed(): void {
		this.#changes++;
		for (const resume of [...this.#suspended]) resume();
		this.#options.onChange?.();
	}

	/** Asks again for as long as the module suspends the request without answering it. */
	async #resume(request: HostRequest, first: Answer | Suspension, signal?: AbortSignal): Promise<Answer> {
		let result = first;
		while (!("status" in result)) {
			await this.#sleep(result, signal);
			result = await this.ask({ ...request, headers: { ...request.headers, ...result.headers }, body: undefined }, signal);
		}
		return result;
	}

	#sleep(suspension: Suspension, signal?: AbortSignal): Promise<void> {
		return new Promise((resolve, reject) => {
			signal?.throwIfAborted();
			if (this.#closed) throw this.#closed;
			if (this.changedSince(suspension)) return resolve();
			const resume = (error?: Error) => {
				this.#suspended.delete(resume);
				if (timer !== undefined) clearTimeout(timer);
				signal?.removeEventListener("abort", abort);
				if (error) reject(error);
				else resolve();
			};
			const abort = () => resume(new Error("the caller went away"));
			const delay = suspension.until - Date.now();
			const timer = delay === Infinity ? undefined : setTimeout(() => resume(), Math.min(delay, MAX_DELAY_MS));
			signal?.addEventListener("abort", abort);
			if (this.#suspended.size >= MAX_SUSPENDED) {
				this.#suspended
					.values()
					.next()
					.value?.(new Refusal(503, `the space has ${MAX_SUSPENDED} watchers`));
			}
			this.#suspended.add(resume);
		});
	}

	/** One body for the client, across any number of suspensions. */
	#follow(request: HostRequest, first: Answer["body"], signal?: AbortSignal): Source {
		const cancelled = new AbortController();
		const gone = signal ? AbortSignal.any([signal, cancelled.signal]) : cancelled.signal;
		let body = first;
		return {
			read: async () => {
				for (;;) {
					const chunk = await body.read();
					if (chunk || !body.suspension) return chunk;
					const answer = await this.#resume(request, body.suspension, gone);
					body = answer.body;
					// A refusal, as of a token that has expired, cannot be sent now. The client meets it when it reconnects.
					if (answer.status !== 200) return void body.cancel();
				}
			},
			cancel: () => {
				cancelled.abort();
				body.cancel();
			},
		};
	}
}
