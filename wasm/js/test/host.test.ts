// Run by internal/hosttest, which builds the probe and names it in PROBE.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Kind } from "../src/abi.ts";
import { Alarm, TimedSpace } from "../src/alarm.ts";
import { MemoryBudget, MIB } from "../src/budget.ts";
import { type Bytes, decode, Reader, Writer } from "../src/bytes.ts";
import { Gate } from "../src/gate.ts";
import { failure, Refusal } from "../src/http.ts";
import { Link } from "../src/link.ts";
import { Space, type SpaceOptions } from "../src/space.ts";

const bytes = readFileSync(process.env.PROBE as string);
const probe = await WebAssembly.compile(bytes);

const open = (options: Partial<SpaceOptions> = {}) =>
	new Space({ module: probe, host: "file", name: "s", vars: { PERDURE_TOKEN: "t" }, log() {}, ...options });

const ask = (space: Space, route: string) =>
	space.fetch(new Request(`http://localhost/v1/spaces/s/${route}`, { headers: { authorization: "Bearer t" } }));

const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;

test("a module of another ABI, or of none, is refused by name", async () => {
	const renamed = (name: string) => Buffer.from(bytes.toString("latin1").replaceAll("perdure_abi_1", name), "latin1");
	const refusal = async (name: string) => (await ask(open({ module: await WebAssembly.compile(renamed(name)) }), "about")).text();
	assert.match(await refusal("perdure_abi_2"), /speaks Perdure ABI \\"2\\" and this host speaks ABI 1/);
	assert.match(await refusal("somethingelse"), /not a Perdure agent/);
});

test("timers fire and the collector works while the clock stands still, as it does in production Workers", async (t) => {
	t.mock.method(performance, "now", () => 5);
	t.mock.method(Date, "now", () => 1_800_000_000_000);
	const space = open({ maxMemoryBytes: 32 * MIB });
	assert.equal((await ask(space, "churn")).status, 200);
	assert.equal(await (await ask(space, "sleep?ms=20")).text(), "context deadline exceeded");
});

test("an idle instance holds no timer, even after a collection", async () => {
	const logged: string[] = [];
	const before = timers();
	const space = open({ log: (level, message) => logged.push(`${level} ${message}`) });
	await ask(space, "churn");
	await ask(space, "sleep?ms=1");
	await space.settled();
	assert.equal(timers(), before);
	assert.deepEqual(logged, ["warn churned"]);
});

test("a port may answer at once or later, fail, and learn that its caller has gone", async () => {
	const { promise: called, resolve } = Promise.withResolvers<AbortSignal>();
	const space = open({
		ports: {
			now: (payload) => payload.reverse(),
			later: (payload) => setImmediate(payload),
			fails: () => Promise.reject(new Error("outer", { cause: new Error("inner") })),
			hangs: (_payload, signal) => new Promise(() => resolve(signal())),
		},
	});
	const call = async (name: string) => (await ask(space, `port?name=${name}&payload=abc`)).text();
	assert.deepEqual([await call("now"), await call("later"), await call("fails")], ["cba", "abc", "outer: inner"]);
	const hanging = call("hangs");
	const signal = await called;
	space.kill(new Error("killed by the test"));
	assert.match(await hanging, /killed by the test/);
	assert.ok(signal.aborted);
});

test("an instance that finds no room in time is refused, and the next gets in", async () => {
	const budget = new MemoryBudget(10 * MIB, { waitMs: 10 });
	const { promise: done, resolve } = Promise.withResolvers<undefined>();
	const holding = ask(open({ budget, ports: { hold: () => done } }), "port?name=hold");
	const second = open({ budget });
	const refused = await ask(second, "about");
	assert.deepEqual([refused.status, refused.headers.get("retry-after")], [503, "1"]);
	resolve(undefined);
	await holding;
	assert.equal((await ask(second, "about")).status, 200);
	assert.equal(budget.stats().peakResident, 1);
});

test("a flood of requests with no token starts only so many instances at once, and all are answered", async (t) => {
	const started = t.mock.method(WebAssembly, "instantiate");
	const gate = new Gate({ module: probe, vars: { PERDURE_TOKEN: "t" } }, 4);
	const request = { method: "GET", url: "http://localhost/v1/spaces/s/about", headers: {} };
	const verdicts = Array.from({ length: 40 }, () => gate.check(request));
	// Every check has gone as far as it can before an instance is ready.
	await Promise.resolve();
	await Promise.resolve();
	assert.equal(started.mock.callCount(), 4);
	for (const verdict of await Promise.all(verdicts)) assert.equal(typeof verdict === "object" && verdict.status, 401);
});

