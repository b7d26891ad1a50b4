// The constants of the ABI. Their meaning is in docs/abi.md.

export const ABI_VERSION = 1;

/** How many bytes of one body may be sent and not yet credited. */
export const WINDOW = 256 << 10;

export const Kind = {
	start: 1,
	request: 2,
	response: 3,
	data: 4,
	end: 5,
	credit: 6,
	abort: 7,
	call: 8,
	reply: 9,
	suspend: 10,
} as const;

export const BodyMode = { none: 0, inline: 1, stream: 2 } as const;

/** The two wake times that are not times. */
export const Wake = { never: 0, busy: 1 } as const;

const VERSION_EXPORT = "perdure_abi_";

/** Refuses a module that does not speak this host's ABI, before any of its code runs. */
export function checkModule(module: WebAssembly.Module): void {
	const marker = WebAssembly.Module.exports(module).find(({ name }) => name.startsWith(VERSION_EXPORT));
	if (!marker) {
		throw new Error(
			"the module is not a Perdure agent: build a program that calls perdure.App with GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared",
		);
	}
	const version = marker.name.slice(VERSION_EXPORT.length);
	if (version !== String(ABI_VERSION)) {
		throw new Error(
			`the module speaks Perdure ABI "${version}" and this host speaks ABI ${ABI_VERSION}: build both from the same release`,
		);
	}
}
