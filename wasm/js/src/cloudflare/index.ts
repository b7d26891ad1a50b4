// The host for Cloudflare Workers: on Durable Objects, or on D1.
export * from "../index.ts";
export { type D1Env, type D1Options, d1Worker } from "./d1.ts";
export { isolateBudget, type WorkerOptions } from "./isolate.ts";
export { type ObjectEnv, type ObjectOptions, type ObjectStorage, objectWorker, SpaceObject } from "./object.ts";
