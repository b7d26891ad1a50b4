// Unfinished tasks as a tree, and under a conversation its subagents with theirs.
import type { Client, ConversationInfo, TaskInfo } from "perdure/client";
import { Badge, IconButton, Problem } from "../controls.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { href } from "../place.ts";
import { moment } from "../text/format.ts";

/** The most tasks that are read for one tree. */
export const MAX_TASKS = 1000;

type Families = Map<string | undefined, TaskInfo[]>;

function Branch({ families, parent, onAbort }: { families: Families; parent?: string; onAbort(id: string): void }) {
	const tasks = families.get(parent);
	return tasks ? (
		<ul class="tree">
			{tasks.map((task) => (
				<li key={task.id}>
					<div class="row">
						<span class="grow clip" title={task.id}>
							{task.name.replace(/^core\./, "")} <span class="muted">{task.phase}</span>
						</span>
						{!!task.crashes && <Badge status="recovered" />}
						<Badge status={task.status} />
						<IconButton icon="close" label={`Abort ${task.name}`} onClick={() => onAbort(task.id)} />
					</div>
					<p class="muted">{[task.reason, task.note, task.until && `until ${moment(task.until)}`].filter(Boolean).join(", ")}</p>
					<Branch families={families} parent={task.id} onAbort={onAbort} />
				</li>
			))}
		</ul>
	) : null;
}

export function TaskTree({ space, tasks, onChange }: { space: Client; tasks: TaskInfo[]; onChange(): void }) {
	const action = useAction();
	const ids = new Set(tasks.map(({ id }) => id));
	const families = Map.groupBy(tasks, ({ parent }) => (parent && ids.has(parent) ? parent : undefined));
	const abort = (id: string) =>
		confirm("Abort this task and its children?") && action.run(() => space.abortTask(id).then(onChange));
	return (
		<>
			<Branch families={families} onAbort={abort} />
			<Problem error={action.error} />
		</>
	);
}

interface WorkProps {
	space: Client;
	info: ConversationInfo;
	tasks: TaskInfo[];
	onChange(): void;
}

export function Work({ space, info, tasks, onChange }: WorkProps) {
	const subagents = useLoad(() => space.conversations({ parent: info.name }), [tasks]).value?.conversations ?? [];
	const own = tasks.filter(({ scope }) => scope === info.id);
	return (
		<div>
			<TaskTree space={space} tasks={own} onChange={onChange} />
			{own.length + subagents.length === 0 && <p class="muted">Nothing is under way.</p>}
			<ul class="tree">
				{subagents.map((subagent) => (
					<li key={subagent.id}>
						<div class="row">
							<a class="grow clip" href={href({ conversation: subagent.name })}>
								{subagent.title || "Subagent"}
							</a>
							<Badge status={subagent.status} />
						</div>
						{subagent.status !== "idle" && <Work space={space} info={subagent} tasks={tasks} onChange={onChange} />}
					</li>
				))}
			</ul>
		</div>
	);
}
