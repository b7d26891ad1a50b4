import type { Conversation } from "perdure/client";
import { Button, Problem } from "../controls.tsx";
import { useAction } from "../hooks.ts";

/** A message that a new conversation offers to send. */
export interface Starter {
	label: string;
	text: string;
}

export function Welcome({ conversation, starters }: { conversation: Conversation; starters: Starter[] }) {
	const action = useAction();
	return (
		<div class="welcome stack">
			<img src="icon.svg" alt="" width="44" height="44" />
			<h2>What shall we work on?</h2>
			<p class="muted">Every step is stored. Close the page at any moment, and lose nothing.</p>
			<div class="row">
				{starters.map(({ label, text }) => (
					<Button key={label} onClick={() => action.run(() => conversation.send(text))}>
						{label}
					</Button>
				))}
			</div>
			<Problem error={action.error} />
		</div>
	);
}
