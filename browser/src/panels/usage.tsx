import type { Budget, Spend } from "perdure/client";
import { cost, count, dollars, duration } from "../text/format.ts";

interface FigureProps {
	label: string;
	used: number;
	/** Zero or less is no limit. */
	limit: number | undefined;
	format(n: number): string;
	shown?: string;
}

function Figure({ label, used, limit = 0, format, shown = format(used) }: FigureProps) {
	return (
		<div class="figure">
			<span>{label}</span>
			<span>
				{shown} {limit > 0 && <span class="muted">of {format(limit)}</span>}
			</span>
			{limit > 0 && shown !== "unknown" && <progress aria-label={`${label} against the budget`} value={used} max={limit} />}
		</div>
	);
}

/** Spending, beside its budget where there is one. */
export function Usage({ title, spend, budget = {} }: { title: string; spend: Spend; budget?: Budget }) {
	return (
		<section class="stack" aria-label={title}>
			<h2>{title}</h2>
			<Figure label="Turns" used={spend.turns} limit={budget.turns} format={count} />
			<Figure label="Tokens" used={(spend.input ?? 0) + (spend.output ?? 0)} limit={budget.tokens} format={count} />
			<Figure label="Cost" used={spend.cost.usd ?? 0} limit={budget.usd} format={dollars} shown={cost(spend.cost)} />
			<Figure label="Time" used={spend.seconds} limit={budget.seconds} format={duration} />
		</section>
	);
}

export function total(spends: Spend[]): Spend {
	const sum = (part: (spend: Spend) => number | undefined) => spends.reduce((sum, spend) => sum + (part(spend) ?? 0), 0);
	return {
		turns: sum((spend) => spend.turns),
		input: sum((spend) => spend.input),
		output: sum((spend) => spend.output),
		seconds: sum((spend) => spend.seconds),
		cost: { usd: sum((spend) => spend.cost.usd), unknown: spends.some((spend) => spend.cost.unknown) },
	};
}
