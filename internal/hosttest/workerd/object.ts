// The Durable Object Worker, with production's limits, a meter, and routes under /_test/.
import { type ObjectEnv, type ObjectStorage, objectWorker, SpaceObject } from "perdure/cloudflare";
import { enforceLimits, options } from "./common.ts";
import { Network } from "./network.ts";

/** Kept outside the objects, so that the counts last through an eviction. */
class Meter {
	static readonly all = new Map<string, Meter>();
	readonly counts = { rowsWritten: 0, rowsRead: 0, alarmWrites: 0, alarmsFired: 0, constructions: 0 };

	static of(ctx: DurableObjectState): Meter {
		const meter = Meter.all.get(ctx.id.toString()) ?? new Meter();
		Meter.all.set(ctx.id.toString(), meter);
		return meter;
	}

	wrap(storage: DurableObjectStorage): ObjectStorage {
		const { counts } = this;
		counts.constructions++;
		const exec = (sql: string, ...args: unknown[]) => {
			enforceLimits(sql, args);
			const cursor = storage.sql.exec(sql, ...args);
			// A cursor's counters grow while it is read, which is over before the next microtask.
			queueMicrotask(() => {
				counts.rowsWritten += cursor.rowsWritten;
				counts.rowsRead += cursor.rowsRead;
			});
			return cursor;
		};
		return {
			sql: { exec: exec as SqlStorage["exec"] },
			transactionSync: (run) => storage.transactionSync(run),
			sync: () => storage.sync(),
			getAlarm: () => storage.getAlarm(),
			setAlarm: (time) => {
				counts.alarmWrites++;
				return storage.setAlarm(time);
			},
			deleteAlarm: () => {
				counts.alarmWrites++;
				return storage.deleteAlarm();
			},
		};
	}
}

export class Space extends SpaceObject<ObjectEnv> {
	readonly #network: Network;

	constructor(ctx: DurableObjectState, env: ObjectEnv) {
		const network = new Network(options.subrequests);
		super(ctx, env, { ...options, storage: Meter.of(ctx).wrap(ctx.storage), fetch: network.fetch });
		this.#network = network;
	}

	override async alarm(): Promise<void> {
		this.#network.newInvocation();
		await super.alarm();
		Meter.of(this.ctx).counts.alarmsFired++;
	}

	override async fetch(request: Request): Promise<Response> {
		const { storage } = this.ctx;
		switch (new URL(request.url).pathname) {
			case "/_test/stats":
				return Response.json({
					...options.budget.stats(),
					...Meter.of(this.ctx).counts,
					alarm: (await storage.getAlarm()) ?? 0,
					tables: storage.sql.exec("SELECT count(*) AS n FROM sqlite_schema").one().n,
					memoryBytes: this.space.memoryBytes,
					live: this.space.live,
				});
			case "/_test/ring":
				await storage.setAlarm(Date.now());
				return new Response();
			case "/_test/evict":
				this.ctx.abort("evicted by the test");
		}
		this.#network.newInvocation();
		return super.fetch(request);
	}
}

const worker = objectWorker(options);

export default {
	async fetch(request, env, ctx) {
		const { pathname, searchParams } = new URL(request.url);
		if (!pathname.startsWith("/_test/")) return worker.fetch?.(request, env, ctx) as Promise<Response>;
		const name = searchParams.get("space");
		if (!name) return Response.json({ ...options.budget.stats(), constructions: Meter.all.size });
		const response = env.SPACES.getByName(name).fetch(request);
		return pathname === "/_test/evict" ? response.catch(() => new Response()) : response;
	},
} satisfies ExportedHandler<ObjectEnv>;
