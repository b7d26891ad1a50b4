// One SQLite-backed Durable Object a space.
import { DurableObject } from "cloudflare:workers";
import { Alarm, type AlarmOptions } from "../alarm.ts";
import type { Bytes } from "../bytes.ts";
import { type HostResponse, type Source, toResponse } from "../http.ts";
import type { Port } from "../link.ts";
import { Space } from "../space.ts";
import { readQuery, writeRows } from "../sql.ts";
import { type FrontEnv, front, hostOptions, isSocket, readRequest, type WorkerOptions } from "./isolate.ts";
import { Sockets } from "./sockets.ts";

/** What a space asks of ctx.storage. */
export type ObjectStorage = Pick<DurableObjectStorage, "transactionSync" | "getAlarm" | "setAlarm" | "deleteAlarm" | "sync"> & {
	sql: Pick<SqlStorage, "exec">;
};

export interface ObjectOptions extends WorkerOptions, AlarmOptions {
	/** Used in place of ctx.storage, as by a wrapper that counts rows. */
	storage?: ObjectStorage | undefined;
	/** The space's name. The default is the object's. */
	name?: string | undefined;
}

const FAILURES_KEY = "perdure-failed-wakes";

function sqlPort(storage: ObjectStorage): Port {
	return (payload) => {
		const { statements, maxBytes } = readQuery(payload);
		const run = () => {
			let cursor: SqlStorageCursor<never> | undefined;
			for (const { sql, args } of statements) cursor = storage.sql.exec(sql, ...args);
			return writeRows(cursor?.raw() ?? [], maxBytes);
		};
		return statements.length > 1 ? storage.transactionSync(run) : run();
	};
}

/** Extend this, pass it the module, and bind the class to a Worker made by {@link objectWorker}. */
export class SpaceObject<Env extends object = object> extends DurableObject<Env> {
	protected readonly space: Space;
	readonly #storage: ObjectStorage;
	readonly #alarm: Alarm;
	readonly #sockets: Sockets;

	constructor(ctx: DurableObjectState, env: Env, options: ObjectOptions) {
		super(ctx, env);
		const storage = options.storage ?? ctx.storage;
		const host = hostOptions(env, options);
		this.#storage = storage;
		this.#alarm = new Alarm(
			{
				// Not awaited: with no wait between them, the alarm and the commit that follows are one atomic write.
				set: (time) => void (time === null ? storage.deleteAlarm() : storage.setAlarm(time)),
				get failures() {
					return ctx.storage.kv.get<number>(FAILURES_KEY) ?? 0;
				},
				set failures(count) {
					if (count === 0) ctx.storage.kv.delete(FAILURES_KEY);
					else ctx.storage.kv.put(FAILURES_KEY, count);
				},
			},
			options,
		);
		this.space = new Space({
			...host,
			host: "durable-object",
			identity: ctx.id.toString(),
			name: options.name ?? ctx.id.name ?? ctx.id.toString(),
			ports: { ...host.ports, sql: sqlPort(storage) },
			onWake: (wake) => this.#alarm.want(wake),
			onChange: () => this.#sockets.resume(),
		});
		this.#sockets = new Sockets(ctx, this.space, (body) => this.#confirmed(body));
		void ctx.blockConcurrencyWhile(async () => {
			this.#alarm.armed = await storage.getAlarm();
		});
	}

	override async fetch(request: Request): Promise<Response> {
		const read = readRequest(request);
		if (isSocket(read)) return this.#sockets.accept(read);
		const response: HostResponse = await this.space.serve(read, request.signal);
		this.#stayAwake();
		const { body } = response;
		return toResponse({ ...response, body: body instanceof Uint8Array ? body : this.#confirmed(body) });
	}

	override async alarm(): Promise<void> {
		await this.#alarm.fire(this.space);
		this.#stayAwake();
	}

	override webSocketMessage(): void {
		// A watcher has nothing to say.
	}

	override webSocketClose(socket: WebSocket): void {
		this.#sockets.closed(socket);
	}

	override webSocketError(socket: WebSocket): void {
		this.#sockets.closed(socket);
	}

	/** Holds off eviction while work is live. Each heartbeat renews it. */
	#stayAwake(): void {
		if (this.space.live) this.ctx.waitUntil(this.space.settled());
	}

	/** The platform holds a response back until the writes before it are durable. This does so for each later chunk. */
	#confirmed(body: Source): Source {
		return {
			read: async (): Promise<Bytes | undefined> => {
				const chunk = await body.read();
				await this.#storage.sync();
				return chunk;
			},
			cancel: () => body.cancel(),
		};
	}
}

export interface ObjectEnv extends FrontEnv {
	SPACES: DurableObjectNamespace;
}

/** The Worker that sends each authorised request to its space's object, bound as SPACES. */
export function objectWorker(options: WorkerOptions): ExportedHandler<ObjectEnv> {
	const admit = front(options);
	return {
		async fetch(request, env, ctx) {
			const verdict = await admit(request, env, ctx);
			return typeof verdict === "string" ? env.SPACES.getByName(verdict).fetch(request) : verdict;
		},
	};
}
