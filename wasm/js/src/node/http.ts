// HTTP on Node's own streams, which are several times quicker than its fetch and put no time limit on a body.
import { once } from "node:events";
import type { IncomingMessage, OutgoingMessage, RequestListener } from "node:http";
import type { Bytes, Fields } from "../bytes.ts";
import { failure, type HostResponse, Refusal, type Source, type Transport } from "../http.ts";

// An import would read every export, and one of them loads all of Node's fetch, which slows each start.
export const http = process.getBuiltinModule("node:http");

function fieldsOf({ rawHeaders }: IncomingMessage): Fields {
	const fields: Fields = Object.create(null);
	for (let i = 0; i < rawHeaders.length; i += 2) {
		const [name, value] = [(rawHeaders[i] as string).toLowerCase(), rawHeaders[i + 1] as string];
		fields[name] = name in fields ? `${fields[name]}, ${value}` : value;
	}
	return fields;
}

function sourceOf(message: IncomingMessage, cancel: () => void): Source {
	const chunks = message.iterator({ destroyOnReturn: false });
	return { read: async () => (await chunks.next()).value as Bytes | undefined, cancel };
}

/** Writes the body and ends the message, or destroys it if the body fails. */
async function send(body: Bytes | Source | undefined, message: OutgoingMessage): Promise<void> {
	if (!body || body instanceof Uint8Array) return void message.end(body);
	const closed = new AbortController();
	message.once("close", () => {
		closed.abort();
		body.cancel();
	});
	try {
		message.flushHeaders();
		for (let chunk = await body.read(); chunk; chunk = await body.read()) {
			if (!message.write(chunk)) await once(message, "drain", { signal: closed.signal });
		}
		message.end();
	} catch (error) {
		body.cancel();
		message.destroy(error as Error);
	}
}

/** Sends the module's requests. It follows no redirects and repeats no request. */
export const nodeTransport: Transport = async ({ method, url, headers, body }, signal) => {
	// TLS takes a while to load, and a local model has no need of it.
	const { request } = url.startsWith("https:") ? await import("node:https") : http;
	const framing: Fields = {};
	if (body instanceof Uint8Array) framing["content-length"] = String(body.length);
	else if (body && !headers["content-length"]) framing["transfer-encoding"] = "chunked";
	return new Promise((resolve, reject) => {
		signal?.throwIfAborted();
		const outgoing = request(url, { method, headers: { ...headers, ...framing } }, (response) => {
			resolve({ status: response.statusCode as number, headers: fieldsOf(response), body: sourceOf(response, end) });
		});
		// A response that has come whole is drained, so that its connection can be used again.
		const end = () => {
			const response = (outgoing as { res?: IncomingMessage }).res;
			if (response?.complete) response.resume();
			else outgoing.destroy();
		};
		signal?.addEventListener("abort", end);
		outgoing.on("error", reject);
		void send(body, outgoing);
	});
};

/** Makes a listener for node:http out of a host's serve function. */
export function listener(serve: Transport): RequestListener {
	return async (incoming, outgoing) => {
		const gone = new AbortController();
		outgoing.once("close", () => gone.abort());
		const headers = fieldsOf(incoming);
		const url = URL.parse(`${"encrypted" in incoming.socket ? "https" : "http"}://${headers.host}${incoming.url}`);
		const hasBody = "transfer-encoding" in headers || Number(headers["content-length"]) > 0;
		const body = hasBody ? sourceOf(incoming, () => {}) : undefined;
		const response: HostResponse =
			url && incoming.url?.startsWith("/")
				? await serve({ method: incoming.method as string, url: url.href, headers, body }, gone.signal).catch(failure)
				: failure(new Refusal(400, "the request's host or path is malformed"));
		// What is left of a body that was refused is not worth reading.
		if (hasBody && !incoming.complete) outgoing.shouldKeepAlive = false;
		try {
			outgoing.statusCode = response.status;
			for (const [name, value] of Object.entries(response.headers)) outgoing.setHeader(name, value);
		} catch (error) {
			gone.abort();
			return void outgoing.destroy(error as Error);
		}
		await send(response.body, outgoing);
	};
}
