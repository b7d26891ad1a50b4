// Production's limits on outgoing requests, which a local workerd does not enforce.

const WAITING_FOR_HEADERS = 6;

/** The network of one object. */
export class Network {
	readonly #subrequests: number;
	readonly #queue: (() => void)[] = [];
	#sent = 0;
	#waiting = 0;

	constructor(subrequests = 10_000) {
		this.#subrequests = subrequests;
	}

	/** Call at each request and alarm. */
	newInvocation(): void {
		this.#sent = 0;
	}

	readonly fetch = async (...request: Parameters<typeof fetch>): Promise<Response> => {
		if (++this.#sent > this.#subrequests) {
			console.error("over the limit of subrequests");
			throw new Error("Too many subrequests.");
		}
		if (++this.#waiting > WAITING_FOR_HEADERS) await new Promise<void>((resolve) => this.#queue.push(resolve));
		try {
			return await fetch(...request);
		} finally {
			this.#waiting--;
			this.#queue.shift()?.();
		}
	};
}
