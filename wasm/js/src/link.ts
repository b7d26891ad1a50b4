// The host's side of the ABI's exchanges: requests and calls in both directions, as frames.
import { BodyMode, Kind } from "./abi.ts";
import { Inflow, Outflow, type Suspension } from "./bodies.ts";
import { type Bytes, decode, EMPTY, encode, type Fields, malformed, Reader, Writer } from "./bytes.ts";
import { describe, type HostRequest, type Source, sourceOf, type Transport } from "./http.ts";

/**
 * Answers one call from the module. A port that returns at once is answered with no trip through
 * the event loop. A throw becomes the error of the Go call. The signal is made when first asked for,
 * and is aborted if the module gives up or stops.
 */
// biome-ignore lint/suspicious/noConfusingVoidType: a port that takes notices returns nothing
export type Port = (payload: Bytes, signal: () => AbortSignal) => Uint8Array | void | Promise<Uint8Array | void>;

export type Ports = Record<string, Port>;

/** The guest's answer to a request, unless it suspended the request before it began one. */
export interface Answer {
	status: number;
	headers: Fields;
	body: Inflow;
}

export interface LinkOptions {
	ports: Ports;
	transport: Transport;
	/** Stamps a suspension. */
	changes(): number;
}

interface Exchange {
	inflow?: Inflow;
	outflow?: Outflow;
	controller?: AbortController;
	/** Those of an exchange that the host began. */
	resolve?(result: Answer | Suspension | Bytes): void;
	reject?(error: Error): void;
	cleanUp?(): void;
	isCall?: boolean;
}

const EVENT_BUFFER = 16 << 10;

export class Link {
	readonly #options: LinkOptions;
	readonly #onEvent: () => void;
	readonly #exchanges = new Map<number, Exchange>();
	#events = new Writer(EVENT_BUFFER);
	#lastId = 0;
	#closed: Error | undefined;

	constructor(options: LinkOptions, onEvent: () => void) {
		this.#options = options;
		this.#onEvent = onEvent;
	}

	get hasEvents(): boolean {
		return this.#events.length > 0;
	}

	/** The waiting events, which are valid until the next one is queued. */
	takeEvents(): Bytes {
		const events = this.#events.written();
		if (events.buffer.byteLength > 4 * EVENT_BUFFER) this.#events = new Writer(EVENT_BUFFER);
		else this.#events.length = 0;
		return events;
	}

	start(host: string, space: string, vars: Fields): void {
		this.#post(Kind.start, 0, (frame) => frame.text(host).text(space).fields(vars));
	}

