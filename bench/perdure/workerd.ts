// Perdure as Wasm in a SQLite-backed Durable Object. count=1 counts SQL work; count=2 also lists it by statement.
import { bundleSize, drive, kit, seeded, WORKLOADS } from "../lib/driver.js";
import { check } from "../lib/script.js";
import { startWorkerd } from "../lib/workerd.js";
import type { Case, Figures } from "./job.ts";

type Workerd = Awaited<ReturnType<typeof startWorkerd>>;

const files = [kit("build", "perdure-worker.js"), kit("build", "perdure.wasm")];
const workloads = ["turns", "bare", "fanout", "stream", "steps", "children", "resume"];

async function measure({ workload, params, dir, modelUrl }: Case): Promise<Figures> {
	async function withWorkerd<T>(dir: string, use: (workerd: Workerd) => Promise<T>): Promise<T> {
		const workerd = await startWorkerd({ files, dir, modelUrl, count: params.count });
		try {
			return await use(workerd);
		} finally {
			await workerd.stop();
		}
	}

	const { warmup = 0, count = 0 } = params;
	const cold = workload === "resume";
	check(!(cold && warmup), "resume has no warm-up");
	if (cold && params.entries) {
		const name = `perdure-workerd-${params.entries}-${params.result}-${params.deltas}`;
		await seeded(name, dir, (dir: string) =>
			withWorkerd(dir, (workerd) => workerd.post("/store", { workload: "seedResume", params })),
		);
	}
	await (await fetch(new URL("/stats", modelUrl))).text(); // loads this process's fetch() before anything is timed

	const { by_statement, ...figures } = await withWorkerd(dir, async (workerd) => {
		const started: Figures = { start_ms: workerd.startMs, start_cpu_ms: workerd.cpuMs(), start_rss_mb: workerd.peakRssMb() };
		for (let i = 0; i < warmup; i++) await workerd.post(`/warmup-${i}`, { workload, params, prefix: "warmup" });
		if (!cold) started.open_ms = (await workerd.post("/store", {})).wall_ms;
		return { ...(await workerd.post("/store", { workload, params, prefix: "c" })), ...started };
	});
	if (count > 0) {
		const ops = WORKLOADS[workload as keyof typeof WORKLOADS].ops(params);
		for (const key of ["statements", "rows_written", "rows_read", "transactions"]) figures[`${key}_per_op`] = figures[key] / ops;
	}
	return { ...figures, ...bundleSize(files[1]), ...(count > 1 && { by_statement }) };
}

await drive({ harness: "perdure", host: "workerd", workloads, options: { warmup: 0, count: 0 } }, measure);
