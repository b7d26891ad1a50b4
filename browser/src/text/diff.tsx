import { structuredPatch } from "diff";

/** Past this many changed lines, an edit is shown as all of the old text and all of the new. */
const MAX_EDITS = 1000;

const prefixed = (mark: string, text: string): string[] =>
	(text ? text.replace(/\n$/, "").split("\n") : []).map((line) => mark + line);

/** The lines of a unified diff, without the names of the files. */
export const linesOfPatch = (patch: string): string[] =>
	patch
		.replace(/^--- .*\n\+\+\+ .*\n/, "")
		.replace(/\n$/, "")
		.split("\n");

/** The lines of the diff that an edit would make, with every line of both texts. */
export function linesOfEdit(before: string, after: string): string[] {
	const patch = structuredPatch("", "", `${before}\n`, `${after}\n`, "", "", { context: Infinity, maxEditLength: MAX_EDITS });
	return patch?.hunks[0]?.lines ?? [...prefixed("-", before), ...prefixed("+", after)];
}

export const linesOfWrite = (content: string): string[] => prefixed("+", content);

export function Diff({ lines }: { lines: string[] }) {
	// Neighbours of one kind share an element, so that a long file is not as many elements as lines.
	const runs: { mark: string; lines: string[] }[] = [];
	for (const line of lines) {
		const mark = line.charAt(0);
		if (runs.at(-1)?.mark !== mark) runs.push({ mark, lines: [] });
		runs.at(-1)?.lines.push(line);
	}
	return (
		<pre class="diff">
			{runs.map(({ mark, lines }, i) => {
				const Tag = mark === "+" ? "ins" : mark === "-" ? "del" : "span";
				return (
					<Tag key={i} class={mark === "@" ? "hunk" : undefined}>
						{lines.join("\n")}
					</Tag>
				);
			})}
		</pre>
	);
}
