// The part of the host that needs nothing but web APIs. A host for a new platform is built from it.
export { ABI_VERSION, Wake } from "./abi.ts";
export { Alarm, type AlarmClock, type AlarmOptions, TimedSpace } from "./alarm.ts";
export { type BudgetOptions, type BudgetStats, MemoryBudget } from "./budget.ts";
export { type Bytes, type Fields, Reader, Writer } from "./bytes.ts";
export { Gate } from "./gate.ts";
export {
	type Fetch,
	fetchTransport,
	type HostRequest,
	type HostResponse,
	type Source,
	type Transport,
} from "./http.ts";
export type { Level, Log } from "./instance.ts";
export type { Port, Ports } from "./link.ts";
export { type HostOptions, Space, type SpaceOptions } from "./space.ts";
