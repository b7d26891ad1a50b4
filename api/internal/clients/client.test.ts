import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError, Client, RunError, type View } from "../../../wasm/js/src/client.ts";
import { guardedWrite, script, token, url } from "./server.ts";

const options = { url, token, space: "typescript" };
const client = new Client(options);

async function until(views: AsyncIterable<View>, done: (view: View) => boolean): Promise<View> {
	for await (const view of views) if (done(view)) return view;
	throw new Error("the watch ended");
}

const ended = (view: View) => view.info?.last?.status === "done";

test("asks, pages, forks, resets and erases, under a name that needs escaping", async () => {
	const chat = client.conversation("a/b ü?");
	assert.equal(await chat.ask(script({ text: "héllo" })), "héllo");
	await chat.configure({ thinking: "low" });
	const fork = await chat.fork("fork", 1);
	await fork.reset("a note");
	assert.equal((await fork.info()).settings.thinking, "low");
	assert.equal((await chat.entries({ latest: true, limit: 1 }))[0]?.message?.text, "héllo");
	assert.equal((await client.conversations({ limit: 1 })).next, "a/b ü?");
	assert.equal((await client.describe()).model, "scripted/model");
	assert.deepEqual(await chat.delete(), { kept_by: ["fork"] });
	await assert.rejects(chat.info(), { status: 404, code: "not_found" });
	assert.throws(() => client.conversation(".."), TypeError);
});

test("reports a question, and goes on once it is answered", async () => {
	const stopped = await client
		.conversation("approval")
		.ask(script(guardedWrite("a"), { text: "written" }))
		.catch((error: unknown) => error);
	assert(stopped instanceof RunError);
	const [question] = await client.questions();
	assert.deepEqual(stopped.submission.questions, [question]);
	const seen = [question?.id ?? ""];
	const waiting = client.wait(stopped.submission.id, { seen });
	await client.answer(seen[0] ?? "", { approve: true });
	assert.equal((await waiting).answer, "written");
});

test("a message whose acknowledgement is lost is stored once", async () => {
	let losses = 2;
	const lossy = async (request: Request) => {
		const response = await fetch(request);
		if (request.method === "POST" && losses-- > 0) throw new TypeError("the reply was lost");
		return response;
	};
	const chat = new Client({ ...options, fetch: lossy }).conversation("lossy");
	assert.equal(await chat.ask(script({ text: "once" })), "once");
	assert.equal((await chat.entries()).length, 2);
	assert.equal(losses, -1);
});

// The connection breaks again and again, in the middle of events and of characters.
test("a watcher that keeps being cut off ends with what a steady one has", async () => {
	let connections = 0;
	const breaking = async (request: Request) => {
		const response = await fetch(request);
		let allowed = 100 + 300 * connections++;
		const cut = new TransformStream<Uint8Array, Uint8Array>({
			transform(chunk, out) {
				for (const byte of chunk.subarray(0, allowed)) out.enqueue(Uint8Array.of(byte));
				allowed -= chunk.length;
				if (allowed <= 0) out.terminate();
			},
		});
		return new Response(response.body?.pipeThrough(cut), response);
	};
	const text = "猫 and a\nline ".repeat(15);
	const chat = client.conversation("cut");
	const steady = until(chat.watch(), ended);
	const flaky = until(new Client({ ...options, fetch: breaking }).conversation("cut").watch(), (view) => {
		assert(text.startsWith(view.live.text), view.live.text);
		return ended(view);
	});
	await chat.send(script({ text, delay_ms: 20 }));
	const [a, b] = await Promise.all([steady, flaky]);
	assert.deepEqual(b.entries, a.entries);
	assert.equal(b.entries.at(-1)?.message?.text, text);
	assert.equal(b.live.text, "");
	assert(connections > 2);
});

test("a watcher says that it is offline, comes back, and ends on its signal", async () => {
	let outages = 2;
	const away = async (request: Request) => (outages-- > 0 ? new Response("Bad gateway", { status: 502 }) : fetch(request));
	const stop = new AbortController();
	const states = [];
	for await (const view of new Client({ ...options, fetch: away }).conversation("quiet").watch({ signal: stop.signal })) {
		states.push(view.offline?.message ?? view.info?.status);
		if (view.info) stop.abort();
	}
	assert.deepEqual(states, ["the server answered 502", "idle"]);
});

// Trying again cannot mend a wrong token or another tenant's, so the client must stop and say why.
test("stops at a refusal and reports the reason", async () => {
	const scoped = (await client.mintToken({ actions: ["read"], conversation: "mine" })).token;
	for (const [credential, space, status, reason] of [
		["wrong", "typescript", 401, /not valid/],
		[scoped, "other", 403, /another space/],
		[scoped, "typescript", 403, /own conversation/],
	] as const) {
		let requests = 0;
		const counted = (request: Request) => {
			requests++;
			return fetch(request);
		};
		const chat = new Client({ url, space, token: () => credential, fetch: counted }).conversation("theirs");
		const refused = (error: unknown) => error instanceof ApiError && error.status === status && reason.test(error.message);
		await assert.rejects(until(chat.watch(), ended), refused);
		await assert.rejects(chat.send("hi"), refused);
		assert.equal(requests, 2);
	}
	await until(new Client({ ...options, token: scoped }).conversation("mine").watch(), (view) => view.info?.status === "idle");
});
