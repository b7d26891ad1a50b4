// The options of a test, and the limits that Cloudflare enforces in production and a local workerd does not.
import { isolateBudget, MemoryBudget } from "perdure/cloudflare";
import module from "./agent.wasm";

declare const TEST_OPTIONS: {
	heartbeatMs?: number;
	afterResponseMs?: number;
	budgetMiB?: number;
	instanceMiB?: number;
	subrequests?: number;
};

const { budgetMiB, instanceMiB, ...times } = TEST_OPTIONS;

export const options = {
	module,
	...times,
	budget: budgetMiB ? new MemoryBudget(budgetMiB * 2 ** 20) : isolateBudget,
	...(instanceMiB ? { maxMemoryBytes: instanceMiB * 2 ** 20 } : {}),
};

const size = (value: unknown) => new TextEncoder().encode(String(value)).length;

/** A row is a key and the value after it, so no two neighbouring parameters may reach its limit. */
export function enforceLimits(sql: string, args: unknown[]): void {
	if (size(sql) > 100_000) throw new Error("statement too long: SQLITE_TOOBIG");
	if (args.length > 100) throw new Error("too many SQL variables: SQLITE_ERROR");
	const sizes = args.map(size);
	if (sizes.some((n, i) => n + (sizes[i - 1] ?? 0) > 2_000_000)) throw new Error("string or blob too big: SQLITE_TOOBIG");
}