test("work that fell due while the machine slept starts within a minute, and not before it is due", async (t) => {
	const MINUTE = 60_000;
	let now = 1_800_000_000_000;
	t.mock.method(Date, "now", () => now);
	t.mock.timers.enable({ apis: ["setTimeout"] });
	const space = new TimedSpace({ module: probe, host: "file", name: "s", heartbeatMs: 30 * MINUTE });
	const call = t.mock.method(space, "call", async () => new Uint8Array(0));
	await space.wake();
	const pass = (clock: number, timers: number) => {
		now += clock;
		t.mock.timers.tick(timers);
		return call.mock.callCount();
	};
	assert.deepEqual([pass(MINUTE, MINUTE), pass(40 * MINUTE, MINUTE)], [1, 2]);
});

test("heartbeats grow apart while work runs, and a wake time that stays in the past does not spin", async (t) => {
	t.mock.timers.enable({ apis: ["Date"], now: 1_000_000 });
	const delays: (number | null)[] = [];
	const alarm = new Alarm({ set: (time) => delays.push(time && time - Date.now()), failures: 0 });
	const fire = async (wake: number) => {
		t.mock.timers.setTime(alarm.armed as number);
		await alarm.fire({ live: true, call: async () => alarm.want(wake) } as unknown as Space);
	};
	alarm.want(1);
	alarm.want(1);
	for (let i = 0; i < 5; i++) await fire(1);
	await fire(999);
	alarm.want(0);
	alarm.want(0);
	alarm.want(1);
	assert.deepEqual(delays, [2000, 4000, 8000, 16000, 30000, 30000, 30000, null, 2000]);
});

test("a host's refusal of a bad request is not called its own fault", () => {
	const codeOf = (error: Error) => JSON.parse(decode(failure(error).body as Bytes)).error.code;
	assert.deepEqual([new Refusal(400, ""), new Refusal(503, ""), new Error()].map(codeOf), ["invalid", "unavailable", "internal"]);
});

test("values read back as they were written", () => {
	const numbers = [0, -1, 2 ** 32, -(2 ** 32) - 1, Number.MAX_SAFE_INTEGER, Number.MIN_SAFE_INTEGER];
	const fields = JSON.parse('{"__proto__": "a", "é": "\\ufeff\\u0000🙂"}');
	const writer = new Writer(1).fields(fields);
	for (const number of numbers) writer.i64(number);
	const reader = new Reader(writer.written());
	assert.deepEqual(Object.entries(reader.fields()), Object.entries(fields));
	for (const number of numbers) assert.equal(reader.i64(), number);
	assert.throws(() => reader.u8(), /malformed ABI frame/);
});

test("damaged frames are refused as malformed or ignored, and leave no call hanging", async () => {
	const frame = (kind: number, id: number, payload: Writer) => [
		...new Writer().u8(kind).u32(id).bytes(payload.written()).written(),
	];
	const valid = [
		...frame(Kind.request, 3, new Writer().u32(2).text("POST").text("u").fields({ a: "b" })),
		...frame(Kind.data, 3, new Writer().u32(7)),
		...frame(Kind.call, 5, new Writer().text("echo").u8(1)),
		...frame(Kind.response, 2, new Writer().u32(200).fields({})),
		...frame(Kind.credit, 2, new Writer().u32(1)),
		...frame(Kind.suspend, 2, new Writer().u32(0).fields({ a: "b" })),
	];
	let seed = 1;
	const random = (below: number) => {
		seed = (seed * 48271) % 2147483647;
		return seed % below;
	};
	let refused = 0;
	for (let round = 0; round < 5000; round++) {
		const transport = async () => ({ status: 200, headers: {}, body: new Uint8Array(1) });
		const link = new Link({ ports: { echo: (payload) => payload }, transport, changes: () => 0 }, () => {});
		const pending = link.request({ method: "GET", url: "u", headers: {} });
		const damaged: Bytes = Uint8Array.from(valid);
		for (let n = random(4); n >= 0; n--) damaged[random(damaged.length)] = random(2) ? random(12) : random(256);
		try {
			link.receive(damaged);
		} catch (error) {
			assert.match((error as Error).message, /^malformed ABI frame/);
			refused++;
		}
		link.close(new Error("closed"));
		await Promise.allSettled([pending]);
	}
	assert.ok(refused > 1000 && refused < 5000, `${refused} were refused`);
});
