// Perdure natively, on a SQLite file. full=1 uses synchronous=FULL, the default outside this benchmark.
import { kit } from "../lib/driver.js";
import { driveProcess } from "./process.ts";

await driveProcess("native", () => [kit("build", "perdure-native")]);
