// Perdure as Wasm in Chromium, on IndexedDB. full=1 asks for strict durability, the default outside this benchmark.
import type { Page } from "playwright-core";
import { withPage } from "../lib/chromium.js";
import { bundleSize, drive, kit } from "../lib/driver.js";
import type { Case, Figures, Job } from "./job.ts";

/** What page.ts gives the page. */
declare const bench: { open(options: object): Promise<Figures>; run(job: Job): Promise<Figures> };

interface Browser {
	page: Page;
	cpuMs(): number;
	peakRssMb(): number;
}

const workloads = ["turns", "fanout", "stream", "steps", "children"];

await drive(
	{ harness: "perdure", host: "chromium", workloads, options: { warmup: 0, full: 0 } },
	({ workload, params, dir, modelUrl }: Case) =>
		withPage({ module: "perdure-page.js", dir }, async ({ page, cpuMs, peakRssMb }: Browser) => {
			const open = (name: string) =>
				page.evaluate((options) => bench.open(options), { name, modelUrl, full: Boolean(params.full) });
			const run = (prefix: string) => page.evaluate((job) => bench.run(job), { workload, params, prefix });
			for (let i = 0; i < (params.warmup ?? 0); i++) {
				await open(`warmup-${i}`);
				await run("warmup");
			}
			const opened = await open("store");
			const cpu = cpuMs();
			const figures = await run("c");
			return {
				...figures,
				cpu_ms: cpuMs() - cpu,
				peak_rss_mb: peakRssMb(),
				...opened,
				...bundleSize(kit("build", "perdure.wasm")),
			};
		}),
);
