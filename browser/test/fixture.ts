// What the tests share: one Chromium, and the servers that browser_test.go has started.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import type { Page } from "playwright-core";
import { launch } from "../../internal/hosttest/node/launch.ts";
import { Client } from "../../wasm/js/src/client.ts";
import { listener, loadModule, NodeHost } from "../../wasm/js/src/node/index.ts";
import { startModel } from "./model.ts";

export const env = process.env as Record<"DIR" | "MODULE" | "SITE" | "UI" | "RUNNER" | "RUNNER_TOKEN" | "SCREENSHOTS", string>;
export const TOKEN = "the-master-token-of-this-test-0123456789";
export const WITH_RUNNER = { PERDURE_RUNNER_URL: env.RUNNER, PERDURE_RUNNER_TOKEN: env.RUNNER_TOKEN };
const PATIENCE_MS = 60_000;

const [{ context, child }, module] = await Promise.all([launch(join(env.DIR, "profile")), loadModule(env.MODULE)]);
process.once("exit", () => child.kill("SIGKILL"));
context.setDefaultTimeout(PATIENCE_MS);

let scenes = 0;

/** The pages and servers of one test. */
export class Scene {
	readonly space = "work";
	readonly #directory = join(env.DIR, `spaces-${++scenes}`);
	readonly client = new Client({ url: env.UI, token: TOKEN, space: this.space });
	readonly model: Awaited<ReturnType<typeof startModel>>;
	readonly pages: Page[] = [];
	/** Exceptions, and whatever the content security policy had to block. */
	readonly faults: string[] = [];
	/** Stops the server behind the UI. */
	stop = async () => {};

	constructor(model: Scene["model"]) {
		this.model = model;
	}

	/** Starts the stock agent on the Node host, behind the UI. */
	async serve(vars: Record<string, string> = {}): Promise<void> {
		const model = {
			PERDURE_MODEL: "openai-compatible/scripted",
			OPENAI_BASE_URL: this.model.url,
			PERDURE_CONTEXT_WINDOW: "1000000",
		};
		const host = new NodeHost({
			module,
			directory: this.#directory,
			vars: { ...model, PERDURE_TOKEN: TOKEN, PERDURE_LOG: "warn", ...vars },
		});
		const server = createServer(listener(host.serve));
		await once(server.listen(join(env.DIR, "api")), "listening");
		this.stop = async () => {
			this.stop = async () => {};
			server.close().closeAllConnections();
			await host.close();
		};
		await host.resume();
	}

	async open(url: string): Promise<Page> {
		const page = await context.newPage();
		this.pages.push(page);
		page.on("pageerror", (error) => this.faults.push(String(error.stack)));
		page.on("console", (message) => /Content Security Policy/.test(message.text()) && this.faults.push(message.text()));
		page.on("dialog", (dialog) => dialog.accept());
		await page.setViewportSize({ width: 1280, height: 880 });
		await page.goto(url);
		return page;
	}

	/** Opens the served UI, signed in, at the conversation "main". */
	ui(): Promise<Page> {
		return this.open(`${env.UI}/#token=${TOKEN}&space=${this.space}&conversation=main`);
	}

	site(): Promise<Page> {
		return this.open(`${env.SITE}/#space=${this.space}&conversation=main`);
	}
}

export function scenario(name: string, run: (scene: Scene, note: (text: string) => void) => Promise<void>): void {
	test(name, { timeout: 3 * PATIENCE_MS }, async (t) => {
		const scene = new Scene(await startModel());
		let passed = false;
		t.after(async () => {
			const shown = scene.pages.findLast((page) => !page.isClosed());
			if (!passed) t.diagnostic(`the page showed: ${(await shown?.locator("body").innerText())?.slice(-2000)}`);
			await Promise.all(scene.pages.map((page) => page.close()));
			await scene.stop();
			scene.model.close();
			const session = await context.newCDPSession(context.pages()[0] as Page);
			await session.send("Storage.clearDataForOrigin", { origin: env.SITE, storageTypes: "all" });
		});
		await run(scene, (text) => t.diagnostic(text));
		assert.deepEqual(scene.faults, []);
		passed = true;
	});
}

export async function say(page: Page, text: string): Promise<void> {
	await page.getByRole("textbox", { name: "Message" }).fill(text);
	await page.keyboard.press("Enter");
}

export const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).last().click();
export const sees = (page: Page, text: string | RegExp) => page.getByRole("main").getByText(text).last().waitFor();

/** Waits until the text is shown as stored, and not as provisional. */
export const answered = (page: Page, text: string) =>
	page.getByRole("article", { name: "Agent", exact: true }).getByText(text).waitFor();

/** Fills in the open dialog, by its labels, and submits it. */
export async function submit(page: Page, verb: string, fields: Record<string, string> = {}): Promise<void> {
	const dialog = page.getByRole("dialog");
	for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
	await dialog.getByRole("button", { name: verb, exact: true }).click();
}

/** A command that waits until {@link release} is called with the same name. */
export const holdUntil = (name: string) => `touch ${name}.held; until [ -e ${name}.go ]; do sleep 0.05; done`;

export async function release(name: string): Promise<void> {
	const root = join(env.DIR, "workspaces");
	for (; ; await setTimeout(50)) {
		const held = readdirSync(root).find((workspace) => readdirSync(join(root, workspace)).includes(`${name}.held`));
		if (held) return writeFileSync(join(root, held, `${name}.go`), "");
	}
}

export async function photograph(page: Page, name: string): Promise<void> {
	if (env.SCREENSHOTS) await page.screenshot({ path: join(env.SCREENSHOTS, `${name}.png`), animations: "disabled" });
}
