// Numbers, times and raw text as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (n: number): string => compact.format(n);

export const dollars = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

/** A price that is not known is never shown as zero. */
export function cost({ usd = 0, unknown }: { usd?: number; unknown?: boolean }): string {
	if (!unknown) return dollars(usd);
	return usd > 0 ? `${dollars(usd)} + unknown` : "unknown";
}

export function duration(seconds: number): string {
	if (seconds < 90) return `${Math.round(seconds)} s`;
	return seconds < 3600 ? `${Math.round(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export const moment = (time: string): string => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function age(time: string): string {
	const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
	if (minutes < 1) return "now";
	if (minutes < 60) return `${minutes}m`;
	return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}

/** Spells out the characters that would hide or reorder what a person is asked to approve. */
export const spelledOut = (text: string): string =>
	text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

const COLOUR = new RegExp(`${String.fromCharCode(27)}\\[[0-9;?]*[A-Za-z]`, "g");

/** A command's output without the codes that a terminal would take as colours. */
export const uncoloured = (text: string): string => text.replace(COLOUR, "");

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
