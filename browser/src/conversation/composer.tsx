import type { Client, Conversation, ConversationInfo } from "perdure/client";
import { useEffect, useRef, useState } from "preact/hooks";
import { Button, Problem } from "../controls.tsx";
import { useAction } from "../hooks.ts";
import { Icon } from "../icon.tsx";
import { randomName } from "../place.ts";

interface ComposerProps {
	space: Client;
	conversation: Conversation;
	/** Where the draft is kept, so that it outlives a reload. */
	draftKey: string;
	info: ConversationInfo | undefined;
	model: string | undefined;
}

export function Composer({ space, conversation, draftKey, info, model }: ComposerProps) {
	const [text, setText] = useState(() => sessionStorage.getItem(draftKey) ?? "");
	const field = useRef<HTMLTextAreaElement>(null);
	// Sending the same draft again, after an answer that was lost, must not make a second message.
	const attempt = useRef({ text: "", id: "" });
	const [sending, steering] = [useAction(), useAction()];
	const busy = !!info && info.status !== "idle";
	const ended = !busy && (info?.last?.status === "failed" || info?.last?.status === "cancelled");
	const queue = info?.queue ?? [];

	useEffect(() => {
		if (matchMedia("(pointer: fine)").matches) field.current?.focus();
	}, []);
	const edit = (text: string) => {
		setText(text);
		if (text) sessionStorage.setItem(draftKey, text);
		else sessionStorage.removeItem(draftKey);
	};
	const send = (when_busy: "steer" | "follow_up") =>
		sending.run(async () => {
			if (!text.trim()) return;
			if (attempt.current.text !== text) attempt.current = { text, id: randomName(16) };
			await conversation.send({ text, when_busy, request_id: attempt.current.id });
			attempt.current.text = "";
			// The draft goes only once it is stored, and whatever was typed meanwhile stays.
			const typed = field.current?.value ?? text;
			edit(typed.startsWith(text) ? typed.slice(text.length) : typed);
		});
	const onKeyDown = (event: KeyboardEvent) => {
		if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
		event.preventDefault();
		void send(event.altKey ? "follow_up" : "steer");
	};

	return (
		<div class="column stack dock">
			<Problem error={sending.error ?? steering.error} />
			{queue.length > 0 && (
				<div class="row muted">
					<span class="grow">
						{queue.length === 1 ? "1 message waits its turn." : `${queue.length} messages wait their turn.`}
					</span>
					<Button onClick={() => steering.run(() => space.withdraw(queue.at(-1) as string))}>Withdraw the last</Button>
				</div>
			)}
			<div class="composer">
				<textarea
					ref={field}
					aria-label="Message"
					placeholder={busy ? "Steer the run, or queue a message" : "Ask for something"}
					value={text}
					onInput={(event) => edit(event.currentTarget.value)}
					onKeyDown={onKeyDown}
				/>
				<div class="row">
					<span class="grow clip muted">{model}</span>
					{ended && <Button onClick={() => steering.run(() => conversation.send({ continue: true }))}>Continue</Button>}
					{busy && (
						<Button onClick={() => steering.run(() => conversation.abort())}>
							<Icon name="stop" /> Stop
						</Button>
					)}
					{busy && text.trim() && <Button onClick={() => send("follow_up")}>Queue</Button>}
					<button type="button" class="primary" disabled={sending.busy || !text.trim()} onClick={() => send("steer")}>
						<Icon name="send" /> {busy ? "Steer" : "Send"}
					</button>
				</div>
			</div>
		</div>
	);
}
