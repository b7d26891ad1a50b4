// The D1 Worker, with production's limits and a route that reports the memory budget.
import { type D1Env, d1Worker } from "perdure/cloudflare";
import { enforceLimits, options } from "./common.ts";

const worker = d1Worker(options);

/** The bindings of one invocation. */
function limited(env: D1Env): D1Env {
	let left = Number(env.PERDURE_D1_QUERIES ?? 1000);
	const prepare = (sql: string) => ({
		bind(...args: unknown[]) {
			enforceLimits(sql, args);
			return env.DB.prepare(sql).bind(...args);
		},
	});
	const batch = async (statements: D1PreparedStatement[]) => {
		if (left-- > 0) {
			const results = await env.DB.batch(statements);
			if (JSON.stringify(results).length > 50_000_000) throw new Error("the result is over the limit of 50 MB");
			return results;
		}
		console.error("over the limit of queries");
		throw new Error("Too many API requests by single worker invocation.");
	};
	return { ...env, DB: { prepare, batch } as D1Env["DB"] };
}

export default {
	fetch(request, env, ctx) {
		if (new URL(request.url).pathname === "/_test/stats") return Response.json(options.budget.stats());
		return worker.fetch?.(request, limited(env), ctx) as Promise<Response>;
	},
	scheduled: (controller, env, ctx) => worker.scheduled?.(controller, limited(env), ctx),
} satisfies ExportedHandler<D1Env>;
