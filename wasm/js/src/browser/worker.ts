// The Web Worker that runs a page's module, with each space in an IndexedDB database.
import { checkModule } from "../abi.ts";
import { TimedSpace } from "../alarm.ts";
import { MemoryBudget, MIB } from "../budget.ts";
import { type Bytes, join } from "../bytes.ts";
import { Gate } from "../gate.ts";
import { describe, fetchTransport, type HostRequest, sourceOf, type Transport } from "../http.ts";
import { Database, storedSpaces } from "./database.ts";
import { Peer } from "./peer.ts";
import { QUOTA_CHANNEL, type QuotaNotice, type ToPage, type ToWorker, type WorkerSettings } from "./protocol.ts";
import { announceTab, SharedSpace } from "./tabs.ts";

const post = (message: ToPage) => postMessage(message);
const budget = new MemoryBudget(512 * MIB);
const spaces = new Map<string, SharedSpace>();
const quota = new BroadcastChannel(QUOTA_CHANNEL);
const send = fetchTransport();

/** Browsers stream a request's body only over HTTP/2, if at all, so it is gathered first. */
const transport: Transport = async (request, signal) => {
	const chunks: Bytes[] = [];
	const source = request.body && sourceOf(request.body);
	for (let chunk = await source?.read(); chunk; chunk = await source?.read()) chunks.push(chunk);
	return send({ ...request, body: source && join(chunks) }, signal).catch((error) => {
		if (!(error instanceof TypeError)) throw error;
		// A page is never told which of the two it was.
		throw new Error(`${new URL(request.url).origin} cannot be reached, or does not admit pages from ${location.origin}`);
	});
};

async function start({ module: source, resume, ...settings }: WorkerSettings): Promise<Transport> {
	if (!navigator.locks) throw new Error("the page must be served over HTTPS or from localhost");
	const [module, tab] = await Promise.all([
		typeof source === "string" ? WebAssembly.compileStreaming(fetch(source)) : source,
		announceTab(),
	]);
	checkModule(module);
	// Only this origin's own scripts can reach the worker, so without a token of the page's it signs their requests itself.
	const token = settings.vars.PERDURE_TOKEN || crypto.randomUUID();
	const sign = (request: HostRequest): HostRequest =>
		settings.vars.PERDURE_TOKEN ? request : { ...request, headers: { ...request.headers, authorization: `Bearer ${token}` } };
	const options = { ...settings, module, transport, vars: { ...settings.vars, PERDURE_TOKEN: token } };
	const gate = new Gate(options);

	const share = (name: string): SharedSpace => {
		const open = () => {
			const database = new Database(name, (full) => quota.postMessage({ space: name, full } satisfies QuotaNotice));
			const ports = { indexeddb: database.port };
			const space = new TimedSpace({ ...options, host: "browser", name, budget, ports, onDrop: () => database.close() });
			return { space, serve: (request: HostRequest, signal?: AbortSignal) => space.serve(sign(request), signal) };
		};
		const onRole = (driving: boolean) => post({ kind: "role", space: name, driving });
		const shared = spaces.get(name) ?? new SharedSpace({ name, tab, open, onRole });
		spaces.set(name, shared);
		return shared;
	};
	if (resume) (await storedSpaces()).forEach(share);
	return async (request, signal) => {
		const verdict = await gate.check(sign(request));
		return typeof verdict === "string" ? share(verdict).serve(request, signal) : verdict;
	};
}

let started: Promise<Transport>;
const page = new Peer(post, async (request, signal) => (await started)(request, signal));

addEventListener("message", async (event) => {
	const message: ToWorker = (event as MessageEvent).data;
	switch (message.kind) {
		case "start":
			started = start(message.settings);
			return started.then(
				() => post({ kind: "ready" }),
				(error) => post({ kind: "failed", error: describe(error) }),
			);
		case "stats":
			return post({ kind: "stats", stats: budget.stats() });
		case "close":
			await Promise.allSettled([...spaces.values()].map((space) => space.close()));
			return post({ kind: "closed" });
		default:
			page.receive(message);
	}
});
