// Perdure as Wasm in Node, on a SQLite file.
import { bundleSize, kit } from "../lib/driver.js";
import { driveProcess } from "./process.ts";

process.env.NODE_COMPILE_CACHE = kit("tmp", "compile-cache"); // for the measured process, as the peer has it

await driveProcess(
	"node",
	({ workload, params }) => [
		process.execPath,
		...(params.profile ? ["--cpu-prof", `--cpu-prof-name=${workload}.cpuprofile`] : []),
		kit("build", "perdure-node.mjs"),
	],
	bundleSize(kit("build", "perdure.wasm")),
);
