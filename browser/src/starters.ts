// Messages that the scripted model can act on. One that starts with "script" lists the steps to play.
import type { Starter } from "./conversation/welcome.tsx";

const script = (id: string, ...steps: object[]) => `script id=${id} ${JSON.stringify(steps)}`;

const step = (n: number) => ({
	text: `Step ${n} of 5. Reload the page whenever you like.`,
	tool: "write",
	args: { path: `step-${n}.txt`, content: `Step ${n} ran.\n` },
	delay_ms: 2000,
});

export const STARTERS: Starter[] = [
	{ label: "Show the file tools", text: "Show me the file tools." },
	{
		label: "Start a slow run, to reload",
		text: script("slow-run", ...[1, 2, 3, 4, 5].map(step), { text: "All five steps ran, each of them **once**." }),
	},
	{
		label: "Ask me a question",
		text: script(
			"question",
			{ tool: "ask_user", args: { question: "Tea or coffee?", choices: ["Tea", "Coffee"] } },
			{ echo_last_result: true },
		),
	},
];
