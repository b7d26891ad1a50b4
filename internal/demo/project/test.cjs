const { existsSync, writeFileSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");
const { discounted } = require("./price.cjs");

async function main() {
	// This stands for a slow suite, so that the kill falls in the middle of it.
	writeFileSync(".demo/testing", "");
	while (existsSync(".demo/hold")) await setTimeout(50);

	for (const [cents, percent, want] of [
		[1000, 0, 1000],
		[1000, 25, 750],
	]) {
		const got = discounted(cents, percent);
		if (got !== want) process.exitCode = 1;
		console.log(got === want ? "ok  " : "FAIL", `${percent}% off ${cents} is ${want}`, got === want ? "" : `(got ${got})`);
	}
}

main();
