import type { Client } from "perdure/client";
import type { ComponentChildren } from "preact";
import type { Starter } from "./conversation/welcome.tsx";

/** What differs between a UI that a server hosts and one whose agent runs in the page. */
export interface Backend {
	client(space: string): Client;
	/** The names of the spaces, if the API cannot list them. */
	spaces?(): string[];
	signOut?: () => void;
	/** Shown above every page. */
	banner?: ComponentChildren;
	starters?: Starter[];
}
