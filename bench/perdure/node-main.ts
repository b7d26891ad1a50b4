// The measured Node process. Bundled; started by node.ts.
import { join } from "node:path";
import { loadModule, openSpace } from "perdure/node";
import { peakRssMb, rssMb } from "../lib/proc.js";
import { type Case, type Figures, type Job, MIB, request, variables } from "./job.ts";

const { workload, params, dir, modelUrl }: Case = JSON.parse(process.argv[2] ?? "");
const module = await loadModule(join(import.meta.dirname, "perdure.wasm"));

async function open(file: string) {
	const space = openSpace({ module, path: join(dir, file), name: "bench", vars: variables(modelUrl, Boolean(params.full)) });
	async function run(job: Partial<Job>): Promise<Figures> {
		const { status, body } = await space.serve(request("bench", { params, ...job }));
		const text = body instanceof Uint8Array ? new TextDecoder().decode(body) : "the answer did not come whole";
		if (status !== 200) throw new Error(text);
		return JSON.parse(text);
	}
	await run({});
	return { space, run };
}

function cpuMs(): number {
	const { user, system } = process.cpuUsage();
	return (user + system) / 1000;
}

for (let i = 0; i < (params.warmup ?? 0); i++) {
	const spare = await open(`warmup-${i}.sqlite`);
	await spare.run({ workload, prefix: "warmup" });
	await spare.space.close();
}

const opening = performance.now();
const { space, run } = await open("store.sqlite");
const [cpu, began] = [cpuMs(), performance.now()];
const extra = await run({ workload, prefix: "c" });
const [wall_ms, process_cpu_ms] = [performance.now() - began, cpuMs()];
const memory = { peak_rss_mb: peakRssMb("self"), rss_mb: rssMb("self"), wasm_memory_mb: space.memoryBytes / MIB };
console.log(
	JSON.stringify({ wall_ms, cpu_ms: process_cpu_ms - cpu, ...memory, open_ms: began - opening, process_cpu_ms, ...extra }),
);

if (workload === "sleepers") await run({ workload: "checkSleepers" });
await space.close();
