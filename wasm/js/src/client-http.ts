// Requests, their errors and their retries.

export interface ClientOptions {
	/** Where the server is, such as "https://agent.example.com". */
	url: string;
	/** A function is asked before each request, so it can renew a token that expires. */
	token?: string | (() => string | Promise<string>);
	/** The default is "default". */
	space?: string;
	/** Replaces the global fetch. */
	fetch?: (request: Request) => Promise<Response>;
}

export interface RequestOptions {
	query?: Record<string, string | number | boolean | undefined>;
	/** Sent as JSON, unless it is a Blob. */
	body?: unknown;
	signal?: AbortSignal;
}

/** The server's refusal. */
export class ApiError extends Error {
	override name = "ApiError";
	readonly status: number;
	readonly code: string;

	constructor(status: number, code: string, message: string) {
		super(message);
		this.status = status;
		this.code = code;
	}
}

/** The server could not be reached, or the connection broke. */
export class ConnectionError extends Error {
	override name = "ConnectionError";

	constructor(cause: unknown) {
		super(`the connection failed: ${cause instanceof Error ? cause.message : cause}`, { cause });
	}
}

/** Whether the same request may succeed later. */
export function passing(error: unknown): error is ApiError | ConnectionError {
	return error instanceof ConnectionError || (error instanceof ApiError && [408, 429, 502, 503, 504].includes(error.status));
}

/** Waits longer after each failure in a row: from a tenth of a second up to ten. */
export function backOff(failures: number, signal?: AbortSignal): Promise<void> {
	signal?.throwIfAborted();
	return new Promise((resolve, reject) => {
		const stop = () => {
			clearTimeout(timer);
			reject(signal?.reason);
		};
		const timer = setTimeout(
			() => {
				signal?.removeEventListener("abort", stop);
				resolve();
			},
			Math.min(100 * 2 ** failures, 10_000) * (0.5 + Math.random() / 2),
		);
		signal?.addEventListener("abort", stop, { once: true });
	});
}

/** Tries something that is safe to repeat until it succeeds, is refused, or has no attempts left. */
export async function retrying<T>(attempts: number, signal: AbortSignal | undefined, attempt: () => Promise<T>): Promise<T> {
	for (let failures = 0; ; failures++) {
		try {
			return await attempt();
		} catch (error) {
			if (!passing(error) || failures + 1 >= attempts) throw error;
			await backOff(failures, signal);
		}
	}
}

/** Gives what a network operation gives, or else a {@link ConnectionError} or the signal's reason. */
export async function connected<T>(operation: Promise<T>, signal?: AbortSignal): Promise<T> {
	try {
		return await operation;
	} catch (error) {
		signal?.throwIfAborted();
		throw new ConnectionError(error);
	}
}

/** Makes a name one part of a path. */
export function segment(name: string): string {
	// A URL parser would resolve these, however they are escaped, and reach another route.
	if (["", ".", ".."].includes(name)) throw new TypeError(`"${name}" cannot be a name in a URL`);
	return encodeURIComponent(name);
}

/** Sends one request, and throws an {@link ApiError} unless it succeeds. */
export async function send(client: ClientOptions, method: string, path: string, options: RequestOptions): Promise<Response> {
	const { query = {}, body, signal } = options;
	const url = new URL(client.url.replace(/\/$/, "") + path);
	for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));
	const headers = new Headers();
	const token = typeof client.token === "function" ? await client.token() : client.token;
	if (token) headers.set("authorization", `Bearer ${token}`);
	if (body !== undefined) headers.set("content-type", body instanceof Blob ? "application/octet-stream" : "application/json");
	const content = body === undefined || body instanceof Blob ? body : JSON.stringify(body);
	const request = new Request(url, { method, headers, signal, body: content });
	const response = await connected((client.fetch ?? fetch)(request), signal);
	if (response.ok) return response;
	// A proxy's error is not our JSON.
	const { error } = ((await response.json().catch(() => null)) ?? {}) as { error?: { code?: string; message?: string } };
	throw new ApiError(response.status, error?.code ?? "http", error?.message ?? `the server answered ${response.status}`);
}
