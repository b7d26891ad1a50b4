import type { Client } from "perdure/client";
import { useState } from "preact/hooks";
import { Badge, Button, Dialog, Field, Page, Problem, type Values } from "../controls.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { href } from "../place.ts";
import { moment } from "../text/format.ts";

const TIMINGS = {
	cron: { label: "On a cron schedule", field: "Cron expression", hint: "0 9 * * 1-5" },
	every: { label: "At an interval", field: "Interval", hint: "90m or 24h" },
	at: { label: "Once", field: "Time", hint: "2030-01-31T09:00" },
};
type Timing = keyof typeof TIMINGS;

interface Schedule extends Partial<Record<Timing | "zone" | "conversation" | "folder" | "webhook" | "reason" | "next", string>> {
	name: string;
	prompt: string;
	status: "active" | "paused" | "finished";
	running?: boolean;
	last?: { due: string; status: string; reason?: string; delivery?: string };
}

const timingOf = (schedule: Partial<Schedule>): Timing => (schedule.every ? "every" : schedule.at ? "at" : "cron");

function Editor({
	schedule,
	onSave,
	onClose,
}: {
	schedule: Partial<Schedule>;
	onSave(spec: Values): Promise<unknown>;
	onClose(): void;
}) {
	const [timing, setTiming] = useState(timingOf(schedule));
	const zone = schedule.name ? schedule.zone : Intl.DateTimeFormat().resolvedOptions().timeZone;
	return (
		<Dialog title={schedule.name ? "Edit the schedule" : "New schedule"} verb="Save" onSubmit={onSave} onClose={onClose}>
			<Field label="Name" name="name" value={schedule.name} hint="daily-summary" readOnly={!!schedule.name} required />
			<Field label="Prompt" name="prompt" value={schedule.prompt} rows={3} required />
			<label>
				When
				<select value={timing} onChange={(event) => setTiming(event.currentTarget.value as Timing)}>
					{Object.entries(TIMINGS).map(([value, { label }]) => (
						<option key={value} value={value}>
							{label}
						</option>
					))}
				</select>
			</label>
			<Field
				key={timing}
				label={TIMINGS[timing].field}
				name={timing}
				value={schedule[timing]}
				hint={TIMINGS[timing].hint}
				required
			/>
			<Field label="Time zone" name="zone" value={zone} hint="UTC" />
			<Field label="Conversation" name="conversation" value={schedule.conversation} hint="One of its own" />
			<Field label="Webhook for the answer" name="webhook" value={schedule.webhook} hint="None" />
		</Dialog>
	);
}

export function SchedulesPage({ space }: { space: Client }) {
	const list = useLoad(() => space.endpoint<{ schedules: Schedule[] | null }>("schedule", "list", {}), []);
	const schedules = list.value?.schedules ?? [];
	const [edited, edit] = useState<Partial<Schedule>>();
	const action = useAction();
	const change = (endpoint: string, input: object) => space.endpoint("schedule", endpoint, input).then(list.reload);
	const save = async (spec: Values) => {
		if (!edited?.name && schedules.some(({ name }) => name === spec.name)) throw new Error("A schedule has that name already.");
		await change("save", { ...spec, folder: edited?.folder });
	};
	return (
		<Page title="Schedules" action={<Button onClick={() => edit({})}>New schedule</Button>}>
			<p class="muted">A schedule sends its prompt to a conversation at set times.</p>
			<Problem error={action.error ?? list.error} />
			{schedules.map((schedule) => {
				const { name, status, last } = schedule;
				const run = (endpoint: string) => action.run(() => change(endpoint, { name }));
				return (
					<article key={name} class="card stack" aria-label={name}>
						<div class="row">
							<h2 class="grow">{name}</h2>
							<code>{[timingOf(schedule), schedule[timingOf(schedule)], schedule.zone].join(" ")}</code>
							<Badge status={schedule.running ? "running" : status} />
						</div>
						<p class="plain">{schedule.prompt}</p>
						<p class="muted">
							{schedule.reason && `(${schedule.reason}) `}
							{schedule.next && `Next: ${moment(schedule.next)}. `}
							{last && (
								<a href={href({ conversation: schedule.conversation || `schedule-${name}` })}>
									Last: {[moment(last.due), last.status, last.reason, last.delivery].filter(Boolean).join(", ")}
								</a>
							)}
						</p>
						<div class="row end">
							<Button onClick={() => run("run")}>Run now</Button>
							{status === "active" && <Button onClick={() => run("pause")}>Pause</Button>}
							{status === "paused" && <Button onClick={() => run("resume")}>Resume</Button>}
							<Button onClick={() => edit(schedule)}>Edit</Button>
							<Button class="danger" onClick={() => confirm(`Delete the schedule ${name}?`) && run("delete")}>
								Delete
							</Button>
						</div>
					</article>
				);
			})}
			{edited && <Editor schedule={edited} onSave={save} onClose={() => edit(undefined)} />}
		</Page>
	);
}
