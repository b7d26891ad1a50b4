// The measured page. Bundled; started by chromium.ts.
import { BrowserHost } from "perdure/browser";
import { type Figures, figuresOf, type Job, MIB, request, variables } from "./job.ts";

let host: BrowserHost | undefined;
let space = "";

async function send(host: BrowserHost, job: Partial<Job>): Promise<Figures> {
	const { url, ...init } = request(space, job);
	return figuresOf(await host.fetch(url, init));
}

export const bench = {
	async open({ name, modelUrl, full }: { name: string; modelUrl: string; full: boolean }): Promise<Figures> {
		const began = performance.now();
		space = name;
		host ??= new BrowserHost({ module: "/perdure.wasm", vars: variables(modelUrl, full), resume: false });
		await send(host, {});
		return { open_ms: performance.now() - began };
	},
	async run(job: Job): Promise<Figures> {
		if (!host) throw new Error("open a space first");
		const began = performance.now();
		const extra = await send(host, job);
		const wall_ms = performance.now() - began;
		return { wall_ms, ...extra, wasm_memory_mb: (await host.stats()).bytes / MIB };
	},
};

Object.assign(globalThis, { bench });
