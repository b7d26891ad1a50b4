// The UI as a server hosts it, on the stock agent's module.
import assert from "node:assert/strict";
import {
	answered,
	env,
	holdUntil,
	photograph,
	press,
	release,
	say,
	scenario,
	sees,
	submit,
	TOKEN,
	WITH_RUNNER,
} from "./fixture.ts";

const asking = (...tools: string[]) => ({
	PERDURE_SETTINGS: JSON.stringify({ approvals: tools.map((tool) => ({ tool, action: "ask" })) }),
});

scenario("signing in needs the token, which leaves the address", async (scene) => {
	await scene.serve();
	const page = await scene.open(env.UI);
	await page.getByLabel("Token").fill("not-the-token");
	await page.keyboard.press("Enter");
	await page.getByText("The server does not accept that token").waitFor();
	await photograph(page, "sign-in");
	await page.getByLabel("Token").fill(TOKEN);
	await page.keyboard.press("Enter");
	await sees(page, "What shall we work on?");

	const linked = await scene.ui();
	await sees(linked, "What shall we work on?");
	assert.equal(linked.url(), `${env.UI}/#space=${scene.space}&conversation=main`);
	await linked.reload();
	await linked.getByRole("link", { name: /^Space/ }).click();
	await press(linked, "Sign out");
	await linked.getByLabel("Token").waitFor();
	assert.equal(await linked.evaluate(() => JSON.stringify([sessionStorage, localStorage])), "[{},{}]");
});

scenario("a run shows its reasoning, output, diffs, approvals and usage", async (scene) => {
	await scene.serve({
		...WITH_RUNNER,
		PERDURE_SETTINGS: JSON.stringify({
			approvals: [{ tool: "bash", args: { command: "git *" }, action: "ask" }],
			budget: { turns: 20 },
		}),
	});
	const setup = [
		[
			"Write a script that sums its arguments",
			"sum.sh",
			'#!/bin/sh\ntotal=1\nfor n in "$@"; do total=$((total + n)); done\necho $total\n',
		],
		[
			"Add a test for sum.sh",
			"test.sh",
			'got=$(sh sum.sh 2 3)\n[ $got = 5 ] || { echo "FAIL sum 2 3: got $got, want 5"; exit 1; }\necho "ok   sum 2 3"\n',
		],
	] as const;
	for (const [text, path, content] of setup) {
		const done = scene.client.conversation(path).ask(text);
		(await scene.model.next()).call("write", { path, content });
		(await scene.model.next()).say("Done.").end();
		await done;
	}

	const page = await scene.ui();
	await say(page, "The test of sum.sh fails. Fix it and commit.");
	const first = (await scene.model.next()).think("The failure will say what is wrong.");
	await sees(page, "The failure will say what is wrong.");
	first.call("bash", { command: "sh test.sh" });
	const second = (await scene.model.next()).say("The sum is **one too high**, because ");
	await page.locator(".provisional strong").getByText("one too high").waitFor();
	await sees(page, "exit 1");
	second.say("`total` starts at 1.").call("edit", { path: "sum.sh", old_text: "total=1", new_text: "total=0" });
	(await scene.model.next()).call("bash", { command: "sh test.sh" });
	(await scene.model.next()).call("bash", { command: 'git commit -am "Start the sum at zero"' });
	await sees(page, "The agent asks to run bash");
	assert.deepEqual(await page.locator(".call .diff :is(del, ins)").allInnerTexts(), ["-total=1", "+total=0"]);
	const usage = page.getByRole("region", { name: "This run" });
	await usage.getByText("4 of 20").waitFor();
	assert.match(await usage.innerText(), /Cost\s+unknown/);
	await page.getByRole("region", { name: "Tasks" }).getByText("waiting", { exact: true }).waitFor();

	await photograph(page, "light");
	await press(page, "Light or dark");
	assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(21, 24, 26)");
	await photograph(page, "dark");
	await press(page, "Light or dark");
	await page.setViewportSize({ width: 375, height: 720 });
	await page.reload();
	await sees(page, "The agent asks to run bash");
	await photograph(page, "phone");
	assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);

	await page.getByLabel("Why not?").fill("I will commit it myself");
	await page.keyboard.press("Enter");
	const denied = await scene.model.next();
	assert.match(denied.last, /I will commit it myself/);
	denied.call("bash", { command: `printf '\\033[32mgreen %s\\033[0m\\n' $((6 * 7)); ${holdUntil("live")}` });
	assert.equal(await page.locator(".call .tail").innerText(), "green 42\n");
	await release("live");
	(await scene.model.next()).say("Fixed.").end();
	await answered(page, "Fixed.");
	await press(page, "Menu");
	await photograph(page, "phone-menu");
	await page.getByRole("link", { name: /Add a test/ }).click();
	await answered(page, "Done.");
});

