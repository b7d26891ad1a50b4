// What the Workers and objects of one isolate have in common.
import { MemoryBudget, MIB } from "../budget.ts";
import type { Fields } from "../bytes.ts";
import { Gate } from "../gate.ts";
import { type Fetch, fetchTransport, fromRequest, type HostRequest, toResponse } from "../http.ts";
import type { HostOptions } from "../space.ts";

export interface WorkerOptions extends HostOptions {
	/** Sends the module's requests, in place of the global fetch. */
	fetch?: Fetch | undefined;
}

/**
 * An isolate has 128 MB. The rest is for JavaScript, for bodies on their way, and for dropped
 * instances that have not been collected yet.
 */
export const isolateBudget = new MemoryBudget(80 * MIB, { abandonedMs: 5 * 60_000 });
const GATES_AT_ONCE = 4;

/** Fills in what is the same in every Worker. The variables and secrets become the agent's settings. */
export function hostOptions(env: object, options: WorkerOptions): HostOptions & { vars: Fields } {
	const vars: Fields = {};
	for (const [name, value] of Object.entries(env)) {
		if (["string", "number", "boolean"].includes(typeof value)) vars[name] = String(value);
	}
	return {
		budget: isolateBudget,
		maxMemoryBytes: 96 * MIB,
		transport: fetchTransport(options.fetch),
		...options,
		vars: { ...vars, ...options.vars },
	};
}

export const SOCKET_PROTOCOL = "perdure";
const TOKEN_PROTOCOL = "bearer.";

export const isSocket = ({ headers }: HostRequest): boolean => headers.upgrade?.toLowerCase() === "websocket";

export const protocolsOf = ({ headers }: HostRequest): string[] => headers["sec-websocket-protocol"]?.split(/\s*,\s*/) ?? [];

/** A page cannot give a WebSocket headers, so its token comes as a subprotocol and its cursor in the URL. */
export function readRequest(request: Request): HostRequest {
	const read = fromRequest(request);
	if (!isSocket(read)) return read;
	const token = protocolsOf(read).find((protocol) => protocol.startsWith(TOKEN_PROTOCOL));
	if (token) read.headers.authorization ??= `Bearer ${token.slice(TOKEN_PROTOCOL.length)}`;
	const cursor = new URL(read.url).searchParams.get("last_event_id");
	if (cursor) read.headers["last-event-id"] ??= cursor;
	return read;
}

export interface FrontEnv {
	/** The web UI's files. */
	ASSETS?: Fetcher;
	PERDURE_TOKEN?: string;
}

/** Makes the function that gives the space to which a request may go on, or else its answer. */
export function front(
	options: WorkerOptions,
): (request: Request, env: FrontEnv, ctx: ExecutionContext) => Promise<string | Response> {
	const gates = new WeakMap<object, Gate>();
	return async (request, env, ctx) => {
		const assets = new URL(request.url).pathname.startsWith("/v1/") ? undefined : env.ASSETS;
		if (assets && env.PERDURE_TOKEN) return assets.fetch(request);
		const gate = gates.get(env) ?? new Gate(hostOptions(env, options), GATES_AT_ONCE);
		gates.set(env, gate);
		const checked = gate.check(readRequest(request));
		// Or a request whose client has gone would keep its place in the gate's line.
		ctx.waitUntil(checked);
		const verdict = await checked;
		if (typeof verdict === "string") return verdict;
		// Without the token, the UI is shown only by an agent that has an authorizer of its own.
		return assets && verdict.status === 404 ? assets.fetch(request) : toResponse(verdict);
	};
}
