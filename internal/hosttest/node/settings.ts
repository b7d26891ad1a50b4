// What package hosttest passes to its Node scripts.
export const settings: {
	dir: string;
	port: number;
	module: string;
	compatibility: string;
	vars: Record<string, string>;
	options: { heartbeatMs?: number; budgetMiB?: number; instanceMiB?: number };
} = JSON.parse(process.env.SETTINGS as string);
