// A typed client of the HTTP API, for browsers, Node and Workers.
import { type ClientOptions, connected, type RequestOptions, retrying, segment, send } from "./client-http.ts";
import type {
	Action,
	Answer,
	ConversationInfo,
	Entry,
	ExtensionInfo,
	Input,
	Json,
	Question,
	Settings,
	SpaceInfo,
	SubmissionInfo,
	TaskInfo,
} from "./client-types.ts";
import { type View, type WatchOptions, watch } from "./client-watch.ts";

export { ApiError, type ClientOptions, ConnectionError, type RequestOptions } from "./client-http.ts";
export type * from "./client-types.ts";
export type { View, WatchOptions } from "./client-watch.ts";

/** How often a message is sent before its failure is reported: for about ten seconds. */
const SEND_ATTEMPTS = 8;
const POLL_SECONDS = 30;

export interface Cancel {
	signal?: AbortSignal;
}

/** A submission that ended without an answer, or that waits for a person. */
export class RunError extends Error {
	override name = "RunError";
	readonly submission: SubmissionInfo;

	constructor(submission: SubmissionInfo) {
		super(`run ${submission.status}: ${submission.reason}`);
		this.submission = submission;
	}
}

/** One space of a server. */
export class Client {
	readonly #options: ClientOptions;

	constructor(options: ClientOptions) {
		this.#options = options;
	}

	/** Sends a request to a path under the space, and gives the response if it is a success. */
	open(method: string, path: string, options: RequestOptions = {}): Promise<Response> {
		return send(this.#options, method, `/v1/spaces/${segment(this.#options.space ?? "default")}${path}`, options);
	}

	/** As {@link open}, and gives the response's JSON. */
	async request<T = void>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
		const text = await connected((await this.open(method, path, options)).text(), options.signal);
		return text === "" ? (undefined as T) : JSON.parse(text);
	}

	/** The first message creates a conversation. */
	conversation(name: string): Conversation {
		return new Conversation(this, name);
	}

	describe(): Promise<SpaceInfo> {
		return this.request("GET", "");
	}

