// A Worker with no Durable Object: many spaces in one D1 database, an instance for each invocation.
import { decode } from "../bytes.ts";
import { describe, type Source, toResponse } from "../http.ts";
import type { Port } from "../link.ts";
import { consoleLog, type HostOptions, Space } from "../space.ts";
import { readQuery, writeRows } from "../sql.ts";
import { type FrontEnv, front, hostOptions, readRequest, type WorkerOptions } from "./isolate.ts";

export interface D1Env extends FrontEnv {
	DB: Pick<D1Database, "prepare" | "batch">;
	/** How many queries an invocation may make: 1,000 on the paid plan, and 50 on the free one. */
	PERDURE_D1_QUERIES?: string | number;
}

export interface D1Options extends WorkerOptions {
	/** How long work goes on after a response. The platform allows 30 s, and closing takes some of it. */
	afterResponseMs?: number | undefined;
	/** How long a cron trigger works. The platform allows 15 minutes. */
	cronMs?: number | undefined;
}

const DEFAULT_QUERIES = 1000;
/** A cron trigger works on this many spaces at once, and starts none with fewer queries than that. */
const CRON_SPACES = 4;
const LEAST_QUERIES = 40;

/** The D1 port, for a host of kind "d1". */
export function d1Port(database: D1Env["DB"], onQuery?: () => void): Port {
	return async (payload) => {
		const { statements } = readQuery(payload);
		onQuery?.();
		const results = await database.batch<object>(statements.map(({ sql, args }) => database.prepare(sql).bind(...args)));
		return writeRows(results.at(-1)?.results.map(Object.values) ?? [], Infinity);
	};
}

/** Lets the work run until it rests or the time is up, and then gives the space back. */
async function finish(space: Space, ms: number, { log = consoleLog }: HostOptions): Promise<void> {
	let timer: ReturnType<typeof setTimeout> | null = null;
	await Promise.race([space.settled(), new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
	clearTimeout(timer);
	if (space.live) log("info", "the invocation's time is up; the next request or cron trigger carries on");
	await space.close().catch((error) => log("warn", `the space was not given back, so its lease must lapse: ${describe(error)}`));
}

/** Calls onEnd when the body has been read, has failed or is cancelled. */
function ending(body: Source, onEnd: () => void): Source {
	return {
		async read() {
			let chunk: Awaited<ReturnType<Source["read"]>>;
			try {
				chunk = await body.read();
				return chunk;
			} finally {
				if (!chunk) onEnd();
			}
		},
		cancel() {
			body.cancel();
			onEnd();
		},
	};
}

/** The Worker for a database bound as DB. Give it a cron trigger, which picks up due and abandoned work. */
export function d1Worker(options: D1Options): ExportedHandler<D1Env> {
	const { afterResponseMs = 22_000, cronMs = 14 * 60_000 } = options;
	const admit = front(options);
	const open = (env: D1Env, host: HostOptions, name: string, onQuery?: () => void) =>
		new Space({ ...host, host: "d1", name, ports: { ...host.ports, sql: d1Port(env.DB, onQuery) } });
	return {
		async fetch(request, env, ctx) {
			const verdict = await admit(request, env, ctx);
			if (typeof verdict !== "string") return verdict;
			const host = hostOptions(env, options);
			const space = open(env, host, verdict);
			const { promise: answered, resolve } = Promise.withResolvers<void>();
			request.signal.addEventListener("abort", () => resolve());
			ctx.waitUntil(answered.then(() => finish(space, afterResponseMs, host)));
			const { body, ...head } = await space.serve(readRequest(request), request.signal);
			if (body instanceof Uint8Array) resolve();
			return toResponse({ ...head, body: body instanceof Uint8Array ? body : ending(body, resolve) });
		},

		async scheduled(_controller, env) {
			const host = hostOptions(env, options);
			const { log = consoleLog } = host;
			const deadline = Date.now() + cronMs;
			let queries = Number(env.PERDURE_D1_QUERIES ?? DEFAULT_QUERIES);
			const lister = open(env, host, "", () => queries--);
			const listed = await lister.call("due").finally(() => lister.kill(new Error("the due spaces are listed")));
			const due = decode(listed).split("\n").filter(Boolean);
			const share = Math.max(Math.floor(queries / Math.min(due.length, CRON_SPACES)), LEAST_QUERIES);

			const work = async () => {
				while (due.length > 0 && queries >= LEAST_QUERIES && Date.now() < deadline) {
					const name = due.shift() as string;
					let unused = Math.min(share, queries);
					queries -= unused;
					const vars = { ...host.vars, PERDURE_D1_QUERIES: String(unused) };
					const space = open(env, { ...host, vars }, name, () => unused--);
					await space
						.call("wake")
						.catch((error) => log("error", `space ${JSON.stringify(name)} could not wake: ${describe(error)}`));
					await finish(space, deadline - Date.now(), host);
					queries += unused;
				}
			};
			await Promise.all(Array.from({ length: CRON_SPACES }, work));
		},
	};
}
