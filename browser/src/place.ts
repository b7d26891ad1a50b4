// Where in the UI a person is. It is kept in the address, so that a reload or a link comes back to it.
import { signal } from "@preact/signals";

interface Place {
	space: string;
	conversation?: string | undefined;
	page?: string | undefined;
}

/** Random enough for a name or a request id. crypto.randomUUID is missing from pages on plain HTTP. */
export const randomName = (bytes: number): string =>
	Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export const conversationName = (): string => `chat-${new Date().toISOString().slice(0, 10)}-${randomName(4)}`;

/** An address that names no place is given a new conversation, which is stored at its first message. */
function read(): Place {
	const fragment = new URLSearchParams(location.hash.slice(1));
	if (!fragment.get("conversation") && !fragment.get("page")) {
		fragment.set("conversation", conversationName());
		history.replaceState(null, "", `#${fragment}`);
	}
	const [space, conversation, page] = ["space", "conversation", "page"].map((name) => fragment.get(name) || undefined);
	return { space: space ?? "default", conversation, page };
}

export const place = signal(read());
addEventListener("hashchange", () => {
	place.value = read();
});

export function href(to: Partial<Place>): string {
	const parts = Object.entries({ space: place.peek().space, ...to }).filter((part): part is [string, string] => !!part[1]);
	return `#${new URLSearchParams(parts)}`;
}

export function go(to: Partial<Place>): void {
	location.hash = href(to);
}

/** Takes a token out of the address, so that it stays in no history entry or bookmark. */
export function takeToken(): string | undefined {
	const fragment = new URLSearchParams(location.hash.slice(1));
	const token = fragment.get("token");
	if (token === null) return undefined;
	fragment.delete("token");
	history.replaceState(null, "", `#${fragment}`);
	return token;
}
