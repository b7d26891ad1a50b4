// The space as a whole: its spending and tasks, its archive, and the way to another.
import type { Client, SpaceInfo } from "perdure/client";
import { useState } from "preact/hooks";
import type { Backend } from "../backend.ts";
import { Button, Dialog, Field, Page, Problem, submitted, type Values } from "../controls.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { go, href } from "../place.ts";
import { MAX_TASKS, TaskTree } from "./tasks.tsx";
import { Usage } from "./usage.tsx";

/** A download that has begun needs its address for a while yet. */
const KEEP_DOWNLOAD_MS = 60_000;

async function download(space: Client, name: string): Promise<void> {
	const url = URL.createObjectURL(await (await space.open("GET", "/archive")).blob());
	Object.assign(document.createElement("a"), { href: url, download: `${name}.perdure` }).click();
	setTimeout(() => URL.revokeObjectURL(url), KEEP_DOWNLOAD_MS);
}

export function SpacePage({ space, about, backend }: { space: Client; about: SpaceInfo; backend: Backend }) {
	const today = useLoad(() => space.describe(), []).value?.today ?? about.today;
	const tasks = useLoad(() => space.tasks({ limit: MAX_TASKS }), []);
	// Not every host can list its spaces, and not every token may.
	const others = useLoad(async () => backend.spaces?.() ?? space.spaces(), []).value?.filter((name) => name !== about.name);
	const [importing, setImporting] = useState(false);
	const [file, setFile] = useState<File>();
	const exporting = useAction();
	const upload = async ({ name = "" }: Values) => {
		await backend.client(name).request("PUT", "/archive", { body: file });
		go({ space: name });
	};
	return (
		<Page title={`Space: ${about.name}`} action={backend.signOut && <Button onClick={backend.signOut}>Sign out</Button>}>
			<div class="card">
				<Usage title="Today" {...today} />
			</div>
			<section class="card stack" aria-label="Unfinished tasks">
				<h2>Unfinished tasks</h2>
				<Problem error={tasks.error} />
				{tasks.value?.tasks.length === 0 && <p class="muted">Nothing is under way.</p>}
				<TaskTree space={space} tasks={tasks.value?.tasks ?? []} onChange={tasks.reload} />
				{tasks.value?.next && <p class="muted">These are the first {MAX_TASKS}.</p>}
			</section>
			<section class="card stack">
				<h2>Export and import</h2>
				<p class="muted">An archive holds every conversation and task, finished or not, and opens on any other host.</p>
				<Problem error={exporting.error} />
				<div class="row">
					<Button onClick={() => exporting.run(() => download(space, about.name))}>
						{exporting.busy ? "Exporting…" : "Export"}
					</Button>
					<Button onClick={() => setImporting(true)}>Import</Button>
				</div>
			</section>
			<form class="card stack" onSubmit={(event) => go({ space: submitted(event).name ?? about.name })}>
				<h2>Another space</h2>
				<div class="row">
					{others?.map((name) => (
						<a key={name} href={href({ space: name })}>
							{name}
						</a>
					))}
				</div>
				<div class="row">
					<input class="grow" name="name" aria-label="Space" placeholder="Its name, old or new" required />
					<button type="submit">Open</button>
				</div>
			</form>
			{importing && (
				<Dialog title="Import an archive" verb="Import" onSubmit={upload} onClose={() => setImporting(false)}>
					<label>
						Archive
						<input type="file" required onChange={(event) => setFile(event.currentTarget.files?.[0])} />
					</label>
					<Field label="Into the empty space" name="name" hint="A new name" required />
					<p class="muted">The copy's unfinished work stays paused until you resume it.</p>
				</Dialog>
			)}
		</Page>
	);
}
