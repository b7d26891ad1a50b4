// The host for a page: the module runs in a Web Worker, and its spaces are kept in IndexedDB.
import type { BudgetStats } from "../budget.ts";
import type { Fields } from "../bytes.ts";
import { fromRequest, Refusal, type Transport, toResponse } from "../http.ts";
import { Peer } from "./peer.ts";
import { QUOTA_CHANNEL, type QuotaNotice, type ToPage, type ToWorker } from "./protocol.ts";

export type { BudgetStats, Fields };

export interface BrowserHostOptions {
	/** The agent's module, or its URL, which must be served as application/wasm. */
	module: string | URL | WebAssembly.Module;
	/** The agent's settings, such as PERDURE_MODEL. Requests need a token only if PERDURE_TOKEN is among them. */
	vars?: Fields | undefined;
	/** The URL of perdure/browser-worker. The default is browser-worker.js beside this script. */
	worker?: string | URL | undefined;
	/** False leaves a stored space alone until its first request. By default its unfinished work goes on at once. */
	resume?: boolean | undefined;
	/** Called when this tab begins to drive a space, or to follow the tab that does. */
	onRole?(space: string, driving: boolean): void;
	/** Called when the quota refuses a write of a space, in any tab, and when its writes land. */
	onFull?(space: string, full: boolean): void;
	/** An instance that grows past this is stopped. */
	maxMemoryBytes?: number | undefined;
	/** How soon work is tried again after the module has crashed. */
	heartbeatMs?: number | undefined;
}

/** How long close waits for the work to stop in good order. */
const CLOSE_MS = 5000;

export class BrowserHost {
	/** Resolves once the module has loaded, and rejects with the reason if it cannot. Requests need not wait for it. */
	readonly ready: Promise<void>;
	/** As fetch, without the web's Request and Response. It never throws. */
	readonly serve: Transport;
	readonly #worker: Worker;
	readonly #peer = new Peer((message) => this.#post(message));
	readonly #quota = new BroadcastChannel(QUOTA_CHANNEL);
	readonly #closed = Promise.withResolvers<void>();
	readonly #onStats: ((stats: BudgetStats) => void)[] = [];

	constructor({ module, vars = {}, worker, resume = true, onRole, onFull, ...limits }: BrowserHostOptions) {
		const ready = Promise.withResolvers<void>();
		this.ready = ready.promise;
		this.ready.catch((error) => this.#peer.close(error));
		this.serve = this.#peer.request;
		this.#worker = worker
			? new Worker(worker, { type: "module" })
			: new Worker(new URL("./browser-worker.js", import.meta.url), { type: "module" });
		this.#worker.onerror = (event) =>
			ready.reject(new Error(`the worker could not start: ${event.message ?? "its script did not load"}`));
		this.#worker.onmessage = ({ data: message }: MessageEvent<ToPage>) => {
			if (message.kind === "ready") ready.resolve();
			else if (message.kind === "failed") ready.reject(new Error(`the agent could not start: ${message.error}`));
			else if (message.kind === "closed") this.#closed.resolve();
			else if (message.kind === "role") onRole?.(message.space, message.driving);
			else if (message.kind === "stats") this.#onStats.shift()?.(message.stats);
			else this.#peer.receive(message);
		};
		this.#quota.onmessage = ({ data }: MessageEvent<QuotaNotice>) => onFull?.(data.space, data.full);
		const source = module instanceof WebAssembly.Module ? module : new URL(module, location.href).href;
		this.#post({ kind: "start", settings: { ...limits, module: source, vars, resume } });
	}

	/** Answers a request of the HTTP API, such as "/v1/spaces/default/conversations". Only the path and query matter. */
	readonly fetch = async (input: string | URL | Request, init?: RequestInit): Promise<Response> => {
		const request = new Request(input, init);
		const { pathname, search } = new URL(request.url);
		const sent = { ...fromRequest(request), url: `http://localhost${pathname}${search}` };
		// Not every browser gives a request's body as a stream.
		if (!("body" in Request.prototype)) sent.body = new Uint8Array(await request.arrayBuffer());
		const response = await this.serve(sent, request.signal);
		request.signal.throwIfAborted();
		return toResponse(response);
	};

	/** The memory of the instances that this tab runs. */
	stats(): Promise<BudgetStats> {
		this.#post({ kind: "stats" });
		return new Promise((resolve) => this.#onStats.push(resolve));
	}

	/** Stops the work and ends the worker, so that another tab or a later host goes on with it. */
	async close(): Promise<void> {
		this.#post({ kind: "close" });
		const timer = setTimeout(this.#closed.resolve, CLOSE_MS);
		await this.#closed.promise;
		clearTimeout(timer);
		this.#worker.terminate();
		this.#quota.close();
		this.#peer.close(new Refusal(503, "the host is closed"));
	}

	#post(message: ToWorker): void {
		this.#worker.postMessage(message);
	}
}
