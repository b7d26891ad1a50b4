// Shares a space between tabs. The one that holds its Web Lock drives it, and the others send it their requests.
import type { TimedSpace } from "../alarm.ts";
import { failure, Refusal, type Transport } from "../http.ts";
import { Peer } from "./peer.ts";

/** How long a request waits for some tab to drive its space. */
const DRIVER_MS = 5000;

/** What is said to every tab: a follower looks for the driver, or a driver has begun. */
type Call = { follower: string; line: string } | { driver: string };

/** Takes a lock that the browser frees when this tab is gone, and gives the name that others can wait on. */
export function announceTab(): Promise<string> {
	const name = `perdure-tab:${crypto.randomUUID()}`;
	return new Promise((resolve, reject) => {
		navigator.locks.request(name, () => new Promise(() => resolve(name))).catch(reject);
	});
}

/** Joins this tab to another by a channel of their own, until the other is gone. */
function connect(channel: BroadcastChannel, tab: string, serve?: Transport): { peer: Peer; gone: Promise<void> } {
	const peer = new Peer((message) => channel.postMessage(message), serve);
	channel.onmessage = ({ data }) => peer.receive(data);
	const gone = navigator.locks.request(tab, { mode: "shared" }, () => {
		peer.close(new Refusal(503, "the tab that ran the space has closed, and another is taking over; try again"));
		channel.close();
	});
	return { peer, gone };
}

export interface SharedSpaceOptions {
	name: string;
	/** From {@link announceTab}. */
	tab: string;
	/** Opens the space once this tab is its driver. */
	open(): { space: TimedSpace; serve: Transport };
	onRole(driving: boolean): void;
}

export class SharedSpace {
	readonly #options: SharedSpaceOptions;
	readonly #everyone: BroadcastChannel;
	#driven: { space: TimedSpace; serve: Transport } | undefined;
	/** Where requests go. It is pending between one driver and the next. */
	#route = Promise.withResolvers<Transport>();
	#driver: string | undefined;
	#dialled: BroadcastChannel | undefined;

	constructor(options: SharedSpaceOptions) {
		this.#options = options;
		this.#everyone = new BroadcastChannel(`perdure:${options.name}`);
		this.#everyone.onmessage = ({ data }) => this.#hear(data);
		this.#queue();
		this.#dial();
	}

	readonly serve: Transport = async (request, signal) => {
		const late = Promise.withResolvers<Transport>();
		const refuse = async () =>
			failure(new Refusal(503, "the tab that holds the space does not answer; try again, or close that tab"));
		const timer = setTimeout(late.resolve, DRIVER_MS, refuse);
		const route = await Promise.race([this.#route.promise, late.promise]);
		clearTimeout(timer);
		return route(request, signal);
	};

	/** Stops the work in good order. The lock passes on when the worker ends. */
	async close(): Promise<void> {
		await this.#driven?.space.close();
	}

	#queue(): void {
		const held = navigator.locks.request(`perdure:${this.#options.name}`, () => new Promise(() => this.#drive()));
		held.catch((error) => {
			if (!this.#driven) return this.#routeTo(this.#options.tab, async () => failure(error));
			// The lock was stolen. The epoch stops any commit that is still on its way.
			this.#driven.space.kill(new Refusal(503, "another tab has taken over the space; try again"));
			this.#driven = undefined;
			this.#lose(this.#options.tab);
			this.#queue();
		});
	}

	#drive(): void {
		this.#dialled?.close();
		this.#driven = this.#options.open();
		this.#routeTo(this.#options.tab, this.#driven.serve);
		this.#everyone.postMessage({ driver: this.#options.tab } satisfies Call);
		void this.#driven.space.wake();
	}

	#routeTo(driver: string, transport: Transport): void {
		this.#driver = driver;
		this.#route.resolve(transport);
		this.#route = Promise.withResolvers();
		this.#route.resolve(transport);
		this.#options.onRole(this.#driven !== undefined);
	}

	#lose(driver: string): void {
		if (this.#driver !== driver) return;
		this.#driver = undefined;
		this.#route = Promise.withResolvers();
		this.#dial();
	}

	/** If there is no driver to answer, the next one announces itself and is dialled again. */
	#dial(): void {
		this.#dialled?.close();
		const channel = new BroadcastChannel(`perdure-line:${crypto.randomUUID()}`);
		this.#dialled = channel;
		channel.onmessage = ({ data: driver }) => {
			this.#dialled = undefined;
			const { peer, gone } = connect(channel, driver);
			this.#routeTo(driver, peer.request);
			void gone.then(() => this.#lose(driver));
		};
		this.#everyone.postMessage({ follower: this.#options.tab, line: channel.name } satisfies Call);
	}

	#hear(call: Call): void {
		if ("driver" in call) {
			if (!this.#driven && call.driver !== this.#driver) this.#dial();
		} else if (this.#driven) {
			const channel = new BroadcastChannel(call.line);
			connect(channel, call.follower, this.#driven.serve);
			channel.postMessage(this.#options.tab);
		}
	}
}
