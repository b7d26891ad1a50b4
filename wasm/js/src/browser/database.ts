// The IndexedDB port. The operations are the module's; a host only runs them, each call as one transaction.
import { type Bytes, decode, EMPTY, Reader, Writer } from "../bytes.ts";

const Mode = { read: 0, strict: 1, relaxed: 2, alone: 3 } as const;
const Op = { get: 0, scan: 1, expect: 2, clear: 3, delete: 4, put: 5, fence: 6 } as const;
const PREFIX = "perdure:";
const ROWS = "rows";

/** The names of the spaces that this origin has stored. */
export async function storedSpaces(): Promise<string[]> {
	return (await indexedDB.databases()).flatMap(({ name }) => (name?.startsWith(PREFIX) ? [name.slice(PREFIX.length)] : []));
}

/** The module tells failures apart by the exception's name. */
const named = (error: DOMException | null): Error => new Error(`${error?.name ?? "AbortError"}: ${error?.message ?? "aborted"}`);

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

/** The fence that each connection last found to hold. */
const fences = new WeakMap<IDBDatabase, string>();

const changed = (): Error => new Error("ConstraintError: a row has changed");

function transact(transaction: IDBTransaction | undefined, reader: Reader): Promise<Bytes> {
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
			if (connection && fences.get(connection) !== row) expect(key, wanted, () => fences.set(connection, row));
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

/** One space's database. It is created at the first write. */
export class Database {
	readonly #name: string;
	readonly #onFull: (full: boolean) => void;
	// Unknown at first, since an earlier driver may have said that it is.
	#full: boolean | undefined;
	#connection: IDBDatabase | undefined;

	/** onFull is told of each write that the quota refuses, and of the first that lands afterwards. */
	constructor(space: string, onFull: (full: boolean) => void) {
		this.#onFull = onFull;
		this.#name = PREFIX + space;
	}

	readonly port = async (payload: Bytes): Promise<Bytes> => {
		const reader = new Reader(payload);
		const mode = reader.u8();
		const connection = this.#connection ?? (await this.#open(mode !== Mode.read));
		if (mode === Mode.read || !connection) return transact(connection?.transaction(ROWS), reader);
		if (mode === Mode.alone) return this.#alone(connection.version, reader);
		return this.#write(
			connection.transaction(ROWS, "readwrite", { durability: mode === Mode.strict ? "strict" : "relaxed" }),
			reader,
		);
	};

	close(): void {
		this.#connection?.close();
		this.#connection = undefined;
	}

	#write(transaction: IDBTransaction, reader: Reader): Promise<Bytes> {
		return transact(transaction, reader).finally(() => {
			const full = transaction.error?.name === "QuotaExceededError";
			if (full || this.#full !== false) this.#onFull(full);
			this.#full = full;
		});
	}

	/** Writes in an upgrade, which begins only when every other connection has closed. */
	#alone(version: number, reader: Reader): Promise<Bytes> {
		this.close();
		return new Promise((resolve, reject) => {
			const request = indexedDB.open(this.#name, version + 1);
			let written: Promise<Bytes> | undefined;
			request.onupgradeneeded = ({ oldVersion }) => {
				// Another version than the one that was seen means that the site's data was cleared.
				if (oldVersion !== version) return request.transaction?.abort();
				written = this.#write(request.transaction as IDBTransaction, reader);
				written.catch(reject);
			};
			// With no upgrade of our own, someone else's came first.
			request.onsuccess = () => {
				this.#keep(request.result);
				resolve(written ?? Promise.reject(changed()));
			};
			request.onerror = () => {
				const overtaken = !written && ["VersionError", "AbortError"].includes(request.error?.name ?? "");
				resolve(Promise.resolve(written).then(() => Promise.reject(overtaken ? changed() : named(request.error))));
			};
		});
	}

	#open(create: boolean): Promise<IDBDatabase | undefined> {
		return new Promise((resolve, reject) => {
			const request = indexedDB.open(this.#name);
			let absent = false;
			request.onupgradeneeded = () => {
				absent = !create;
				if (create) request.result.createObjectStore(ROWS);
				else request.transaction?.abort();
			};
			request.onerror = () => (absent ? resolve(undefined) : reject(named(request.error)));
			request.onsuccess = () => resolve(this.#keep(request.result));
		});
	}

	#keep(connection: IDBDatabase): IDBDatabase {
		if (this.#connection) connection.close();
		this.#connection ??= connection;
		// After a claim, or if the site's data is cleared, the next commit checks its epoch anew.
		this.#connection.onversionchange = this.#connection.onclose = () => this.close();
		return this.#connection;
	}
}
