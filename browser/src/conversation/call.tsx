// A tool call with its arguments, its output as it comes, and its result.
import type { Image, LiveCall, Message } from "perdure/client";
import { useState } from "preact/hooks";
import { Badge } from "../controls.tsx";
import { Icon } from "../icon.tsx";
import { Diff, linesOfEdit, linesOfPatch, linesOfWrite } from "../text/diff.tsx";
import { spelledOut, uncoloured } from "../text/format.ts";

type Args = Record<string, unknown>;

export function Pictures({ images = [] }: { images?: Image[] | undefined }) {
	// SVG is left out, since it is a document that can hold a script.
	const shown = images.filter(({ media_type }) => /^image\/(png|jpeg|gif|webp)$/.test(media_type));
	return shown.map(({ media_type, data }, i) => (
		<img key={i} class="picture" alt="Attached" src={`data:${media_type};base64,${data}`} />
	));
}

/** Every argument of a call, with nothing hidden, in the form that is easiest to judge. */
export function Arguments({ tool, args }: { tool: string; args: unknown }) {
	const rest = { ...(args as Args) };
	const has = (...names: string[]) => names.every((name) => typeof rest[name] === "string");
	const take = (name: string) => {
		const text = spelledOut(rest[name] as string);
		delete rest[name];
		return text;
	};
	const command = tool === "bash" && has("command") && `$ ${take("command")}`;
	const edit = tool === "edit" && has("path", "old_text", "new_text") && linesOfEdit(take("old_text"), take("new_text"));
	const lines = edit || (tool === "write" && has("path", "content") && linesOfWrite(take("content")));
	return (
		<>
			{command && <pre class="output">{command}</pre>}
			{lines && <Diff lines={[`@@ ${JSON.stringify(take("path"))}`, ...lines]} />}
			{Object.keys(rest).length > 0 && <pre class="output">{spelledOut(JSON.stringify(rest, null, 2))}</pre>}
		</>
	);
}

function gist(args: Args): string {
	const text = [args.command, args.pattern, args.path, ...Object.values(args)].find((value) => typeof value === "string");
	return spelledOut(text?.slice(0, 300) ?? "");
}

interface CallProps {
	tool: string;
	args: unknown;
	result?: Message | undefined;
	live?: LiveCall | undefined;
	/** The state of a call that has no result. */
	pending?: string | undefined;
}

export function Call({ tool, args, result, live, pending }: CallProps) {
	const { diff, exit_code: exitCode } = (result?.details ?? {}) as Args;
	const [chosen, choose] = useState<boolean>();
	const open = chosen ?? (typeof diff === "string" || !!live?.output || (!!result && (tool === "bash" || !!result.failed)));
	const summary = gist((args ?? {}) as Args);
	// The summary line holds a short command whole.
	const repeated = tool === "bash" && summary.length < 40 && !summary.includes("\n");
	return (
		<details class="call" open={open} onToggle={({ currentTarget }) => currentTarget.open !== open && choose(currentTarget.open)}>
			<summary>
				<Icon name="chevron" />
				<b>{tool.slice(0, 64) || "unnamed"}</b>
				<code class="grow clip">{summary}</code>
				{result?.failed && <span class="badge failed">{typeof exitCode === "number" ? `exit ${exitCode}` : "failed"}</span>}
				{!result && pending && <Badge status={pending} />}
			</summary>
			{open && typeof diff === "string" && <Diff lines={linesOfPatch(diff)} />}
			{open && typeof diff !== "string" && (
				<>
					{!repeated && <Arguments tool={tool} args={args} />}
					{result && (
						<div class="output">
							<pre>{uncoloured(result.text ?? "")}</pre>
							<Pictures images={result.images} />
						</div>
					)}
					{!result && live?.output && (
						<div class="output tail">
							<pre>{uncoloured(live.output)}</pre>
						</div>
					)}
				</>
			)}
		</details>
	);
}
