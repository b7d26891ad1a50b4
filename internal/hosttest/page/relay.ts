// The page of the Chromium host: it passes the test's requests to a BrowserHost.
import { BrowserHost, type BrowserHostOptions } from "../../../wasm/js/src/browser/index.ts";
import { type Message, Peer } from "../../../wasm/js/src/browser/peer.ts";

declare function toRelay(message: Message): Promise<void>;

let host: BrowserHost;
const peer = new Peer(
	(message) => void toRelay(message),
	(request, signal) => host.serve(request, signal),
);

const relay = {
	start(options: Omit<BrowserHostOptions, "module">): Promise<void> {
		host = new BrowserHost({ ...options, module: "agent.wasm" });
		return host.ready;
	},
	receive: (message: Message) => peer.receive(message),
	stats: () => host.stats(),
};

export type Relay = typeof relay;
Object.assign(globalThis, { relay });
