// HTTP as the host handles it inside, and its translation to and from the web's Request and Response.
import { type Bytes, encode, type Fields } from "./bytes.ts";

/** A body that is read on demand, so that a slow reader slows the writer. */
export interface Source {
	/** The next bytes, or undefined at the end. One read at a time. */
	read(): Promise<Bytes | undefined>;
	cancel(): void;
}

export interface HostRequest {
	method: string;
	url: string;
	/** Under lower-case names. */
	headers: Fields;
	body?: Bytes | Source | undefined;
}

export interface HostResponse {
	status: number;
	headers: Fields;
	body: Bytes | Source;
}

/** Answers a request. The signal is aborted if the caller goes away. */
export type Transport = (request: HostRequest, signal?: AbortSignal) => Promise<HostResponse>;

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** An error that has an HTTP status of its own. */
export class Refusal extends Error {
	readonly status: number;

	constructor(status: number, message: string) {
		super(message);
		this.status = status;
	}
}

/** The message of an error and of its causes, which is where fetch keeps the reason. */
export function describe(error: unknown): string {
	if (!(error instanceof Error)) return String(error);
	const cause = error.cause instanceof Error ? describe(error.cause) : "";
	const message = error.message || (error as { code?: string }).code || error.name;
	return message.includes(cause) ? message : `${message}: ${cause}`;
}

/** What a client gets when the host, and not the agent, has to answer. */
export function failure(error: unknown): HostResponse {
	const status = error instanceof Refusal ? error.status : 500;
	const headers: Fields = { "content-type": "application/json", "x-content-type-options": "nosniff" };
	if (status === 503) headers["retry-after"] = "1";
	const code = status === 503 ? "unavailable" : status < 500 ? "invalid" : "internal";
	return { status, headers, body: encode(JSON.stringify({ error: { code, message: describe(error) } })) };
}

export function sourceOf(body: Bytes | Source): Source {
	if (!(body instanceof Uint8Array)) return body;
	const chunks = [body];
	return { read: async () => chunks.pop(), cancel() {} };
}

function fromStream(stream: ReadableStream<Bytes>): Source {
	// The reader is taken late, so that a body that nobody read can still be passed on.
	let reader: ReadableStreamDefaultReader<Bytes> | undefined;
	return {
		async read() {
			reader ??= stream.getReader();
			return (await reader.read()).value;
		},
		// Cancelling a stream that has failed only repeats its error.
		cancel: () => void (reader ?? stream).cancel().catch(() => {}),
	};
}

function toBodyInit(body: Bytes | Source): Bytes | ReadableStream<Bytes> {
	if (body instanceof Uint8Array) return body;
	let cancelled = false;
	return new ReadableStream<Bytes>(
		{
			async pull(controller) {
				const chunk = await body.read().catch((error) => {
					if (!cancelled) throw error;
				});
				if (cancelled) return;
				if (chunk) controller.enqueue(chunk);
				else controller.close();
			},
			cancel() {
				cancelled = true;
				body.cancel();
			},
		},
		{ highWaterMark: 0 },
	);
}

function fieldsOf(headers: Headers): Fields {
	const fields: Fields = Object.create(null);
	for (const [name, value] of headers) fields[name] = name in fields ? `${fields[name]}, ${value}` : value;
	return fields;
}

export function fromRequest(request: Request): HostRequest {
	const { method, url, headers, body } = request;
	return { method, url, headers: fieldsOf(headers), body: body ? fromStream(body) : undefined };
}

const BODILESS = new Set([204, 205, 304]);

export function toResponse({ status, headers, body }: HostResponse): Response {
	return new Response(BODILESS.has(status) ? null : toBodyInit(body), { status, headers });
}

/** Sends the module's requests with a fetch function. It follows no redirects. */
export function fetchTransport(send: Fetch = (url, init) => fetch(url, init)): Transport {
	return async ({ method, url, headers, body }, signal) => {
		const init = { method, headers, body: body && toBodyInit(body), signal, redirect: "manual", duplex: "half" };
		const response = await send(url, init as RequestInit);
		// A browser hides the redirect's status and header.
		if ((response.type as string) === "opaqueredirect") throw new Error("the server answered with a redirect");
		return {
			status: response.status,
			headers: fieldsOf(response.headers),
			body: response.body ? fromStream(response.body) : new Uint8Array(0),
		};
	};
}
