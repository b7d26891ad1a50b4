// The static site, with the stock agent's module in the page.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import type { Page } from "playwright-core";
import { answered, env, holdUntil, photograph, press, release, type Scene, say, scenario, sees, submit } from "./fixture.ts";

const KEY = "the-visitor's-own-key";

/** Opens the site, and gives it the test's model server and the runner through its settings. */
async function configured(scene: Scene): Promise<Page> {
	const page = await scene.site();
	await sees(page, "What shall we work on?");
	await press(page, "Use your own model");
	const reloaded = page.waitForEvent("load");
	await submit(page, "Save", {
		Model: "openai-compatible/scripted",
		Endpoint: scene.model.url,
		"API key": KEY,
		"Context window": "100000",
		Runner: env.RUNNER,
		"Runner's token": env.RUNNER_TOKEN,
	});
	await reloaded;
	return page;
}

scenario("the site works at once with the scripted model, and says that it is one", async (scene) => {
	const page = await scene.site();
	await sees(page, "Scripted model, not a real one.");
	await sees(page, "What shall we work on?");
	assert.deepEqual(await page.evaluate(() => indexedDB.databases()), [], "looking creates no database");
	await photograph(page, "site");
	await press(page, "Show the file tools");
	await answered(page, "the tool calls were real");
	assert.match(await page.locator(".diff ins").last().innerText(), /^\+Greetings from a script/);
	await page.reload();
	await answered(page, "the tool calls were real");
});

scenario("a reload in the middle of a run sees it finish", async (scene) => {
	const page = await configured(scene);
	await say(page, "Count the runs.");
	const first = await scene.model.next();
	assert.equal(first.authorization, `Bearer ${KEY}`);
	first.call("bash", { command: "echo ran >> log; wc -l < log" });
	(await scene.model.next()).say("Half an ans");
	await sees(page, "Half an ans");

	await page.reload();
	const again = await scene.model.next();
	assert.equal(again.last.trim(), "1");
	again.say("A whole answer.").end();
	await answered(page, "A whole answer.");
	assert.equal(await page.locator(".call").count(), 1);
	assert.doesNotMatch(await page.evaluate(() => JSON.stringify(localStorage)), /own-key|runner-token/);
});

// Two tabs have one space open, and the tab that does the work is closed while a command runs.
scenario("when the driving tab closes, another takes over and repeats no step", async (scene) => {
	const first = await configured(scene);
	await sees(first, "What shall we work on?");
	const second = await scene.open(`${env.SITE}/#space=${scene.space}&conversation=main`);
	// A new tab is sent the keys, and loads again with them.
	await second.waitForFunction(
		() => (performance.getEntriesByType("navigation")[0] as PerformanceNavigationTiming)?.type === "reload",
	);
	await sees(second, "Another tab runs the agent");

	await say(second, "Run it once.");
	(await scene.model.next()).call("bash", {
		command: `echo ran >> log; echo STARTED-$$; ${holdUntil("tabs")}; echo "runs: $(wc -l < log)"`,
	});
	for (const page of [first, second]) await sees(page, /STARTED-\d+/);
	await sees(first, "The agent runs in this tab.");

	await first.close();
	await sees(second, "The agent runs in this tab.");
	await release("tabs");
	const turn = await scene.model.next();
	assert.equal(turn.authorization, `Bearer ${KEY}`);
	assert.match(turn.last, /^STARTED-\d+\nruns: 1\n?$/);
	turn.say("It ran once.").end();
	await answered(second, "It ran once.");
	assert.equal(scene.model.requests(), 2);
});

scenario("a tab whose lock is stolen stops, and goes on when it has the lock again", async (scene) => {
	const page = await configured(scene);
	await say(page, "Hello.");
	const stale = (await scene.model.next()).say("From the old owner");
	await sees(page, "From the old owner");
	await page.evaluate((name) => {
		void navigator.locks.request(name, { steal: true }, () => new Promise((free) => Object.assign(globalThis, { free })));
	}, `perdure:${scene.space}`);
	await sees(page, "Reconnecting…");
	stale.say(", who has lost the space.").end();
	await page.evaluate("free()");
	(await scene.model.next()).say("From the new owner.").end();
	await answered(page, "From the new owner.");
	assert.equal(await page.getByText("who has lost the space").count(), 0);
});

