// The browser host in Chromium. One server gives the page its files, and relays every other request to it.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { type Message, Peer } from "../../../wasm/js/src/browser/peer.ts";
import { listener } from "../../../wasm/js/src/node/http.ts";
import type { Relay } from "../page/relay.ts";
import { launch } from "./launch.ts";
import { settings } from "./settings.ts";

declare const relay: Relay;

function script(path: string): [string, Uint8Array] {
	const { outputFiles } = buildSync({
		entryPoints: [join(import.meta.dirname, path)],
		bundle: true,
		format: "esm",
		write: false,
	});
	return ["text/javascript", outputFiles[0]?.contents as Uint8Array];
}

const launched = launch(join(settings.dir, "profile"));
const files = new Map<string, [string, Uint8Array | string]>([
	["/_page/", ["text/html", '<!doctype html><link rel="icon" href="data:,"><script type="module" src="relay.js"></script>']],
	["/_page/relay.js", script("../page/relay.ts")],
	["/_page/browser-worker.js", script("../../../wasm/js/src/browser/worker.ts")],
	["/_page/agent.wasm", ["application/wasm", readFileSync(settings.module)]],
]);

const { context } = await launched;
const page = context.pages()[0] ?? (await context.newPage());
// Cloning turns a Buffer into a plain array of bytes, which Playwright can carry.
const peer = new Peer((message) => void page.evaluate((message) => relay.receive(message), structuredClone(message)));
const serve = listener(peer.request);
const started = Promise.withResolvers<void>();
const server = createServer(async (request, response) => {
	const file = files.get(request.url as string);
	if (file) return void response.setHeader("content-type", file[0]).end(file[1]);
	await started.promise;
	if (request.url?.startsWith("/_test/stats")) response.end(JSON.stringify(await page.evaluate(() => relay.stats())));
	else serve(request, response);
});
await once(server.listen(settings.port, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

page.on("console", (message) => console.log(message.text()));
page.on("pageerror", console.error);
await page.exposeFunction("toRelay", (message: Message) => peer.receive(message));
await page.goto(`${url}/_page/`, { timeout: 0 });
const { heartbeatMs, instanceMiB } = settings.options;
const options = { vars: settings.vars, heartbeatMs, maxMemoryBytes: instanceMiB && instanceMiB * 2 ** 20 };
await page.evaluate((options) => relay.start(options), options);
started.resolve();
console.log(`Ready on ${url}`);
