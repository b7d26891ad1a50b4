// The values of the ABI, as docs/abi.md describes them. Integers are little-endian.

export type Bytes = Uint8Array<ArrayBuffer>;
export type Fields = Record<string, string>;

export const EMPTY: Bytes = new Uint8Array(0);

const encoder = new TextEncoder();
// By default a decoder drops a leading byte-order mark, which here is part of the value.
const decoder = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

export const encode = (text: string): Bytes => encoder.encode(text) as Bytes;
export const decode = (bytes: Uint8Array): string => decoder.decode(bytes);

export const malformed = (why: string): Error => new Error(`malformed ABI frame: ${why}`);

export function join(chunks: readonly Bytes[]): Bytes {
	if (chunks.length <= 1) return chunks[0] ?? EMPTY;
	const joined = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
	let at = 0;
	for (const chunk of chunks) {
		joined.set(chunk, at);
		at += chunk.length;
	}
	return joined;
}

/** Builds a payload. */
export class Writer {
	#bytes: Bytes;
	length = 0;

	constructor(capacity = 64) {
		this.#bytes = new Uint8Array(capacity);
	}

	#reserve(more: number): void {
		if (this.length + more <= this.#bytes.length) return;
		const grown = new Uint8Array(Math.max(this.#bytes.length * 2, this.length + more));
		grown.set(this.written());
		this.#bytes = grown;
	}

	u8(value: number): this {
		this.#reserve(1);
		this.#bytes[this.length++] = value;
		return this;
	}

	u32(value: number): this {
		this.#reserve(4);
		this.patch(this.length, value);
		this.length += 4;
		return this;
	}

	/** Writes a u32 over one that was written before. */
	patch(at: number, value: number): void {
		const bytes = this.#bytes;
		bytes[at] = value;
		bytes[at + 1] = value >>> 8;
		bytes[at + 2] = value >>> 16;
		bytes[at + 3] = value >>> 24;
	}

	i64(value: number): this {
		return this.u32(value).u32(Math.floor(value / 2 ** 32));
	}

	/** Writes bytes with no length before them. */
	raw(bytes: Uint8Array): this {
		this.#reserve(bytes.length);
		this.#bytes.set(bytes, this.length);
		this.length += bytes.length;
		return this;
	}

	bytes(bytes: Uint8Array): this {
		return this.u32(bytes.length).raw(bytes);
	}

	text(text: string): this {
		this.#reserve(4 + text.length * 3);
		const { written } = encoder.encodeInto(text, this.#bytes.subarray(this.length + 4));
		this.u32(written).length += written;
		return this;
	}

	fields(fields: Fields): this {
		const entries = Object.entries(fields);
		this.u32(entries.length);
		for (const [name, value] of entries) this.text(name).text(value);
		return this;
	}

	/** What has been written, as a view of the writer's own buffer. */
	written(): Bytes {
		return this.#bytes.subarray(0, this.length);
	}
}

/** Takes values from the front of a payload, and throws past its end. */
export class Reader {
	readonly #bytes: Bytes;
	#at = 0;

	constructor(bytes: Bytes) {
		this.#bytes = bytes;
	}

	get done(): boolean {
		return this.#at === this.#bytes.length;
	}

	#skip(length: number): number {
		if (length > this.#bytes.length - this.#at) throw malformed("it is cut short");
		this.#at += length;
		return this.#at - length;
	}

	u8(): number {
		return this.#bytes[this.#skip(1)] as number;
	}

	u32(): number {
		return this.u8() + this.u8() * 2 ** 8 + this.u8() * 2 ** 16 + this.u8() * 2 ** 24;
	}

	i64(): number {
		return this.u32() + (this.u32() | 0) * 2 ** 32;
	}

	/** A view of the payload, not a copy. */
	bytes(): Bytes {
		const start = this.#skip(this.u32());
		return this.#bytes.subarray(start, this.#at);
	}

	text(): string {
		return decode(this.bytes());
	}

	fields(): Fields {
		const fields: Fields = Object.create(null);
		for (let count = this.u32(); count > 0; count--) fields[this.text()] = this.text();
		return fields;
	}

	rest(): Bytes {
		return this.#bytes.subarray(this.#skip(this.#bytes.length - this.#at));
	}
}