scenario("a subagent is in the task tree, and its call runs once it is approved", async (scene) => {
	await scene.serve(asking("write"));
	const page = await scene.ui();
	await say(page, "Delegate.");
	(await scene.model.next()).call("subagent", { task: "Write the notes" });
	(await scene.model.next()).call("write", { path: "notes.txt", content: "safe\u202etxt.exe\n" });
	const card = page.getByRole("form", { name: "A subagent asks to run write" });
	assert.equal(await card.locator("ins").innerText(), "+safe\\u{202e}txt.exe");
	const subagent = page.getByRole("region", { name: "Tasks" }).getByRole("link", { name: "Write the notes" });
	await subagent.waitFor();
	await photograph(page, "subagent");
	assert.equal(scene.model.requests(), 2);
	await press(page, "Approve");
	(await scene.model.next()).say("Written.").end();
	(await scene.model.next()).say("The subagent wrote them.").end();
	await answered(page, "The subagent wrote them.");
	await subagent.click();
	await answered(page, "Written.");
});

scenario("a run can be steered, stopped and continued, then forked and deleted", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	await say(page, "Begin.");
	const first = await scene.model.next();
	await page.getByRole("button", { name: "Stop" }).waitFor();
	await say(page, "Turn left.");
	await sees(page, "1 message waits");
	await page.getByRole("textbox", { name: "Message" }).fill("Never mind this.");
	await press(page, "Queue");
	await sees(page, "2 messages wait");
	await press(page, "Withdraw the last");
	await sees(page, "1 message waits");
	first.call("ls", {});
	assert.equal((await scene.model.next()).last, "Turn left.");
	await press(page, "Stop");
	await sees(page, "cancelled");
	await press(page, "Continue");
	(await scene.model.next()).say("First answer.").end();
	await answered(page, "First answer.");
	await say(page, "More.");
	(await scene.model.next()).say("Second answer.").end();
	await answered(page, "Second answer.");
	assert.equal(await page.getByText("Never mind this.").count(), 0);

	await page.getByRole("button", { name: "Fork from here" }).first().click();
	await submit(page, "Fork", { Name: "branch" });
	await sees(page, "This fork goes its own way");
	await answered(page, "First answer.");
	assert.equal(await page.getByText("Second answer.").count(), 0);
	await page.goBack();
	await answered(page, "Second answer.");
	await press(page, "Delete");
	await submit(page, "Delete");
	await sees(page, /stays with them: branch/);
	await page.locator("nav a[title=main]").waitFor({ state: "detached" });
	assert.deepEqual(
		(await scene.client.conversations()).conversations.map(({ name }) => name),
		["branch"],
	);
});

scenario("a server that goes away is shown as reconnecting, and then as recovered", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	await say(page, "Tell me.");
	(await scene.model.next()).say("The first try");
	await sees(page, "The first try");
	await scene.stop();
	await sees(page, "Reconnecting…");
	await photograph(page, "reconnecting");
	await scene.serve();
	(await scene.model.next()).say("The second try.").end();
	await sees(page, "Recovered.");
	await answered(page, "The second try.");
	assert.equal(await page.locator(".provisional").count(), 0);
	assert.equal(await page.getByRole("article", { name: "You" }).count(), 1);
});

scenario("an answer keeps its finished blocks while it streams, and looks as it does when stored", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	await say(page, "Explain.");
	const turn = (await scene.model.next()).say("First.\n\nSecond.\n\nThird.\n\n");
	const provisional = page.locator(".provisional .markdown");
	const first = await provisional.getByText("First.").elementHandle();
	// Each piece changes what the one before it began.
	const pieces = [
		"Title p0",
		"\n===\n\n1. p1\r\n\r\n2",
		". p2\n\n   more\n\n| a | p3 |",
		"\n|---|---|\n| b | p4 |\n\n```go\np5\n\n",
		"# p6\n\n```\n\n> p7",
		"\nlazy **p8",
		"** p9",
	];
	for (const piece of pieces) {
		turn.say(piece);
		await provisional.getByText(piece.match(/p\d/g)?.at(-1) as string).waitFor();
	}
	assert.ok(await first?.evaluate((node) => node.isConnected), "a selection in it would be lost");
	turn.say("\n\n[Docs][1]\n\na\n\nb\n\nc");
	await provisional.getByText("[Docs][1]").waitFor();
	turn.say("\n\n[1]: https://example.com");
	await provisional.getByRole("link", { name: "Docs" }).waitFor();
	const streamed = await provisional.innerHTML();
	turn.end();
	await answered(page, "p9");
	assert.equal(streamed, await page.locator(".markdown").innerHTML());
	assert.match(streamed, /<h1>Title p0.*<ol>.*p2.*<\/ol>.*<table>.*<pre>.*# p6.*<blockquote>.*<strong>p8/s);
});

