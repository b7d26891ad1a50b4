// The measured Worker. Bundled; started by workerd.ts. POST /OBJECT with a job.
import { SpaceObject } from "perdure/cloudflare";
import { meter } from "../lib/meter.js";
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
		const { url, ...init } = request("bench", await incoming.json<Job>());
		const extra = await figuresOf(await super.fetch(new Request(url, init)));
		const sizes = { db_bytes: this.ctx.storage.sql.databaseSize, wasm_memory_mb: this.space.memoryBytes / MIB };
		return Response.json({ ...extra, ...this.#meter?.take(), ...sizes });
	}
}

export default {
	fetch: (incoming, env) => env.BENCH.getByName(new URL(incoming.url).pathname).fetch(incoming),
} satisfies ExportedHandler<Env>;
