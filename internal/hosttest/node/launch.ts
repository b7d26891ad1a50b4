// Starts Chromium in this process's group, so that a kill of the group is a kill of the browser.
import { type ChildProcess, spawn } from "node:child_process";
import { readlinkSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { type BrowserContext, chromium } from "playwright-core";

const FLAGS = [
	"--headless",
	"--disable-gpu",
	"--disable-quic",
	"--no-first-run",
	"--disable-background-networking",
	"--disable-component-update",
	"--disable-sync",
	"--disable-extensions",
	"--disable-breakpad",
	"--disable-dev-shm-usage",
	"--disable-background-timer-throttling",
	"--disable-renderer-backgrounding",
	"--password-store=basic",
	"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	"--remote-debugging-port=0",
	// Chromium's own sandbox does not start as root.
	...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

/** Opens a profile on disk. The usual contexts of Playwright keep IndexedDB in memory. */
export async function launch(profile: string): Promise<{ context: BrowserContext; child: ChildProcess }> {
	const child = spawn(process.env.CHROMIUM || "chromium", [...FLAGS, `--user-data-dir=${profile}`, "about:blank"], {
		stdio: ["ignore", "ignore", "pipe"],
	});
	let printed = "";
	const endpoint = await new Promise<string>((resolve, reject) => {
		child.once("error", (cause) => reject(new Error("install chromium, or set CHROMIUM to its path", { cause })));
		child.once("exit", () => reject(new Error(`chromium exited:\n${printed}`)));
		child.stderr?.on("data", (chunk) => {
			printed = (printed + chunk).slice(-8000);
			const url = /listening on (ws:\S+)\s/.exec(printed)?.[1];
			if (url) resolve(url);
		});
	});
	const browser = await chromium.connectOverCDP(endpoint, { timeout: 0 });
	// A killed browser would leave these behind, to litter the temporary folder and bar the next start.
	rmSync(dirname(readlinkSync(join(profile, "SingletonSocket"))), { recursive: true });
	for (const name of ["SingletonSocket", "SingletonLock", "SingletonCookie"]) rmSync(join(profile, name));
	return { context: browser.contexts()[0] as BrowserContext, child };
}
