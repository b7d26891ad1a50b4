import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { Client } from "../../../wasm/js/src/client.ts";
import { guardedWrite, script, token, url } from "./server.ts";

const client = new Client({ url, token, space: "ag-ui" });

function agentSaying(threadId: string, content: string): HttpAgent {
	const agent = new HttpAgent({ url: `${url}/v1/spaces/ag-ui/ag-ui`, threadId, headers: { Authorization: `Bearer ${token}` } });
	agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
	return agent;
}

/** Each message as its role, then the tools that it calls or else its text. */
function outline(agent: HttpAgent): string[] {
	return agent.messages.map((m) => {
		const calls = m.role === "assistant" ? m.toolCalls?.map((call) => call.function.name) : undefined;
		return m.role === "assistant" ? `assistant: ${[m.content, ...(calls ?? [])].filter(Boolean).join(" + ")}` : m.role;
	});
}

const resolve = (agent: HttpAgent, payload: object) => ({
	resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved" as const, payload })),
});

test("streams text, calls and results, and keeps the thread", async () => {
	const agent = agentSaying("plain", script({ text: "Let me look.", tool: "ls" }, { text: "All in order.", delay_ms: 5 }));
	await agent.runAgent();
	agent.addMessage({ id: "second", role: "user", content: script({ text: "Again." }) });
	await agent.runAgent();
	const expected = ["user", "assistant: Let me look. + ls", "tool", "assistant: All in order.", "user", "assistant: Again."];
	assert.deepEqual(outline(agent), expected);
	assert.equal((await client.conversation("plain").entries()).length, 6);
});

test("an approval is an interrupt, and the resumed run repeats nothing", async () => {
	const both = { text: "Two things.", tools: [{ tool: "ls" }, guardedWrite("yes")] };
	const agent = agentSaying("approve", script(both, guardedWrite("no"), { echo_last_result: true }));
	await agent.runAgent();
	const [interrupt] = agent.pendingInterrupts;
	const reply = agent.messages[1];
	assert.equal(interrupt?.reason, "tool_call");
	assert.equal(interrupt.toolCallId, reply?.role === "assistant" && reply.toolCalls?.[1]?.id);

	await agent.runAgent(resolve(agent, { approved: true }));
	await agent.runAgent(resolve(agent, { approved: false, text: "not that one" }));
	assert.deepEqual(agent.pendingInterrupts, []);
	assert.deepEqual(outline(agent).slice(0, -1), [
		"user",
		"assistant: Two things. + ls + write",
		"tool",
		"tool",
		"assistant: write",
		"tool",
	]);
	assert.match(outline(agent).at(-1) ?? "", /denied it. not that one/);
	const listing = await client
		.conversation("check")
		.ask(script({ tool: "ls", args: { path: "guarded" } }, { echo_last_result: true }));
	assert.equal(listing.trim(), "yes");
});

test("a question takes words, also from a page that has lost its state", async () => {
	await agentSaying("ask", script({ tool: "ask_user", args: { question: "Which?" } }, { echo_last_result: true })).runAgent();
	const reloaded = agentSaying("ask", script({ text: "Next." }));
	await reloaded.runAgent();
	assert.equal(reloaded.pendingInterrupts[0]?.message, "Which?");
	await reloaded.runAgent(resolve(reloaded, { text: "the blue one" }));
	assert.deepEqual(outline(reloaded), ["user", "assistant: Next."]);
	assert((await client.conversation("ask").entries()).some((e) => e.kind === "assistant" && e.message?.text?.includes("blue")));
});

test("a client that was cut off runs again, and has the answer once", async () => {
	const agent = agentSaying("cut", script({ text: "The whole answer." }));
	await agent.runAgent();
	agent.setMessages(agent.messages.map((m) => (m.role === "assistant" ? { ...m, content: "The wh" } : m)));
	await agent.runAgent();
	assert.deepEqual(outline(agent), ["user", "assistant: The whole answer."]);
	assert.equal((await client.conversation("cut").entries()).length, 2);
});

test("a run that fails or is cancelled says so", async () => {
	const ends: string[] = [];
	await agentSaying("fail", "script [broken").runAgent({}, { onRunErrorEvent: ({ event }) => void ends.push(event.message) });
	await agentSaying("stop", script({ text: "for ever", delay_ms: 3_600_000 })).runAgent(
		{},
		{
			onRunStartedEvent: () => client.conversation("stop").abort(),
			onRunFinishedEvent: ({ event }) => void ends.push(event.outcome?.type ?? ""),
		},
	);
	assert.match(ends.join("|"), /^the run failed: .*bad script.*\|cancelled$/);
});
