// The JSON of the HTTP API. Times are RFC 3339 text.

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
export type Status = "idle" | "queued" | "running" | "waiting" | "done" | "failed" | "cancelled";
export type Action = "read" | "send" | "approve" | "admin";

export interface Image {
	media_type: string;
	/** Base64. */
	data: string;
}

export interface Input {
	text?: string;
	images?: Image[];
	/** The same id again gives the first submission. The client makes one if there is none. */
	request_id?: string;
	when_busy?: "follow_up" | "steer" | "reject";
	answer_schema?: Json;
	/** In place of text, goes on with a run that failed or was cancelled. */
	continue?: boolean;
}

export interface ToolCall {
	id: string;
	name: string;
	args: { [name: string]: Json };
	invalid?: string;
}

export interface Message {
	role: "user" | "assistant" | "tool";
	text?: string;
	images?: Image[];
	reasoning?: string;
	model?: string;
	calls?: ToolCall[];
	call_id?: string;
	name?: string;
	failed?: boolean;
	details?: Json;
}

export interface Entry {
	position: number;
	/** user, assistant, tool and note have a message. Other kinds have data. */
	kind: string;
	time: string;
	submission?: string;
	message?: Message;
	data?: Json;
}

export interface Question {
	id: string;
	conversation: string;
	subagent?: string;
	approval?: boolean;
	tool: string;
	args?: Json;
	text?: string;
	choices?: string[];
	call: string;
	call_id: string;
	created: string;
}

export interface Answer {
	approve?: boolean;
	/** The answer in words, or the reason for a denial. */
	text?: string;
}

export interface SubmissionInfo {
	id: string;
	conversation: string;
	status: Status;
	answer?: string;
	reason?: string;
	questions?: Question[];
	entry?: number;
	answer_entry?: number;
	created?: string;
	ended?: string;
}

export interface Budget {
	turns?: number;
	tokens?: number;
	usd?: number;
	seconds?: number;
}

export interface Spend {
	turns: number;
	input?: number;
	output?: number;
	cache_read?: number;
	cache_write?: number;
	cost: { usd?: number; unknown?: boolean };
	seconds: number;
}

export interface Allowance {
	spend: Spend;
	budget: Budget;
}

export interface Settings {
	model?: string;
	instructions?: string;
	thinking?: string;
	tools?: string[];
	extensions?: string[];
	budget?: Budget;
	approvals?: { tool: string; args?: Record<string, string>; action: "allow" | "ask" | "deny" }[];
	folder?: string;
}

export interface ConversationInfo {
	name: string;
	/** Empty while the conversation does not exist. */
	id: string;
	title?: string;
	status: Status;
	reason?: string;
	parent?: string;
	/** It has had input from a guest, so the stock tools show it nothing of other conversations. */
	isolated?: boolean;
	forked_at?: number;
	created: string;
	updated: string;
	settings: Settings;
	spend?: Record<string, Spend>;
	last_entry?: number;
	last?: SubmissionInfo;
	queue?: string[];
	questions?: Question[];
	run?: Allowance;
}

export interface SpaceInfo {
	name: string;
	model?: string;
	model_error?: string;
	today: Allowance;
}

export interface TaskInfo {
	id: string;
	name: string;
	version: number;
	scope?: string;
	parent?: string;
	background?: boolean;
	status: string;
	phase?: string;
	ending?: string;
	reason?: string;
	note?: string;
	signals?: string[];
	until?: string;
	children?: number;
	attempts?: number;
	crashes?: number;
	created: string;
	updated: string;
}

export interface ExtensionInfo {
	name: string;
	optional?: boolean;
	tools?: string[];
	endpoints?: string[];
}

export interface LiveCall {
	/** The position of the reply, a hyphen, and the call's index in it. */
	key: string;
	tool: string;
	/** The end of what the call has printed. */
	output: string;
}

/** What is happening and is not stored yet. The entry that follows replaces it. */
export interface Live {
	text: string;
	reasoning: string;
	calls: LiveCall[];
}

/** One server-sent event. */
export interface Update {
	cursor?: string;
	reset?: boolean;
	entries?: Entry[];
	more?: boolean;
	info?: ConversationInfo;
	live?: {
		reset?: boolean;
		attempt?: string;
		text?: string;
		reasoning?: string;
		calls?: { key: string; tool: string; output?: string; offset?: number }[];
	};
}
