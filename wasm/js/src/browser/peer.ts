// Carries requests and their streamed bodies over messages: from a page to its worker, and from one tab to another.
import type { Bytes, Fields } from "../bytes.ts";
import { describe, failure, type HostRequest, type HostResponse, type Source, type Transport } from "../http.ts";

/** A body in a message: all of its bytes, or the number under which its sender gives them out. */
type Body = Bytes | number;
type Head = { status: number; headers: Fields; body: Body };

export type Message =
	| { kind: "request"; id: number; method: string; url: string; headers: Fields; body: Body | undefined }
	| { kind: "read"; id: number; body: number }
	| { kind: "reply"; id: number; value?: Head | Bytes | undefined; error?: string }
	| { kind: "abandon"; id: number }
	| { kind: "cancel"; body: number };

/** Cloning a view would clone the whole buffer behind it. */
const own = (bytes: Bytes): Bytes => (bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes));

/** One end of a connection. A body moves only as it is read, so nothing piles up on the way. */
export class Peer {
	readonly #post: (message: Message) => void;
	readonly #serve: Transport | undefined;
	readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
	readonly #serving = new Map<number, AbortController>();
	readonly #bodies = new Map<number, Source>();
	#lastId = 0;
	#closed: Error | undefined;

	constructor(post: (message: Message) => void, serve?: Transport) {
		this.#post = (message) => this.#closed || post(message);
		this.#serve = serve;
	}

	/** Has the other end answer a request. It never throws. */
	readonly request: Transport = async (request, signal) => {
		const id = ++this.#lastId;
		const body = request.body && this.#offer(request.body);
		const abandon = () => {
			this.#post({ kind: "abandon", id });
			this.#waiting.get(id)?.reject(signal?.reason);
		};
		try {
			signal?.throwIfAborted();
			signal?.addEventListener("abort", abandon);
			const { method, url, headers } = request;
			const head = (await this.#ask({ kind: "request", id, method, url, headers, body })) as Head;
			return { ...head, body: this.#take(head.body, signal) };
		} catch (error) {
			if (typeof body === "number") this.#cancel(body);
			return failure(error);
		} finally {
			signal?.removeEventListener("abort", abandon);
		}
	};

	receive(message: Message): void {
		if (this.#closed) return;
		if (message.kind === "request") {
			void this.#answer(message.id, { ...message, body: message.body === undefined ? undefined : this.#take(message.body) });
		} else if (message.kind === "read") void this.#read(message.id, message.body);
		else if (message.kind === "abandon") this.#serving.get(message.id)?.abort();
		else if (message.kind === "cancel") this.#cancel(message.body);
		else this.#settle(message);
	}

	/** Fails whatever is open with the cause, as when the other end is gone. */
	close(cause: Error): void {
		this.#closed ??= cause;
		for (const waiting of this.#waiting.values()) waiting.reject(cause);
		for (const controller of this.#serving.values()) controller.abort();
		for (const body of [...this.#bodies.keys()]) this.#cancel(body);
	}

	async #ask(message: Message & { id: number }): Promise<unknown> {
		if (this.#closed) throw this.#closed;
		const waiting = Promise.withResolvers();
		this.#waiting.set(message.id, waiting);
		this.#post(message);
		return waiting.promise.finally(() => this.#waiting.delete(message.id));
	}

	#settle({ id, value, error }: Message & { kind: "reply" }): void {
		const waiting = this.#waiting.get(id);
		if (error !== undefined) waiting?.reject(new Error(error));
		else if (waiting) waiting.resolve(value);
		// The answer crossed the caller's leaving.
		else if (value && "body" in value && typeof value.body === "number") this.#post({ kind: "cancel", body: value.body });
	}

	async #answer(id: number, { method, url, headers, body }: HostRequest): Promise<void> {
		const controller = new AbortController();
		this.#serving.set(id, controller);
		const answered = this.#serve?.({ method, url, headers, body }, controller.signal).catch(failure);
		const response: HostResponse = (await answered) ?? failure(new Error("this end answers no requests"));
		this.#serving.delete(id);
		const offered = this.#offer(response.body);
		this.#post({ kind: "reply", id, value: { ...response, body: offered } });
		if (this.#closed && typeof offered === "number") this.#cancel(offered);
	}

	#offer(body: Bytes | Source): Body {
		if (body instanceof Uint8Array) return own(body);
		this.#bodies.set(++this.#lastId, body);
		return this.#lastId;
	}

	async #read(id: number, body: number): Promise<void> {
		try {
			const source = this.#bodies.get(body);
			if (!source) throw new Error("the body was cancelled");
			const chunk = await source.read();
			if (!chunk) this.#bodies.delete(body);
			this.#post({ kind: "reply", id, value: chunk && own(chunk) });
		} catch (error) {
			this.#bodies.delete(body);
			this.#post({ kind: "reply", id, error: describe(error) });
		}
	}

	#cancel(body: number): void {
		this.#bodies.get(body)?.cancel();
		this.#bodies.delete(body);
	}

	#take(body: Body, signal?: AbortSignal): Bytes | Source {
		if (typeof body !== "number") return body;
		let reading = 0;
		const cancel = () => {
			signal?.removeEventListener("abort", cancel);
			this.#post({ kind: "cancel", body });
			this.#waiting.get(reading)?.reject(signal?.reason ?? new Error("the body was cancelled"));
		};
		signal?.addEventListener("abort", cancel);
		const read = async () => {
			signal?.throwIfAborted();
			reading = ++this.#lastId;
			const chunk = (await this.#ask({ kind: "read", id: reading, body })) as Bytes | undefined;
			if (!chunk) signal?.removeEventListener("abort", cancel);
			return chunk;
		};
		return { read, cancel };
	}
}
