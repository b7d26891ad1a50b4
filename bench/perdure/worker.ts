// The measured Worker. Bundled; started by workerd.ts. POST /OBJECT with a job.
import { SpaceObject } from "perdure/cloudflare";
import { meter } from "../lib/meter.js";
import { bareTurns } from "../lib/script.js";
import { figuresOf, type Job, MIB, request, variables } from "./job.ts";
import module from "./perdure.wasm";

interface Env {
	BENCH: DurableObjectNamespace;
	MODEL: Fetcher;
	MODEL_URL: string;
	COUNT: number;
}

export class Bench extends SpaceObject<Env> {
	readonly #meter: ReturnType<typeof meter> | undefined;

	constructor(ctx: DurableObjectState, env: Env) {
		const counted = env.COUNT ? meter(ctx.storage) : undefined;
		super(ctx, env, {
			module,
			name: "bench",
			vars: variables(env.MODEL_URL),
			fetch: (input, init) => env.MODEL.fetch(input, init),
			storage: counted?.storage,
		});
		this.#meter = counted;
	}

	override async fetch(incoming: Request): Promise<Response> {
		const job = await incoming.json<Job>();
		if (job.workload === "bare") return this.#bare(job);
		const { url, ...init } = request("bench", job);
		const extra = await figuresOf(await super.fetch(new Request(url, init)));
		const sizes = { db_bytes: this.ctx.storage.sql.databaseSize, wasm_memory_mb: this.space.memoryBytes / MIB };
		return Response.json({ ...extra, ...this.#meter?.take(), ...sizes });
	}

	/** The floor of any durable harness: the bare exchange, with one row of a turn's size stored before each request. */
	async #bare({ params, prefix }: Job): Promise<Response> {
		const { sql } = this.ctx.storage;
		const row = "x".repeat(params.result ?? 0);
		sql.exec("CREATE TABLE bare(v)");
		globalThis.fetch = (input, init) => {
			sql.exec("INSERT INTO bare VALUES(?)", row);
			return this.env.MODEL.fetch(input, init);
		};
		await bareTurns(this.env.MODEL_URL, params, `${prefix}0`);
		return Response.json({});
	}
}

export default {
	fetch: (incoming, env) => env.BENCH.getByName(new URL(incoming.url).pathname).fetch(incoming),
} satisfies ExportedHandler<Env>;
