// The server under test, which the Go test starts. Its model is scripted.
export const url = process.env.SERVER_URL ?? "";
export const token = process.env.SERVER_TOKEN ?? "";

/** The message that makes the model play these steps. */
export const script = (...steps: object[]) => `script ${JSON.stringify(steps)}`;

/** A step that needs approval. */
export const guardedWrite = (name: string) => ({ tool: "write", args: { path: `guarded/${name}`, content: "x" } });
