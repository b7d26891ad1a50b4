// The host for Node 24 and later, on node:sqlite.
export * from "../index.ts";
export { type FileSpaceOptions, type ListenOptions, loadModule, NodeHost, type NodeHostOptions, openSpace } from "./host.ts";
export { listener, nodeTransport } from "./http.ts";
