import type { Client } from "perdure/client";
import { useState } from "preact/hooks";
import { Button, Dialog, Field, Page, Problem } from "../controls.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { moment } from "../text/format.ts";

interface Note {
	id: string | number;
	text: string;
	origin: "user" | "agent";
	updated: string;
}

export function MemoryPage({ space }: { space: Client }) {
	const memory = useLoad(() => space.endpoint<{ entries: Note[] | null; used: number; limit: number }>("memory", "list", {}), []);
	const [edited, edit] = useState<Partial<Note>>();
	const action = useAction();
	const change = (endpoint: string, input: object) => space.endpoint("memory", endpoint, input).then(memory.reload);
	return (
		<Page title="Memory" action={<Button onClick={() => edit({})}>Add a note</Button>}>
			<p class="muted">
				The agent is given these notes at the start of each conversation.{" "}
				{memory.value && `They use ${memory.value.used} of ${memory.value.limit} characters.`}
			</p>
			<Problem error={action.error ?? memory.error} />
			{memory.value?.entries?.map((note) => (
				<article key={note.id} class="card stack">
					<p class="plain">{note.text}</p>
					<div class="row">
						<span class="grow muted">
							{note.origin === "agent" ? "By the agent" : "By you"}, {moment(note.updated)}
						</span>
						<Button onClick={() => edit(note)}>Edit</Button>
						<Button
							class="danger"
							onClick={() => confirm("Remove this note?") && action.run(() => change("remove", { id: note.id }))}
						>
							Remove
						</Button>
					</div>
				</article>
			))}
			{edited && (
				<Dialog
					title={edited.text ? "Edit the note" : "Add a note"}
					verb="Save"
					onSubmit={({ text }) => change(edited.text ? "replace" : "add", { id: edited.id, text })}
					onClose={() => edit(undefined)}
				>
					<Field label="Note" name="text" value={edited.text} rows={4} required />
				</Dialog>
			)}
		</Page>
	);
}
