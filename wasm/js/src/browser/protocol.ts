// What a page and its worker say to each other, beside requests.
import type { BudgetStats } from "../budget.ts";
import type { Fields } from "../bytes.ts";
import type { Message } from "./peer.ts";

/** The channel on which a driver tells every page whether the quota refuses its writes. */
export const QUOTA_CHANNEL = "perdure-quota";
export type QuotaNotice = { space: string; full: boolean };

export interface WorkerSettings {
	module: string | WebAssembly.Module;
	vars: Fields;
	resume: boolean;
	heartbeatMs?: number | undefined;
	maxMemoryBytes?: number | undefined;
}

export type ToWorker = Message | { kind: "start"; settings: WorkerSettings } | { kind: "close" } | { kind: "stats" };

export type ToPage =
	| Message
	| { kind: "ready" }
	| { kind: "failed"; error: string }
	| { kind: "closed" }
	| { kind: "role"; space: string; driving: boolean }
	| { kind: "stats"; stats: BudgetStats };
