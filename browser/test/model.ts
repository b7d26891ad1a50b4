// A model server whose every word the test scripts, in the Chat Completions format.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

/** One request to the model, which stays open until the test ends it. */
export class Turn {
	readonly messages: { role: string; content: string }[];
	readonly authorization: string | undefined;
	readonly #response: ServerResponse;

	constructor(messages: Turn["messages"], response: ServerResponse) {
		this.messages = messages;
		this.authorization = response.req.headers.authorization;
		this.#response = response.setHeader("content-type", "text/event-stream");
	}

	get last(): string {
		return this.messages.at(-1)?.content ?? "";
	}

	think(text: string): this {
		return this.#send({ delta: { reasoning_content: text } });
	}

	say(text: string): this {
		return this.#send({ delta: { content: text } });
	}

	call(name: string, args: object): void {
		const call = { index: 0, id: `call-${this.messages.length}`, function: { name, arguments: JSON.stringify(args) } };
		this.#send({ delta: { tool_calls: [call] } }).end("tool_calls");
	}

	end(reason = "stop"): void {
		this.#send({ delta: {}, finish_reason: reason }).#response.end("data: [DONE]\n\n");
	}

	#send(choice: object): this {
		this.#response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
		return this;
	}
}

export async function startModel() {
	const turns: PromiseWithResolvers<Turn>[] = [];
	const slot = (i: number) => (turns[i] ??= Promise.withResolvers());
	let [requests, taken] = [0, 0];
	const server = createServer(async (request, response) => {
		response
			.setHeader("access-control-allow-origin", "*")
			.setHeader("access-control-allow-headers", "authorization, content-type");
		if (request.method === "OPTIONS") return void response.end();
		const { messages } = (await json(request)) as Pick<Turn, "messages">;
		slot(requests++).resolve(new Turn(messages, response));
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	return {
		url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
		next: () => slot(taken++).promise,
		requests: () => requests,
		close: () => server.close().closeAllConnections(),
	};
}