scenario("hostile text stays text, and loads nothing", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	const requested: string[] = [];
	page.on("request", (request) => request.url().includes("leak") && requested.push(request.url()));
	const leak = `${env.SITE}/leak`;
	const tags = [
		"<script>document.title = 'run'</script>",
		`<img src="${leak}" onerror="document.title = 'run'">`,
		`<svg onload="document.title = 'run'"><image href="${leak}"/></svg>`,
		`<iframe src="${leak}"></iframe><style>@import "${leak}";</style><form action="${leak}"><button>Approve</button></form>`,
	];
	const links = `![secret](${leak}) ![own](/leak) [a](javascript:alert(1)) [b](data:text/html,x) [c](#token=x) [fine](${env.SITE}/)`;
	const hostile = `${tags.join("\n\n")}\n\n${links}`;
	await say(page, hostile);
	(await scene.model.next()).think(hostile).say(hostile).call("write", { path: "<img src=leak>", content: hostile });
	(await scene.model.next()).call("ask_user", { question: hostile, choices: tags });
	await press(page, tags[1] as string);
	(await scene.model.next()).say(`**Marks** ${"_a*".repeat(33_000)}`).call("ls", {});
	await answered(page, "**Marks**");
	(await scene.model.next()).say(`${"> ".repeat(5000)}Deep.`).end();
	await answered(page, "Deep.");

	const markdown = page.locator(".markdown").first();
	const shown = await markdown.innerText();
	for (const tag of tags) assert.ok(shown.includes(tag), tag);
	assert.equal(await page.locator(".transcript :is(script, img, iframe, style, form, image, [onload], [onerror])").count(), 0);
	const targets = await markdown
		.locator("a[href]")
		.evaluateAll((links) => links.map((link) => `${link.getAttribute("rel")} ${link.getAttribute("href")}`));
	assert.ok(targets.includes(`noopener noreferrer ${env.SITE}/`));
	for (const target of targets) assert.ok(target.startsWith(`noopener noreferrer ${env.SITE}/`), target);
	assert.notEqual(await page.title(), "run");
	assert.deepEqual(requested, []);

	// Should anything get past the sanitizer, the policy is in force.
	const blocked = await page.evaluate((leak) => {
		new Image().src = leak;
		return new Promise((resolve) => addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective)));
	}, leak);
	assert.equal(blocked, "img-src");
	await page.close();
	scene.faults.splice(0, Infinity, ...scene.faults.filter((fault) => !fault.includes("img-src")));
});

scenario("a conversation of 10,000 entries opens at its end, and pages back", async (scene, note) => {
	await scene.serve({ PERDURE_MODEL: "scripted/demo", PERDURE_SYNCHRONOUS: "normal" });
	const conversation = scene.client.conversation("main");
	const calls = (n: number) => Array.from({ length: 9 }, (_, i) => ({ tool: "ls", args: { limit: n * 9 + i + 1 } }));
	const steps = Array.from({ length: 20 }, (_, n) => ({ text: `Step **${n}**:\n\n- look\n- \`list\``, tools: calls(n) }));
	for (let run = 0; run < 50; run++) {
		await conversation.ask(`script ${JSON.stringify([...steps, { text: `End of run ${run}.` }])}`);
		await conversation.reset();
	}
	assert.ok(((await conversation.info()).last_entry ?? 0) >= 10_000);

	const timed = async (what: string, work: () => Promise<unknown>) => {
		const began = performance.now();
		await work();
		note(`${what}: ${Math.round(performance.now() - began)} ms`);
	};
	const page = await scene.ui();
	await timed("loading the page", () => page.reload().then(() => answered(page, "End of run 49.")));
	assert.ok((await page.locator("*").count()) < 2000);
	assert.ok(await page.locator(".transcript").evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2));
	await timed("a message and its answer", () =>
		say(page, 'script [{"text":"Still quick."}]').then(() => answered(page, "Still quick.")),
	);
	await timed("paging back to the run before", async () => {
		while ((await page.getByText("End of run 48.", { exact: true }).count()) === 0) {
			const shown = await page.locator(".call").count();
			await press(page, "Show earlier messages");
			await page.locator(".call").nth(shown).waitFor();
		}
	});
});
