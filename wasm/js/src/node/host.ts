// Many spaces in one Node process, each a SQLite file in one folder.
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import querystring from "node:querystring";
import { type AlarmOptions, TimedSpace } from "../alarm.ts";
import { MemoryBudget, MIB } from "../budget.ts";
import type { Fields } from "../bytes.ts";
import { Gate } from "../gate.ts";
import { failure, fromRequest, type HostRequest, type HostResponse, Refusal, toResponse } from "../http.ts";
import type { HostOptions } from "../space.ts";
import { Database } from "./database.ts";
import { http, listener, nodeTransport } from "./http.ts";
import { workspacePort } from "./workspace.ts";

const EXTENSION = ".db";

/** The name of a space's file, as in the Go back end. No two spaces share one, even where case is folded. */
function fileOf(space: string): string {
	const percent = (text: string) => Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");
	return space.replace(/^\.|[^a-z0-9._-]/gu, percent) + EXTENSION;
}

function spacesIn(directory: string): string[] {
	return (existsSync(directory) ? readdirSync(directory) : []).flatMap((file) => {
		const space = querystring.unescape(file.slice(0, -EXTENSION.length));
		return space && fileOf(space) === file ? [space] : [];
	});
}

/** Compiles a module from a file. */
export async function loadModule(path: string | URL): Promise<WebAssembly.Module> {
	return WebAssembly.compile(await readFile(path));
}

export interface WorkspaceOptions {
	/** A folder in which the agent's file tools and commands act, with no sandbox. */
	workspace?: string | undefined;
}

export interface FileSpaceOptions extends HostOptions, AlarmOptions, WorkspaceOptions {
	/** The SQLite file. It is created at the first write. */
	path: string;
	name: string;
	onDrop?(): void;
}

/** One space in one file. Call its wake method to go on with unfinished work. */
export function openSpace(options: FileSpaceOptions): TimedSpace {
	const database = new Database(options.path);
	const root = options.workspace ? realpathSync(options.workspace) : "";
	return new TimedSpace({
		...options,
		vars: { ...options.vars, PERDURE_NODE_WORKSPACE: root },
		transport: options.transport ?? nodeTransport,
		host: "file",
		// By then every socket that is ready has been read.
		defer: setImmediate,
		ports: { ...options.ports, ...database.ports, ...(root ? { workspace: workspacePort } : {}) },
		onDrop: () => {
			database.close();
			options.onDrop?.();
		},
	});
}

export interface NodeHostOptions extends HostOptions, AlarmOptions, WorkspaceOptions {
	/** The folder that holds the spaces, as NAME.db. */
	directory: string;
}

export interface ListenOptions {
	/** The default is 127.0.0.1. */
	host?: string;
	/** The default, 0, picks a free one. */
	port?: number;
}

export class NodeHost {
	readonly budget: MemoryBudget;
	readonly #options: NodeHostOptions;
	readonly #gate: Gate;
	readonly #spaces = new Map<string, TimedSpace>();
	readonly #servers: Server[] = [];
	#closed = false;

	/** The settings are the process's environment unless vars is given, and the budget is 1 GiB. */
	constructor(options: NodeHostOptions) {
		this.budget = options.budget ?? new MemoryBudget(1024 * MIB);
		const vars = options.vars ?? ({ ...process.env } as Fields);
		const workspace = options.workspace && realpathSync(options.workspace); // a missing folder is an error now
		this.#options = { ...options, vars, workspace, transport: options.transport ?? nodeTransport };
		this.#gate = new Gate(this.#options);
	}

	/** Looks at each space in the folder, goes on with its unfinished work and sets its timer. */
	async resume(): Promise<void> {
		for (const name of spacesIn(this.#options.directory)) {
			if (!this.#closed) await this.#space(name).wake();
		}
	}

	/** Answers a request of the HTTP API. */
	async fetch(request: Request): Promise<Response> {
		return toResponse(await this.serve(fromRequest(request), request.signal));
	}

	/** As fetch. Give it to {@link listener} to serve the API from a server of your own. */
	readonly serve = async (request: HostRequest, signal?: AbortSignal): Promise<HostResponse> => {
		const verdict = await this.#gate.check(request);
		if (typeof verdict !== "string") return verdict;
		if (this.#closed) return failure(new Refusal(503, "the host is closing"));
		return this.#space(verdict).serve(request, signal);
	};

	/** Serves the API over plain HTTP, and gives its URL. */
	async listen({ host = "127.0.0.1", port = 0 }: ListenOptions = {}): Promise<string> {
		// An archive may take longer to upload than Node allows a request by default.
		const server = http.createServer({ requestTimeout: 0, headersTimeout: 60_000 }, listener(this.serve));
		await new Promise<void>((resolve, reject) => server.once("error", reject).listen(port, host, resolve));
		this.#servers.push(server);
		const bound = server.address() as AddressInfo;
		return `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
	}

	/** Stops serving and gives up every space. Unfinished work goes on when they are next resumed. */
	async close(): Promise<void> {
		this.#closed = true;
		for (const server of this.#servers) server.close();
		const closed = await Promise.allSettled([...this.#spaces.values()].map((space) => space.close()));
		for (const server of this.#servers.splice(0)) server.closeAllConnections();
		for (const result of closed) if (result.status === "rejected") throw result.reason;
	}

	#space(name: string): TimedSpace {
		const open = this.#spaces.get(name);
		if (open) return open;
		const space = openSpace({
			...this.#options,
			budget: this.budget,
			name,
			path: join(this.#options.directory, fileOf(name)),
			onDrop: () => {
				// Later, because a request that is being suspended is not counted yet.
				setImmediate(() => space.vacant && this.#spaces.get(name) === space && this.#spaces.delete(name));
			},
		});
		this.#spaces.set(name, space);
		return space;
	}
}
