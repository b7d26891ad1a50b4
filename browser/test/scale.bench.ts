// Times the UI at a usual size and at ten times that. It prints lines in the form of Go's benchmarks.
import { setTimeout } from "node:timers/promises";
import type { Page } from "playwright-core";
import { answered, type Scene, say, scenario, sees } from "./fixture.ts";

/** Prepares a job of some size, and returns the part that is timed. The page is at an empty conversation. */
type Job = (scene: Scene, page: Page, size: number) => Promise<() => Promise<void>>;

const PARAGRAPH = "## A step\n\nIt **reads** `config.go`, then [links](https://example.com) to:\n\n- one thing\n- another\n\n";
const markdown = (bytes: number) => PARAGRAPH.repeat(bytes / PARAGRAPH.length);

async function playTurns({ model }: Scene, turns: number): Promise<void> {
	for (let i = 0; i < turns; i++) (await model.next()).say(PARAGRAPH).call("write", { path: `${i}.md`, content: markdown(1000) });
	(await model.next()).say("All written.").end();
}

/** Starts to count the processor time of the page's main thread, and returns what reads it, in milliseconds. */
async function meter(page: Page): Promise<() => Promise<number>> {
	const session = await page.context().newCDPSession(page);
	await session.send("Performance.enable");
	return async () => {
		const { metrics } = await session.send("Performance.getMetrics");
		return 1000 * (metrics.find(({ name }) => name === "ThreadTime")?.value ?? Number.NaN);
	};
}

function measure(name: string, usual: number, job: Job): void {
	let usualBusy = 0;
	for (const size of [usual, 10 * usual]) {
		scenario(`${name} ${size}`, async (scene) => {
			await scene.serve();
			const page = await scene.ui();
			await sees(page, "What shall we work on?");
			const timed = await job(scene, page, size);
			const [busyMs, began] = [await meter(page), performance.now()];
			await timed();
			const [wall, busy] = [performance.now() - began, await busyMs()];
			if (size === usual) usualBusy = busy;
			else {
				const figures = `${busy.toFixed()} page-cpu-ms ${(busy / usualBusy).toFixed(1)} growth ${size} size`;
				console.log(`BenchmarkUI/${name} 1 ${Math.round(wall * 1e6)} ns/op ${figures}`);
			}
		});
	}
}

measure("open-after-turns", 90, async (scene, page, turns) => {
	await Promise.all([scene.client.conversation("main").ask("Write."), playTurns(scene, turns)]);
	return async () => {
		await page.reload();
		await answered(page, "All written.");
	};
});

measure("open-beside-conversations", 200, async (scene, page, conversations) => {
	for (let i = 0; i < conversations; i++) {
		const asked = scene.client.conversation(`c${i}`).ask(`Topic ${i}.`);
		(await scene.model.next()).say("Yes.").end();
		await asked;
	}
	return async () => {
		await page.reload();
		await page.getByRole("link", { name: `Topic ${conversations - 1}.` }).waitFor();
	};
});

measure("watch-turns", 50, async (scene, page, turns) => {
	return async () => {
		await Promise.all([say(page, "Write."), playTurns(scene, turns)]);
		await answered(page, "All written.");
	};
});

// The pauses are the model's pace: 10 kB a second.
measure("stream-markdown-kB", 8, async (scene, page, kB) => {
	return async () => {
		await say(page, "Explain.");
		const turn = await scene.model.next();
		for (let sent = 0; sent < 1000 * kB; sent += PARAGRAPH.length) {
			turn.say(PARAGRAPH);
			await setTimeout(10);
		}
		turn.say("That is all.").end();
		await page.locator("article:not(.provisional) .markdown > p:last-child").waitFor(); // a search for text would read all of it
	};
});

measure("send-kB", 50, async (scene, page, kB) => {
	await page.getByRole("textbox", { name: "Message" }).evaluate(
		(box: HTMLTextAreaElement, text) => {
			box.value = text;
			box.dispatchEvent(new Event("input", { bubbles: true }));
		},
		markdown(1000 * kB),
	);
	return async () => {
		await page.getByRole("textbox", { name: "Message" }).press("Enter");
		(await scene.model.next()).say("Read it.").end();
		await answered(page, "Read it.");
	};
});
