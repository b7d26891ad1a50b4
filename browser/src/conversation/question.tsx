import type { Answer, Client, Question } from "perdure/client";
import { Button, Problem, submitted } from "../controls.tsx";
import { useAction } from "../hooks.ts";
import { Arguments } from "./call.tsx";

/** A call that waits for approval, or a question that waits for words. */
export function QuestionCard({ question, space }: { question: Question; space: Client }) {
	const action = useAction();
	const answer = (answer: Answer) => action.run(() => space.answer(question.id, answer));
	const asker = question.subagent ? "A subagent" : "The agent";
	const title = question.approval ? `${asker} asks to run ${question.tool}` : `${asker} has a question`;
	const prompt = question.approval ? "Why not?" : "Your answer";
	return (
		<form
			class="question stack"
			aria-label={title}
			onSubmit={(event) => answer({ approve: question.approval ? false : undefined, text: submitted(event).text })}
		>
			<h2>{title}</h2>
			{question.text && <p class="plain">{question.text}</p>}
			{question.approval && <Arguments tool={question.tool} args={question.args} />}
			<div class="row">
				{question.approval && (
					<Button class="primary" onClick={() => answer({ approve: true })}>
						Approve
					</Button>
				)}
				{question.choices?.map((choice) => (
					<Button key={choice} onClick={() => answer({ text: choice })}>
						{choice}
					</Button>
				))}
				<input name="text" aria-label={prompt} placeholder={prompt} required={!question.approval} autocomplete="off" />
				<button type="submit">{question.approval ? "Deny" : "Answer"}</button>
			</div>
			<Problem error={action.error} />
		</form>
	);
}