	request({ method, url, headers, body }: HostRequest, signal?: AbortSignal): Promise<Answer | Suspension> {
		return this.#begin<Answer | Suspension>((id, exchange) => {
			signal?.throwIfAborted();
			const inline = body instanceof Uint8Array ? body : undefined;
			const mode = inline ? BodyMode.inline : body ? BodyMode.stream : BodyMode.none;
			this.#post(Kind.request, id, (frame) =>
				frame
					.u32(mode)
					.text(method)
					.text(url)
					.fields(headers)
					.raw(inline ?? EMPTY),
			);
			if (mode === BodyMode.stream) void this.#pump(id, exchange, body as Source);
			if (signal) {
				const abort = () => this.#abort(id, new Error("the caller went away"));
				signal.addEventListener("abort", abort);
				exchange.cleanUp = () => signal.removeEventListener("abort", abort);
			}
		});
	}

	call(port: string, payload: Uint8Array): Promise<Bytes> {
		return this.#begin<Bytes>((id, exchange) => {
			exchange.isCall = true;
			this.#post(Kind.call, id, (frame) => frame.text(port).raw(payload));
		});
	}

	/** Fails everything that is open. */
	close(cause: Error): void {
		this.#closed = cause;
		for (const id of [...this.#exchanges.keys()]) this.#finish(id, cause);
	}

	/** Acts on a run of frames from the guest. A throw means that the guest is broken. */
	receive(frames: Bytes): void {
		for (const reader = new Reader(frames); !reader.done && !this.#closed; ) {
			const kind = reader.u8();
			const id = reader.u32();
			const frame = new Reader(reader.bytes());
			const notice = kind === Kind.call && id === 0;
			if (kind !== Kind.call && kind !== Kind.request) this.#continue(kind, id, frame);
			else if (!notice && (id % 2 === 0 || this.#exchanges.has(id))) throw malformed(`id ${id} is not free for the guest`);
			else if (kind === Kind.call) this.#answer(id, frame.text(), frame.rest());
			else this.#fetch(id, frame);
		}
	}

	#continue(kind: number, id: number, frame: Reader): void {
		const exchange = this.#exchanges.get(id);
		switch (kind) {
			case Kind.response:
				if (exchange?.inflow || exchange?.isCall) throw malformed("a response that nothing waits for");
				exchange?.resolve?.({ status: frame.u32(), headers: frame.fields(), body: this.#inflow(id, exchange) });
				break;
			case Kind.data:
				exchange?.inflow?.push(frame.rest());
				break;
			case Kind.end:
				if (exchange && !exchange.inflow) throw malformed("the end of a body that never began");
				exchange?.inflow?.end();
				if (exchange?.resolve) this.#finish(id);
				break;
			case Kind.credit:
				exchange?.outflow?.credit(frame.u32());
				break;
			case Kind.abort:
				this.#finish(id, new Error(decode(frame.rest())));
				break;
			case Kind.reply:
				if (exchange && !exchange.isCall) throw malformed("a reply to what is no call");
				exchange?.resolve?.(frame.rest());
				this.#finish(id);
				break;
			case Kind.suspend: {
				const until = Date.now() + (frame.u32() || Infinity);
				const suspension = { until, headers: frame.fields(), changes: this.#options.changes() };
				if (exchange?.inflow) exchange.inflow.suspension = suspension;
				exchange?.resolve?.(suspension);
				this.#finish(id);
				break;
			}
			default:
				throw malformed(`a guest sends no kind ${kind}`);
		}
	}

	#answer(id: number, name: string, payload: Bytes): void {
		const exchange: Exchange = {};
		const reply = (result: Awaited<ReturnType<Port>>) => {
			if (!this.#exchanges.has(id)) return;
			this.#post(Kind.reply, id, (frame) => frame.raw(result ?? EMPTY));
			this.#finish(id);
		};
		const signal = () => {
			exchange.controller ??= new AbortController();
			return exchange.controller.signal;
		};
		const port = Object.hasOwn(this.#options.ports, name) ? this.#options.ports[name] : undefined;
		if (id === 0) {
			// A notice has nobody to tell of its failure, and the guest counts on its effect: a throw stops the instance.
			port?.(payload, signal);
			return;
		}
		this.#exchanges.set(id, exchange);
		try {
			if (!port) throw new Error(`this host has no port "${name}"`);
			const result = port(payload, signal);
			if (result instanceof Promise) result.then(reply, (error) => this.#abort(id, error));
			else reply(result);
		} catch (error) {
			this.#abort(id, error);
		}
	}

	#fetch(id: number, frame: Reader): void {
		const exchange: Exchange = { controller: new AbortController() };
		const mode = frame.u32();
		const request: HostRequest = { method: frame.text(), url: frame.text(), headers: frame.fields() };
		if (mode === BodyMode.inline) request.body = frame.rest();
		if (mode === BodyMode.stream) request.body = this.#inflow(id, exchange, () => {});
		this.#exchanges.set(id, exchange);
		const relay = async () => {
			const { status, headers, body } = await this.#options.transport(request, exchange.controller?.signal);
			if (!this.#exchanges.has(id)) return sourceOf(body).cancel();
			this.#post(Kind.response, id, (frame) => frame.u32(status).fields(headers));
			await this.#pump(id, exchange, sourceOf(body));
		};
		relay().catch((error) => this.#abort(id, error));
	}

	#inflow(id: number, exchange: Exchange, cancel = () => this.#abort(id, new Error("the caller went away"))): Inflow {
		const credit = (bytes: number) => this.#post(Kind.credit, id, (frame) => frame.u32(bytes));
		exchange.inflow = new Inflow({ credit, cancel });
		return exchange.inflow;
	}

	async #pump(id: number, exchange: Exchange, body: Source): Promise<void> {
		exchange.outflow = new Outflow(body);
		try {
			if (!(await exchange.outflow.pump((chunk) => this.#post(Kind.data, id, (frame) => frame.raw(chunk))))) return;
			this.#post(Kind.end, id, () => {});
			if (!exchange.resolve) this.#finish(id);
		} catch (error) {
			this.#abort(id, error);
		}
	}

	#begin<T>(send: (id: number, exchange: Exchange) => void): Promise<T> {
		return new Promise((resolve, reject) => {
			if (this.#closed) throw this.#closed;
			do this.#lastId = (this.#lastId + 2) >>> 0;
			while (this.#lastId === 0 || this.#exchanges.has(this.#lastId));
			const exchange = { resolve, reject } as Exchange;
			send(this.#lastId, exchange);
			this.#exchanges.set(this.#lastId, exchange);
		});
	}

	#abort(id: number, error: unknown): void {
		if (!this.#exchanges.has(id)) return;
		const cause = describe(error);
		this.#post(Kind.abort, id, (frame) => frame.raw(encode(cause)));
		this.#finish(id, new Error(cause));
	}

	#finish(id: number, error?: Error): void {
		const exchange = this.#exchanges.get(id);
		if (!exchange) return;
		this.#exchanges.delete(id);
		exchange.cleanUp?.();
		exchange.inflow?.end(error);
		exchange.outflow?.stop();
		if (error) {
			exchange.reject?.(error);
			exchange.controller?.abort(error);
		}
	}

	#post(kind: number, id: number, write: (frame: Writer) => void): void {
		if (this.#closed) return;
		const start = this.#events.u8(kind).u32(id).u32(0).length;
		write(this.#events);
		this.#events.patch(start - 4, this.#events.length - start);
		this.#onEvent();
	}
}
