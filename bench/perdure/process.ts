// Drives a measured process that keeps its store in a SQLite file: the native program, or Node.
import { statSync } from "node:fs";
import { join } from "node:path";
import { drive, seeded, start, WORKLOADS } from "../lib/driver.js";
import { check } from "../lib/script.js";
import type { Case, Figures } from "./job.ts";

/** `command` gives the program and its arguments, to which the job is added. */
export function driveProcess(host: string, command: (job: Case) => string[], extra: Figures = {}): Promise<void> {
	async function run(job: Case) {
		const [program, ...args] = command(job);
		const { warmup, full, profile } = job.params;
		const orders = { ...job, prefix: "c", warmup, full: Boolean(full), profile: profile ? `${job.workload}.prof` : "" };
		const child = await start(program, [...args, JSON.stringify(orders)]);
		await child.finish();
		const { process_cpu_ms, ...warm } = JSON.parse(child.line);
		return { warm, cold: { ...warm, wall_ms: child.ms, cpu_ms: process_cpu_ms, work_ms: warm.wall_ms } };
	}

	const workloads = Object.keys(WORKLOADS).filter((name) => name !== "bare");
	return drive({ harness: "perdure", host, workloads, options: { warmup: 0, profile: 0, full: 0 } }, async (job: Case) => {
		const { workload, params, dir } = job;
		const cold = workload === "resume" || workload === "sleepers";
		check(!(cold && params.warmup), `${workload} has no warm-up`);
		const figures = { ...extra };
		if (workload === "resume" && params.entries) {
			const name = `perdure-${host}-${params.entries}-${params.result}-${params.deltas}`;
			await seeded(name, dir, (dir: string) => run({ ...job, dir, workload: "seedResume" }));
		} else if (workload === "sleepers") {
			figures.create_ms = (await run({ ...job, workload: "seedSleepers" })).warm.wall_ms;
		}
		const measured = (await run(job))[cold ? "cold" : "warm"];
		return { ...measured, ...figures, db_bytes: statSync(join(dir, "store.sqlite")).size };
	});
}
