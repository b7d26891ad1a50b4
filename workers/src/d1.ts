// The Worker that keeps every space in one D1 database.
import { d1Worker } from "perdure/cloudflare";
import module from "./agent.wasm";

export default d1Worker({ module });
