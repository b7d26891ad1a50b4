// The Worker that keeps each space in a Durable Object.
import { type ObjectEnv, objectWorker, SpaceObject } from "perdure/cloudflare";
import module from "./agent.wasm";

export class Space extends SpaceObject<ObjectEnv> {
	constructor(ctx: DurableObjectState, env: ObjectEnv) {
		super(ctx, env, { module });
	}
}

export default objectWorker({ module });
