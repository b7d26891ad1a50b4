// Plays an editor against `perdure acp`, with the protocol's own SDK. The model is scripted by each prompt.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { client, methods, ndJsonStream } from "@agentclientprotocol/sdk";

const [program, cwd, mcpServer] = process.argv.slice(2);
const { session } = methods.agent;
let updates = [];
let permit = () => "allow";

async function withAgent(use) {
	const agent = spawn(program, ["acp", "--sandbox=none"], { stdio: ["pipe", "pipe", "inherit"] });
	const result = await client({ name: "editor" })
		.onNotification(methods.client.session.update, ({ params }) => void updates.push(params.update))
		.onRequest(methods.client.session.requestPermission, ({ params }) => ({
			outcome: { outcome: "selected", optionId: permit(params.toolCall) },
		}))
		.connectWith(ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (ctx) => {
			const hello = await ctx.request(methods.agent.initialize, { protocolVersion: 1 });
			assert.equal(hello.agentCapabilities.loadSession, true);
			return use(ctx);
		});
	agent.stdin.end();
	assert.deepEqual(await once(agent, "exit"), [0, null]);
	return result;
}

const of = (kind) => updates.filter((update) => update.sessionUpdate === kind);
const said = (kind = "agent_message_chunk") =>
	of(kind)
		.map((update) => update.content.text)
		.join("");
const bash = (command) => ({ tool: "bash", args: { command } });
const script = (...steps) => `script ${JSON.stringify([...steps, { echo_last_result: true }])}`;

async function prompt(ctx, sessionId, text) {
	updates = [];
	const { stopReason } = await ctx.request(session.prompt, { sessionId, prompt: [{ type: "text", text }] });
	await setTimeout(); // lets the handlers of the last notifications run
	return stopReason;
}

const first = await withAgent(async (ctx) => {
	const { sessionId } = await ctx.request(session.new, { cwd, mcpServers: [] });
	const asked = [];
	permit = (call) => (asked.push(call.toolCallId), call.rawInput.command.includes("refused") ? "deny" : "allow");
	assert.equal(await prompt(ctx, sessionId, script(bash("touch refused"), bash("pwd"))), "end_turn");
	assert.equal(said(), `${cwd}\n`);
	assert.equal(existsSync(`${cwd}/refused`), false);
	assert.deepEqual(
		asked,
		of("tool_call").map((call) => call.toolCallId),
	);
	assert.deepEqual(
		of("tool_call_update")
			.map((call) => call.status)
			.filter((s) => s !== "in_progress"),
		["failed", "completed"],
	);

	const running = prompt(ctx, sessionId, script(bash("echo x > started; sleep 600")));
	while (!existsSync(`${cwd}/started`)) await setTimeout(10);
	await ctx.notify(session.cancel, { sessionId });
	assert.equal(await running, "cancelled");

	assert.equal(await prompt(ctx, sessionId, script({ tool: "ask_user", args: { question: "Which one?" } })), "end_turn");
	assert.match(said(), /Which one\?/);
	await prompt(ctx, sessionId, "the second");
	assert.equal(said(), "the second");

	const mcpServers = [{ name: "Every Thing", command: process.execPath, args: [mcpServer], env: [] }];
	const other = await ctx.request(session.new, { cwd: process.cwd(), mcpServers });
	await prompt(ctx, other.sessionId, script({ tool: "mcp__every-thing__get-sum", args: { a: 2, b: 3 } }));
	assert.equal(said(), "The sum of 2 and 3 is 5.");
	await prompt(ctx, sessionId, script({ tool: "edit", args: { path: "started", old_text: "x", new_text: "y" } }));
	assert.deepEqual(of("tool_call_update").at(-1).content, [{ type: "diff", path: `${cwd}/started`, oldText: "x", newText: "y" }]);
	assert.equal(readFileSync(`${cwd}/started`, "utf8"), "y\n");
	return sessionId;
});

await withAgent(async (ctx) => {
	await assert.rejects(ctx.request(session.load, { sessionId: "absent", cwd, mcpServers: [] }), { code: -32002 });
	updates = [];
	await ctx.request(session.load, { sessionId: first, cwd, mcpServers: [] });
	await setTimeout();
	assert.equal(of("user_message_chunk").length, 4);
	assert.equal(of("tool_call").length, 5);
	await prompt(ctx, first, script(bash("cat started")));
	assert.equal(said(), "y\n");
});
