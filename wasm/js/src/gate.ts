// Stands before the spaces, so that a request that would be refused opens and creates nothing.
import { INSTANCE_BYTES, MemoryBudget } from "./budget.ts";
import { encode } from "./bytes.ts";
import { type HostRequest, type HostResponse, sourceOf } from "./http.ts";
import { type HostOptions, Space } from "./space.ts";

const SPACE_PATH = /^\/v1\/spaces\/([^/]+)/;

/** The space that a URL names, if any. */
export function spaceOf(url: string): string | undefined {
	const segment = SPACE_PATH.exec(new URL(url).pathname)?.[1];
	try {
		return segment && decodeURIComponent(segment);
	} catch {
		return undefined;
	}
}

/** Takes the same time wherever the two differ. */
function sameSecret(given: string, secret: string): boolean {
	const [a, b] = [encode(given), encode(secret)];
	return b.reduce((difference, byte, i) => difference | (byte ^ (a[i] ?? 0)), a.length ^ b.length) === 0;
}

/** Asks the module's authorizer, in an instance that has no storage. */
export class Gate {
	readonly #options: HostOptions;
	// Each request has an instance to itself, since in a Worker I/O belongs to the request that began it.
	#spare: Space | undefined;

	/**
	 * Anyone can make the gate start instances, so it runs at most atOnce and further requests wait.
	 * They are outside the spaces' budget, so that a full host can still refuse.
	 */
	constructor(options: HostOptions, atOnce = 32) {
		// A Worker lets a request whose client has gone run for 30 s, which must be enough to leave the line.
		this.#options = { ...options, budget: new MemoryBudget(atOnce * INSTANCE_BYTES, { waitMs: 20_000, abandonedMs: 30_000 }) };
	}

	/** The space to which the request may go on, or else its answer. The body is not read. */
	async check({ method, url, headers }: HostRequest): Promise<string | HostResponse> {
		const name = spaceOf(url);
		const token = this.#options.vars?.PERDURE_TOKEN;
		// The master token saves an instance here. The space's own still checks the request in full.
		if (name && token && sameSecret(headers.authorization ?? "", `Bearer ${token}`)) return name;

		const gate = this.#spare ?? new Space({ ...this.#options, host: "gate", name: "" });
		this.#spare = undefined;
		const response = await gate.serve({ method, url, headers });
		void gate.settled().then(() => {
			this.#spare?.kill(new Error("the gate is no longer needed"));
			this.#spare = gate;
		});
		const defaultSpace = response.headers["perdure-admitted"];
		if (!defaultSpace) return response;
		sourceOf(response.body).cancel();
		return name ?? defaultSpace;
	}
}
