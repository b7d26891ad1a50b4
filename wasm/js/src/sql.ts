// The SQL port. The statements are the module's; a host only runs them.
import { type Bytes, Reader, Writer } from "./bytes.ts";

export interface Statement {
	sql: string;
	args: (number | string)[];
}

export interface Query {
	/** To be run in order as one transaction. The last one's rows are the result. */
	statements: Statement[];
	write: boolean;
	/** The result ends after the row that brings it to this size. */
	maxBytes: number;
}

export function readQuery(payload: Bytes): Query {
	const reader = new Reader(payload);
	const query: Query = { write: reader.u8() !== 0, maxBytes: reader.u32() || Infinity, statements: [] };
	for (let statements = reader.u32(); statements > 0; statements--) {
		const statement: Statement = { sql: reader.text(), args: [] };
		for (let args = reader.u32(); args > 0; args--) statement.args.push(reader.u8() === 0 ? reader.i64() : reader.text());
		query.statements.push(statement);
	}
	return query;
}

/** Enough for a page of rows, which would otherwise grow a new buffer through every size. */
const MAX_SPARE_BYTES = 4 << 20;
let spare = new Writer();

export function writeRows(rows: Iterable<unknown[]>, maxBytes: number): Bytes {
	const writer = spare;
	writer.length = 0;
	let cells = 0;
	for (const row of rows) {
		for (const cell of row) writer.text(String(cell));
		cells += row.length;
		if (writer.length - 4 * cells >= maxBytes) break;
	}
	const written = writer.written();
	if (written.buffer.byteLength > MAX_SPARE_BYTES) spare = new Writer();
	return written.slice();
}
