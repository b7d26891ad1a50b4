// Watchers on hibernating WebSockets: while a space is at rest they cost no instance and no duration.
import type { Suspension } from "../bodies.ts";
import { encode, type Fields } from "../bytes.ts";
import { failure, type HostRequest, Refusal, type Source, toResponse } from "../http.ts";
import type { Answer } from "../link.ts";
import type { Space } from "../space.ts";
import { protocolsOf, SOCKET_PROTOCOL } from "./isolate.ts";

const MAX_SOCKETS = 4096;
/** A socket tells nothing of a reader that lags, so each carries only this much before the client must reconnect. */
const MAX_SOCKET_BYTES = 8 << 20;
/** The platform keeps 16 KiB with a socket. */
const MAX_ATTACHMENT = 12 << 10;
const Close = { done: 1000, refused: 1008, failed: 1011, reconnect: 1013 } as const;

/** All that lasts while the object hibernates. It stays with the connection and is never stored. */
interface Attachment {
	url: string;
	headers: Fields;
	sent: number;
}

export class Sockets {
	readonly #ctx: DurableObjectState;
	readonly #space: Space;
	readonly #confirmed: (body: Source) => Source;
	/** The sockets whose request the module is serving now. */
	readonly #active = new Map<WebSocket, AbortController>();

	constructor(ctx: DurableObjectState, space: Space, confirmed: (body: Source) => Source) {
		this.#ctx = ctx;
		this.#space = space;
		this.#confirmed = confirmed;
	}

	/** Upgrades a request for an event stream. Any other answer goes back as it is. */
	async accept(request: HostRequest): Promise<Response> {
		const attachment: Attachment = { url: request.url, headers: request.headers, sent: 0 };
		const controller = new AbortController();
		try {
			if (this.#ctx.getWebSockets().length >= MAX_SOCKETS) throw new Refusal(503, `the space has ${MAX_SOCKETS} watchers`);
			if (encode(JSON.stringify(attachment)).length > MAX_ATTACHMENT) throw new Refusal(431, "the header is too large");
			const answer = await this.#ask(attachment, controller);
			if (!answer.headers["content-type"]?.startsWith("text/event-stream")) return toResponse(answer);

			const { 0: client, 1: socket } = new WebSocketPair();
			this.#ctx.acceptWebSocket(socket);
			this.#ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
			this.#ctx.waitUntil(this.#relay(socket, attachment, controller, answer));
			const headers: Fields = protocolsOf(request).includes(SOCKET_PROTOCOL) ? { "sec-websocket-protocol": SOCKET_PROTOCOL } : {};
			return new Response(null, { status: 101, webSocket: client, headers });
		} catch (error) {
			return toResponse(failure(error));
		}
	}

	/** Asks again for every socket that waits. */
	resume(): void {
		for (const socket of this.#ctx.getWebSockets()) {
			if (this.#active.has(socket) || socket.readyState !== WebSocket.OPEN) continue;
			this.#ctx.waitUntil(this.#relay(socket, socket.deserializeAttachment(), new AbortController()));
		}
	}

	closed(socket: WebSocket): void {
		this.#active.get(socket)?.abort();
		this.#close(socket, Close.done, "");
	}

	async #ask({ url, headers }: Attachment, { signal }: AbortController): Promise<Answer> {
		const answer = await this.#space.ask({ method: "GET", url, headers }, signal);
		if ("status" in answer) return answer;
		throw new Refusal(400, "only an event stream can be a WebSocket");
	}

	async #relay(socket: WebSocket, attachment: Attachment, controller: AbortController, first?: Answer): Promise<void> {
		this.#active.set(socket, controller);
		try {
			let suspension: Suspension | undefined;
			do {
				const answer = first && !suspension ? first : await this.#ask(attachment, controller);
				if (answer.status !== 200) return this.#close(socket, Close.refused, `status ${answer.status}`);
				if (!(await this.#forward(socket, attachment, this.#confirmed(answer.body)))) {
					return this.#close(socket, Close.reconnect, "reconnect from the last event's id");
				}
				suspension = answer.body.suspension;
				if (!suspension) return this.#close(socket, Close.done, "");
				Object.assign(attachment.headers, suspension.headers);
			} while (this.#space.changedSince(suspension));
			socket.serializeAttachment(attachment);
		} catch {
			// The cause is in the log if the module failed. The client reconnects either way.
			this.#close(socket, Close.failed, "the stream broke off");
		} finally {
			this.#active.delete(socket);
			controller.abort();
		}
	}

	/** Sends whole events, one a message. It tells whether the body ended within the socket's allowance. */
	async #forward(socket: WebSocket, attachment: Attachment, body: Source): Promise<boolean> {
		const decoder = new TextDecoder();
		let partial = "";
		for (let chunk = await body.read(); chunk; chunk = await body.read()) {
			const events = (partial + decoder.decode(chunk, { stream: true })).split("\n\n");
			partial = events.pop() as string;
			for (const event of events) socket.send(event);
			attachment.sent += chunk.length;
			if (attachment.sent > MAX_SOCKET_BYTES && events.length > 0) return false;
		}
		return true;
	}

	#close(socket: WebSocket, code: number, reason: string): void {
		if (socket.readyState !== WebSocket.CLOSED) socket.close(code, reason);
	}
}