	/** Names the server's spaces. It needs the master token, and a host that can list them. */
	async spaces(): Promise<string[]> {
		return ((await (await send(this.#options, "GET", "/v1/spaces", {})).json()) as { spaces: string[] }).spaces;
	}

	conversations(query: { after?: string; limit?: number; parent?: string } = {}) {
		return this.request<{ conversations: ConversationInfo[]; next?: string }>("GET", "/conversations", { query });
	}

	submission(id: string): Promise<SubmissionInfo> {
		return this.request("GET", `/submissions/${segment(id)}`);
	}

	/** Waits, through any outage, until a submission has ended or has a question that is not in `seen`. */
	async wait(id: string, { seen = [], signal }: Cancel & { seen?: string[] } = {}): Promise<SubmissionInfo> {
		const query = { wait: POLL_SECONDS, seen: seen.join(",") };
		for (;;) {
			const info = await retrying(Number.POSITIVE_INFINITY, signal, () =>
				this.request<SubmissionInfo>("GET", `/submissions/${segment(id)}`, { query, signal }),
			);
			if (["done", "failed", "cancelled"].includes(info.status) || info.questions?.some((q) => !seen.includes(q.id))) return info;
		}
	}

	withdraw(id: string): Promise<void> {
		return this.request("DELETE", `/submissions/${segment(id)}`);
	}

	async questions(): Promise<Question[]> {
		return (await this.request<{ questions: Question[] }>("GET", "/questions")).questions;
	}

	answer(id: string, body: Answer): Promise<void> {
		return this.request("POST", `/questions/${segment(id)}/answer`, { body });
	}

	tasks(query: { ended?: boolean; after?: string; limit?: number } = {}) {
		return this.request<{ tasks: TaskInfo[]; next?: string }>("GET", "/tasks", { query });
	}

	abortTask(id: string): Promise<void> {
		return this.request("POST", `/tasks/${segment(id)}/abort`);
	}

	signal(task: string, name: string, body: Json): Promise<void> {
		return this.request("POST", `/tasks/${segment(task)}/signals/${segment(name)}`, { body });
	}

	async extensions(): Promise<ExtensionInfo[]> {
		return (await this.request<{ extensions: ExtensionInfo[] }>("GET", "/extensions")).extensions;
	}

	/** Calls an endpoint of an extension. */
	endpoint<T = Json>(extension: string, name: string, body?: unknown): Promise<T> {
		return this.request("POST", `/extensions/${segment(extension)}/${segment(name)}`, { body });
	}

	/** Makes a token for this space. It needs the master token. `expires_in` is in seconds. */
	mintToken(body: { actions: Action[]; conversation?: string; expires_in?: number }) {
		return this.request<{ token: string; expires: string }>("POST", "/tokens", { body });
	}
}

/** One conversation of a space. */
export class Conversation {
	readonly name: string;
	readonly #client: Client;
	readonly #path: string;

	constructor(client: Client, name: string) {
		this.name = name;
		this.#client = client;
		this.#path = `/conversations/${segment(name)}`;
	}

	/** Gives the submission's id once the message is stored. A lost reply never makes a second message. */
	async send(input: string | Input, { signal }: Cancel = {}): Promise<string> {
		const body: Input = typeof input === "string" ? { text: input } : input;
		// randomUUID is missing from pages that are served over plain HTTP.
		const request_id = body.request_id || crypto.getRandomValues(new Uint32Array(4)).join("-");
		const { submission } = await retrying(SEND_ATTEMPTS, signal, () =>
			this.#client.request<{ submission: string }>("POST", `${this.#path}/messages`, { body: { ...body, request_id }, signal }),
		);
		return submission;
	}

	/** Sends a message and gives the answer. A run that fails, or has a question, throws a {@link RunError}. */
	async ask(input: string | Input, options: Cancel = {}): Promise<string> {
		const info = await this.#client.wait(await this.send(input, options), options);
		if (info.status !== "done") throw new RunError(info);
		return info.answer ?? "";
	}

	/**
	 * Yields the conversation now and after each change. It reconnects and resumes for as long as it
	 * takes, and throws an {@link ApiError} if the server refuses it, as with 401 or 403.
	 */
	watch(options: WatchOptions = {}): AsyncGenerator<View> {
		return watch((request) => this.#client.open("GET", `${this.#path}/events`, request), options);
	}

	info(): Promise<ConversationInfo> {
		return this.#client.request("GET", this.#path);
	}

	async entries(query: { after?: number; before?: number; limit?: number; latest?: boolean } = {}): Promise<Entry[]> {
		return (await this.#client.request<{ entries: Entry[] }>("GET", `${this.#path}/entries`, { query })).entries;
	}

	abort(): Promise<void> {
		return this.#client.request("POST", `${this.#path}/abort`);
	}

	delete(): Promise<{ kept_by?: string[] }> {
		return this.#client.request("DELETE", this.#path);
	}

	configure(body: Settings): Promise<void> {
		return this.#client.request("PUT", `${this.#path}/settings`, { body });
	}

	/** Makes a conversation that shares the history up to the entry at a position, or all of it. */
	async fork(name: string, at?: number): Promise<Conversation> {
		const fork = this.#client.conversation(name);
		await this.#client.request("POST", `${this.#path}/fork`, { body: { name, at } });
		return fork;
	}

	/** Makes the model forget the conversation so far, but for the note. */
	reset(note?: string): Promise<void> {
		return this.#client.request("POST", `${this.#path}/reset`, { body: { note } });
	}

	compact(focus?: string): Promise<void> {
		return this.#client.request("POST", `${this.#path}/compact`, { body: { focus } });
	}

	document<T = Json>(name: string, key?: string): Promise<{ version: number; value: T }> {
		return this.#client.request("GET", `${this.#path}/documents/${segment(name)}`, { query: { key } });
	}
}
