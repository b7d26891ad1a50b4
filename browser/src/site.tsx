// The static site: the same UI, with the agent's module in a worker of the page.
import { signal } from "@preact/signals";
import { BrowserHost } from "perdure/browser";
import { Client } from "perdure/client";
import { render } from "preact";
import { useState } from "preact/hooks";
import { App } from "./app.tsx";
import { Button, Dialog, Field, type Values } from "./controls.tsx";
import { place } from "./place.ts";
import { STARTERS } from "./starters.ts";

const KEY = "perdure-settings";

/** Keys last as long as the tab, and the rest for good. */
function loadSettings(): Values {
	return JSON.parse(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "{}");
}

function saveSettings(settings: Values): void {
	const { key: _key, runnerToken: _token, ...lasting } = settings;
	localStorage.setItem(KEY, JSON.stringify(lasting));
	sessionStorage.setItem(KEY, JSON.stringify(settings));
}

function varsOf({ model = "scripted/demo", url, key, window, runner, runnerToken, approve }: Values): Values {
	const provider = model.startsWith("anthropic/") ? "ANTHROPIC" : "OPENAI";
	const approvals = ["bash", "write", "edit"].map((tool) => ({ tool, action: "ask" }));
	const vars = {
		PERDURE_MODEL: model,
		[`${provider}_BASE_URL`]: url,
		[`${provider}_API_KEY`]: key,
		PERDURE_CONTEXT_WINDOW: window,
		PERDURE_RUNNER_URL: runner,
		PERDURE_RUNNER_TOKEN: runnerToken,
		PERDURE_SETTINGS: approve && JSON.stringify({ approvals }),
	};
	return Object.fromEntries(Object.entries(vars).filter((pair): pair is [string, string] => !!pair[1]));
}

const settings = loadSettings();
const vars = varsOf(settings);
const scripted = vars.PERDURE_MODEL?.startsWith("scripted/");
const roles = signal(new Map<string, boolean>());
const full = signal(new Map<string, boolean>());
const host = new BrowserHost({
	module: "agent.wasm",
	vars,
	onFull: (space, is) => {
		full.value = new Map(full.value).set(space, is);
	},
	onRole: (space, driving) => {
		roles.value = new Map(roles.value).set(space, driving);
	},
});

// Any tab may come to drive a space, so all must have the same settings, keys included.
const tabs = new BroadcastChannel("perdure-site");
tabs.onmessage = ({ data }: MessageEvent<Values | "hello">) => {
	if (data !== "hello") {
		if (JSON.stringify(data) !== JSON.stringify(settings)) void restart(data);
	} else if (settings.key || settings.runnerToken) tabs.postMessage(settings);
};
if (!sessionStorage.getItem(KEY)) tabs.postMessage("hello");

async function restart(next: Values): Promise<void> {
	saveSettings(next);
	await host.close();
	location.reload();
}

function Settings({ onClose }: { onClose(): void }) {
	const save = (next: Values) => {
		tabs.postMessage(next);
		// Asks the browser not to clear the spaces when the disk is short.
		void navigator.storage?.persist();
		return restart(next);
	};
	return (
		<Dialog title="Settings" verb="Save" onSubmit={save} onClose={onClose}>
			<Field label="Model" name="model" value={settings.model} hint="openai/NAME, anthropic/NAME or openai-compatible/NAME" />
			<Field label="Endpoint" name="url" value={settings.url} hint="The provider's own, or http://localhost:11434/v1" />
			<Field label="API key" name="key" value={settings.key} secret />
			<Field label="Context window" name="window" value={settings.window} hint="In tokens, for a model that is not well known" />
			<Field label="Runner" name="runner" value={settings.runner} hint="Without one there are files, and no shell" />
			<Field label="Runner's token" name="runnerToken" value={settings.runnerToken} secret />
			<label class="check">
				<input type="checkbox" name="approve" defaultChecked={!!settings.approve} /> Ask before each command or file change
			</label>
			<p class="muted">
				Keys go only to their endpoints, and are forgotten when the last tab closes. With no model, a script answers.
			</p>
		</Dialog>
	);
}

function Banner() {
	const [open, setOpen] = useState(false);
	const follows = roles.value.get(place.value.space) === false;
	if (full.value.get(place.value.space) && !open) {
		return (
			<p class="banner bad" role="alert">
				This site's storage is full: it has used up its quota in the browser. What was stored is safe, and work goes on once there
				is room.
			</p>
		);
	}
	return (
		<div class="banner">
			<span class="grow">
				{scripted && <b>Scripted model, not a real one. </b>}
				{follows ? "Another tab runs the agent, and this one follows." : "The agent runs in this tab."}
			</span>
			<Button onClick={() => setOpen(true)}>{scripted ? "Use your own model" : "Settings"}</Button>
			{open && <Settings onClose={() => setOpen(false)} />}
		</div>
	);
}

const client = (space: string) => new Client({ url: location.origin, space, fetch: host.fetch });
render(
	<App backend={{ client, spaces: () => [...roles.value.keys()], banner: <Banner />, starters: scripted ? STARTERS : [] }} />,
	document.body,
);
