// Runs the peer and Perdure in turn, and prints their medians with the ratios and targets.
// Usage: node perdure/compare.js [PATTERN] [REPEATS]
import { execFileSync } from "node:child_process";
import { kit } from "../lib/driver.js";
import type { Figures } from "./job.ts";

/** A host, the arguments, the target ratio, and whether to show our default durability too. */
const SPEED: [string, string, number, boolean?][] = [
	["native", "turns turns=50", 12, true],
	["native", "turns turns=500", 10, true],
	["native", "fanout", 20, true],
	["native", "stream", 6, true],
	["native", "steps", 8, true],
	["native", "children", 15, true],
	["native", "resume entries=5000", 8, true],
	["native", "sleepers sleepers=10000", 50, true],
	["workerd", "turns turns=50", 3],
	["workerd", "turns turns=50 warmup=3", 5],
	["workerd", "turns turns=500", 5],
	["workerd", "steps", 4],
	["workerd", "resume entries=5000", 2],
	["workerd", "resume entries=0", 1],
	["node", "turns turns=500", 3, true],
	["node", "fanout", 4, true],
	["chromium", "turns turns=50", 3, true],
	["chromium", "steps steps=1000", 2, true],
];

const ROWS: [string, string, string][] = [
	["a tool turn", "turns turns=50 count=1", "rows_written_per_op"],
	["a task step", "steps count=1", "rows_written_per_op"],
	["a new object to its first answer", "resume entries=0 count=1", "rows_written"],
];

const pattern = new RegExp(process.argv[2] ?? "");
const repeats = Number(process.argv[3] ?? 7);

function once(driver: string, args: string): Figures {
	return JSON.parse(
		execFileSync(process.execPath, [kit(driver), ...args.split(" ")], { stdio: ["ignore", "pipe", "inherit"], encoding: "utf8" }),
	);
}

function median(runs: Figures[], key: string): number {
	return runs.map((run) => run[key] ?? NaN).toSorted((a, b) => a - b)[runs.length >> 1] ?? NaN;
}

const shown = (n: number, digits = 0) => (Number.isNaN(n) ? "" : n.toLocaleString("en", { maximumFractionDigits: digits }));
const row = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function heading(...cells: string[]): void {
	row(...cells);
	row(...cells.map(() => "---"));
}

heading("Host", "Workload", "Peer ms", "Perdure ms", "Ratio", "Target", "With fsync ms", "Peer MiB", "Perdure MiB", "Module MiB");
for (const [host, args, target, durable] of SPEED.filter(([host, args]) => pattern.test(`${host} ${args}`))) {
	const [peer, ours, full]: [Figures[], Figures[], Figures[]] = [[], [], []];
	for (let i = 0; i < repeats; i++) {
		peer.push(once(`peer/${host === "native" ? "node" : host}.js`, args));
		ours.push(once(`perdure/${host}.js`, args));
		if (durable) full.push(once(`perdure/${host}.js`, `${args} full=1`));
	}
	const ratio = median(peer, "wall_ms") / median(ours, "wall_ms");
	const times = [peer, ours].map((runs) => shown(median(runs, "wall_ms")));
	const memory = [median(peer, "peak_rss_mb"), median(ours, "peak_rss_mb"), median(ours, "wasm_memory_mb")].map((n) =>
		shown(n, 1),
	);
	row(
		host,
		args,
		...times,
		`${ratio.toFixed(1)}x`,
		`${target}x${ratio < target ? ", missed" : ""}`,
		shown(median(full, "wall_ms")),
		...memory,
	);
}

if (pattern.test("rows")) {
	console.log();
	heading("Durable Object rows written for", "Peer", "Perdure", "Peer's alarm writes", "Perdure's alarm writes");
	for (const [what, args, key] of ROWS) {
		const sides = ["peer", "perdure"].map((side) => [once(`${side}/workerd.js`, args)]);
		row(what, ...[key, "alarm_writes"].flatMap((key) => sides.map((runs) => shown(median(runs, key), 2))));
	}
}
