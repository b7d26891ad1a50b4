// What the drivers and the measured programs agree on.

export type Params = Record<string, number>;
export type Figures = Record<string, number>;

export interface Job {
	workload: string;
	params: Params;
	prefix: string;
}

/** What the kit's `drive` gives a driver. */
export interface Case {
	workload: string;
	params: Params;
	dir: string;
	modelUrl: string;
}

export const MIB = 2 ** 20;
const TOKEN = "benchmark";

export const variables = (modelUrl: string, full = false): Record<string, string> => ({
	PERDURE_TOKEN: TOKEN,
	PERDURE_MODEL: "openai-compatible/scripted",
	PERDURE_CONTEXT_WINDOW: "1000000000",
	PERDURE_SYNCHRONOUS: full ? "full" : "normal",
	PERDURE_LOG: "warn",
	OPENAI_BASE_URL: modelUrl,
	OPENAI_API_KEY: "unused",
});

/** The request of the HTTP API that runs a job. */
export const request = (space: string, job: Partial<Job>) => ({
	method: "POST",
	url: `http://127.0.0.1/v1/spaces/${space}/extensions/bench/run`,
	headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
	body: new TextEncoder().encode(JSON.stringify({ workload: "open", ...job })),
});

export async function figuresOf(response: Response): Promise<Figures> {
	const text = await response.text();
	if (!response.ok) throw new Error(text);
	return JSON.parse(text);
}
