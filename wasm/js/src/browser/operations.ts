// Runs the operations of one call to the IndexedDB port. They are the module's; a host only runs them.
import { type Bytes, decode, EMPTY, type Reader, Writer } from "../bytes.ts";

const Op = { get: 0, scan: 1, expect: 2, clear: 3, delete: 4, put: 5, fence: 6 } as const;
export const ROWS = "rows";

/** The module tells failures apart by the exception's name. */
export const named = (error: DOMException | null): Error =>
	new Error(`${error?.name ?? "AbortError"}: ${error?.message ?? "aborted"}`);

const bytesOf = (stored: ArrayBuffer | undefined): Bytes => (stored ? new Uint8Array(stored) : EMPTY);

const rangeOf = (reader: Reader): IDBKeyRange => IDBKeyRange.bound(reader.text(), reader.text(), false, true);

type Answer = (reply: Writer) => void;

/** With no store, the answer is that of an empty one. */
function scan(rows: IDBObjectStore | undefined, reader: Reader): Answer {
	const [range, reverse, limit, maxBytes] = [rangeOf(reader), reader.u8(), reader.u32(), reader.u32()];
	const page = new Writer();
	let [count, size, more] = [0, 0, false];
	const request = rows?.openCursor(range, reverse ? "prev" : "next");
	request?.addEventListener("success", () => {
		const cursor = request.result;
		more = cursor !== null;
		if (!cursor || count >= limit || size >= maxBytes) return;
		const value = bytesOf(cursor.value);
		page.text(cursor.key as string).bytes(value);
		count++;
		size += value.length;
		cursor.continue();
	});
	return (reply) => reply.u32(count).raw(page.written()).u8(Number(more));
}

/** The fences that each connection has found to hold. */
const fences = new WeakMap<IDBDatabase, Set<string>>();

export const changed = (): Error => new Error("ConstraintError: a row has changed");

export function transact(transaction: IDBTransaction | undefined, reader: Reader): Promise<Bytes> {
	return new Promise((resolve, reject) => {
		const rows = transaction?.objectStore(ROWS);
		const answers: Answer[] = [];
		let unchecked = 0;
		const abort = (error: unknown) => {
			reject(error);
			transaction?.abort();
		};
		// The writes are sent behind the check without waiting for it, and are undone if it fails.
		const expect = (key: string, wanted: Bytes, held?: () => void) => {
			unchecked++;
			const request = rows?.get(key);
			request?.addEventListener("success", () => {
				if (indexedDB.cmp(bytesOf(request.result), wanted) !== 0) return abort(changed());
				held?.();
				if (--unchecked === 0) transaction?.commit();
			});
		};
		const fence = (key: string, wanted: Bytes) => {
			const [connection, row] = [transaction?.db, `${key}\0${decode(wanted)}`];
			if (!connection || fences.get(connection)?.has(row)) return;
			expect(key, wanted, () => fences.set(connection, new Set(fences.get(connection)).add(row)));
		};
		try {
			while (!reader.done) {
				const op = reader.u8();
				if (op === Op.get) {
					const key = reader.text();
					const request = rows?.get(key);
					answers.push((reply) => reply.bytes(bytesOf(request?.result)));
				} else if (op === Op.scan) answers.push(scan(rows, reader));
				else if (op === Op.expect) expect(reader.text(), reader.bytes());
				else if (op === Op.fence) fence(reader.text(), reader.bytes());
				else if (op === Op.clear) rows?.delete(rangeOf(reader));
				else if (op === Op.delete) rows?.delete(reader.text());
				else if (op === Op.put) {
					const key = reader.text();
					// Storing a view would store the whole buffer behind it.
					rows?.put(reader.bytes().slice().buffer, key);
				} else throw new Error(`there is no IndexedDB operation ${op}`);
			}
		} catch (error) {
			return abort(error);
		}
		const complete = () => {
			const reply = new Writer();
			for (const answer of answers) answer(reply);
			resolve(reply.written());
		};
		if (!transaction) return complete();
		transaction.oncomplete = complete;
		transaction.onabort = () => reject(named(transaction.error));
		if (unchecked === 0 && transaction.mode === "readwrite") transaction.commit();
	});
}