// The epoch is the same in the second case, as it can be after the site's data is cleared.
for (const row of ["epoch", "owner"])
	scenario(`another connection that claims with a new ${row} fences the owner`, async (scene) => {
		const page = await configured(scene);
		await say(page, "Hello.");
		const stale = (await scene.model.next()).say("From the old owner");
		await sees(page, "From the old owner");
		await page.evaluate(
			async ({ name, row }) => {
				const version = (await indexedDB.databases()).find((database) => database.name === name)?.version ?? 0;
				const request = indexedDB.open(name, version + 1);
				request.onupgradeneeded = () => {
					const rows = request.transaction?.objectStore("rows");
					rows?.put(new TextEncoder().encode("99").buffer, `\x01${row}`);
				};
				await new Promise((resolve) => request.addEventListener("success", resolve));
				request.result.close();
			},
			{ name: `perdure:${scene.space}`, row },
		);
		stale.say(", who has lost the space.").end();
		(await scene.model.next()).say("From the new owner.").end();
		await answered(page, "From the new owner.");
		assert.equal(await page.getByText("who has lost the space").count(), 0);
	});

scenario("a connection that will not close is named, and the space goes on once it has", async (scene) => {
	const page = await scene.site();
	await say(page, 'script [{"text":"First."}]');
	await answered(page, "First.");
	const holder = await page.context().newPage();
	await holder.goto(`${env.SITE}/icon.svg`);
	await holder.evaluate(
		(name) =>
			new Promise((resolve) =>
				Object.assign(globalThis, { held: indexedDB.open(name) }).held.addEventListener("success", resolve),
			),
		`perdure:${scene.space}`,
	);
	await page.reload();
	await answered(page, "First.");
	await say(page, 'script [{"text":"Second."}]');
	await page.locator(".dock").getByText("is held open by another tab or script").waitFor();
	await holder.close();
	await press(page, "Send");
	await answered(page, "Second.");
});

scenario("a full quota is a clear error, and loses nothing that was stored", async (scene) => {
	const page = await scene.site();
	const session = await page.context().newCDPSession(page);
	const origin = env.SITE;
	await session.send("Storage.overrideQuotaForOrigin", { origin, quotaSize: 200_000 });
	await say(page, 'script [{"text":"Stored in time."}]');
	await answered(page, "Stored in time.");

	// Random text does not compress.
	const long = `script [{"text":"Stored at last."}]${" ".repeat(10)}${randomBytes(250_000).toString("base64").replace(/.{70}/g, "$& ")}`;
	await say(page, long);
	await page
		.locator(".dock")
		.getByText(/storage is full.*quota/)
		.waitFor();
	assert.ok((await page.getByRole("textbox", { name: "Message" }).inputValue()) === long, "the draft stays");
	await page.reload();
	await answered(page, "Stored in time.");
	assert.equal(await page.getByRole("article", { name: "You" }).count(), 1);

	await session.send("Storage.overrideQuotaForOrigin", { origin });
	await press(page, "Send");
	await answered(page, "Stored at last.");
	assert.equal(await page.getByRole("article", { name: "You" }).count(), 2);
});

scenario("a run that fills the quota says so, and finishes once there is room", async (scene) => {
	const page = await scene.site();
	const session = await page.context().newCDPSession(page);
	const origin = env.SITE;
	await session.send("Storage.overrideQuotaForOrigin", { origin, quotaSize: 150_000 });
	const writes = [1, 2, 3, 4].map((n) => ({
		tool: "write",
		args: { path: `${n}.txt`, content: randomBytes(12_000).toString("base64") },
	}));
	await say(page, `script ${JSON.stringify([...writes, { text: "All written." }])}`);
	await sees(page, /storage is full.*quota/);
	await session.send("Storage.overrideQuotaForOrigin", { origin });
	await answered(page, "All written.");
	await sees(page, "The agent runs in this tab.");
	assert.equal(await page.locator(".call").count(), 4);
	assert.equal(await page.locator(".call .failed").count(), 0);
});

scenario("an archive from a server goes on in the page, with its question still open", async (scene) => {
	await scene.serve({ PERDURE_MODEL: "scripted/demo" });
	const served = await scene.ui();
	await say(
		served,
		'script [{"tool":"ask_user","args":{"question":"Tea or coffee?","choices":["Tea","Coffee"]}},{"text":"Poured."}]',
	);
	await sees(served, "The agent has a question");
	await served.getByRole("link", { name: /^Space/ }).click();
	const downloaded = served.waitForEvent("download");
	await press(served, "Export");
	const archive = await (await downloaded).path();
	await photograph(served, "space");

	const page = await scene.site();
	await page.getByRole("link", { name: /^Space/ }).click();
	await press(page, "Import");
	await page.getByLabel("Archive", { exact: true }).setInputFiles(archive);
	await submit(page, "Import", { "Into the empty space": "copy" });
	await press(page, "Resume");
	await page.getByRole("link", { name: /^script/ }).click();
	await press(page, "Tea");
	await answered(page, "Poured.");
});
