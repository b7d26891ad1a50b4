// The Node host, with a route that reports its memory budget.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { listener, loadModule, MemoryBudget, NodeHost } from "../../../wasm/js/src/node/index.ts";
import { settings } from "./settings.ts";

const { heartbeatMs, budgetMiB, instanceMiB } = settings.options;
const host = new NodeHost({
	module: await loadModule(settings.module),
	directory: join(settings.dir, "spaces"),
	vars: settings.vars,
	workspace: settings.vars.PERDURE_NODE_WORKSPACE,
	heartbeatMs,
	budget: budgetMiB ? new MemoryBudget(budgetMiB * 2 ** 20) : undefined,
	maxMemoryBytes: instanceMiB && instanceMiB * 2 ** 20,
});
const serve = listener(host.serve);
const server = createServer((request, response) => {
	if (request.url?.startsWith("/_test/stats")) response.end(JSON.stringify(host.budget.stats()));
	else serve(request, response);
});
server.listen(settings.port, "127.0.0.1", () => {
	console.log(`Ready on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
	void host.resume();
});
