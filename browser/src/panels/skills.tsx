import type { Client } from "perdure/client";
import { useState } from "preact/hooks";
import { Badge, Button, Dialog, Field, Page, Problem } from "../controls.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { moment } from "../text/format.ts";

interface Skill extends Partial<Record<"shadowed" | "pinned" | "archived", boolean>> {
	name: string;
	description: string;
	source: "workspace" | "user" | "space";
	path?: string;
	version?: number;
	uses?: number;
	body?: string;
	versions?: { version: number; origin: string; note?: string; created: string }[];
}

interface CardProps {
	space: Client;
	skill: Skill;
	onChange(endpoint: string, input: object): void;
	onEdit(skill: Skill): void;
}

function Contents({ space, skill, onChange, onEdit }: CardProps) {
	const { name, source, version, pinned, archived } = skill;
	const { value: whole, error } = useLoad(() => space.endpoint<Skill>("skills", "get", { name, source }), [version]);
	if (!whole) return <Problem error={error} />;
	return (
		<div class="stack">
			<pre class="output">{whole.body}</pre>
			{whole.versions?.map((past) => (
				<div key={past.version} class="row muted">
					<span class="grow">
						{[`Version ${past.version} by the ${past.origin}`, moment(past.created), past.note].filter(Boolean).join(", ")}
					</span>
					{past.version !== version && (
						<Button onClick={() => onChange("rollback", { name, version: past.version })}>Restore</Button>
					)}
				</div>
			))}
			{source === "space" ? (
				<div class="row end">
					<Button onClick={() => onEdit(whole)}>Edit</Button>
					<Button onClick={() => onChange("pin", { name, pinned: !pinned })}>{pinned ? "Unpin" : "Pin"}</Button>
					<Button onClick={() => onChange("archive", { name, archived: !archived })}>
						{archived ? "Bring back" : "Archive"}
					</Button>
				</div>
			) : (
				<p class="muted">To change it, edit {skill.path ?? "its file"}.</p>
			)}
		</div>
	);
}

function Card(props: CardProps) {
	const { skill } = props;
	const [open, setOpen] = useState(false);
	return (
		<article class="card stack" aria-label={skill.name}>
			<div class="row">
				<h2 class="grow">{skill.name}</h2>
				{!!skill.uses && <span class="muted">{skill.uses === 1 ? "used once" : `used ${skill.uses} times`}</span>}
				{(["shadowed", "pinned", "archived"] as const).map((mark) => skill[mark] && <Badge key={mark} status={mark} />)}
				<Badge status={skill.source} />
				<Button onClick={() => setOpen(!open)}>{open ? "Close" : "Open"}</Button>
			</div>
			<p>{skill.description}</p>
			{open && <Contents {...props} />}
		</article>
	);
}

export function SkillsPage({ space }: { space: Client }) {
	const list = useLoad(
		() => space.endpoint<{ skills: Skill[] | null; problems?: string[] }>("skills", "list", { archived: true }),
		[],
	);
	const [edited, edit] = useState<Partial<Skill>>();
	const action = useAction();
	const change = (endpoint: string, input: object) => space.endpoint("skills", endpoint, input).then(list.reload);
	return (
		<Page title="Skills" action={<Button onClick={() => edit({})}>New skill</Button>}>
			<p class="muted">A skill is a procedure that the agent reads when its description fits the task.</p>
			<Problem error={action.error ?? list.error ?? list.value?.problems?.join("; ")} />
			{list.value?.skills?.map((skill) => (
				<Card
					key={`${skill.source}/${skill.name}`}
					space={space}
					skill={skill}
					onEdit={edit}
					onChange={(...what) => action.run(() => change(...what))}
				/>
			))}
			{edited && (
				<Dialog
					title={edited.name ? "Edit the skill" : "New skill"}
					verb="Save"
					onSubmit={(skill) => change("save", skill)}
					onClose={() => edit(undefined)}
				>
					<Field label="Name" name="name" value={edited.name} hint="release-notes" readOnly={!!edited.name} required />
					<Field
						label="Description"
						name="description"
						value={edited.description}
						hint="What it does, and when to use it"
						required
					/>
					<Field label="Instructions" name="body" value={edited.body} rows={10} required />
				</Dialog>
			)}
		</Page>
	);
}
