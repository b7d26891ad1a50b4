// Runs the D1 Worker in workerd, with Miniflare's D1.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Miniflare } from "miniflare";
import { settings } from "./settings.ts";

const { dir } = settings;
const vars = Object.entries(settings.vars).map(([name, value]) => [name, { type: "text", value }]);
const miniflare = new Miniflare({
	host: "127.0.0.1",
	port: settings.port,
	cf: false,
	logRequests: false,
	enableDevRegistry: false,
	unsafeTriggerHandlers: true,
	resourcePersistencePath: join(dir, "objects"),
	workers: [
		{
			config: {
				name: "perdure",
				compatibilityDate: settings.compatibility,
				manifest: {
					mainModule: "worker.js",
					modulesRoot: dir,
					modules: {
						"worker.js": { type: "esm", contents: readFileSync(join(dir, "worker.js"), "utf8") },
						"agent.wasm": { type: "wasm", contents: readFileSync(join(dir, "agent.wasm")) },
					},
				},
				env: { DB: { type: "d1", id: "perdure" }, ...Object.fromEntries(vars) },
			},
		},
	],
});
console.log(`Ready on ${await miniflare.ready}`);
