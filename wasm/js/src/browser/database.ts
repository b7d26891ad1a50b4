// The IndexedDB port: a space's connection, on which each call is one transaction.
import { type Bytes, Reader } from "../bytes.ts";
import { changed, named, ROWS, transact } from "./operations.ts";

const Mode = { read: 0, strict: 1, relaxed: 2, alone: 3 } as const;
const PREFIX = "perdure:";
/** How long a connection is waited for. Only one that others refuse to close takes long. */
const OPEN_MS = 5000;

/** The names of the spaces that this origin has stored. */
export async function storedSpaces(): Promise<string[]> {
	return (await indexedDB.databases()).flatMap(({ name }) => (name?.startsWith(PREFIX) ? [name.slice(PREFIX.length)] : []));
}

/** One space's database. It is created at the first write. */
export class Database {
	readonly #name: string;
	readonly #onFull: (full: boolean) => void;
	// Unknown at first, since an earlier driver may have said that it is.
	#full: boolean | undefined;
	#connection: IDBDatabase | undefined;
	/** Set while a request that was given up still waits, since any other would queue behind it. */
	#held: Error | undefined;

	/** onFull is told of each write that the quota refuses, and of the first that lands afterwards. */
	constructor(space: string, onFull: (full: boolean) => void) {
		this.#onFull = onFull;
		this.#name = PREFIX + space;
	}

	readonly port = async (payload: Bytes): Promise<Bytes> => {
		const reader = new Reader(payload);
		const mode = reader.u8();
		// A claim of our own may close a new connection before it is used.
		while (!this.#connection && (await this.#open(mode !== Mode.read)));
		const connection = this.#connection;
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
		const written = transact(transaction, reader);
		const note = (full: boolean) => {
			if (full || this.#full !== false) this.#onFull(full);
			this.#full = full;
		};
		written.then(
			() => note(false),
			() => transaction.error?.name === "QuotaExceededError" && note(true),
		);
		return written;
	}

	/** Writes in an upgrade, which begins only when every other connection has closed. */
	async #alone(version: number, reader: Reader): Promise<Bytes> {
		this.close();
		let written: Promise<Bytes> | undefined;
		const error = await this.#connect(version + 1, (upgrade, oldVersion) => {
			// Another version than the one that was seen means that the site's data was cleared.
			if (oldVersion === version) written = this.#write(upgrade, reader);
			else upgrade.abort();
		});
		const reply = await written;
		if (reply && !error) return reply;
		// With no upgrade of our own, someone else's came first.
		throw !reply && (!error || ["VersionError", "AbortError"].includes(error.name)) ? changed() : named(error);
	}

	/** Tells whether there is a database. */
	async #open(create: boolean): Promise<boolean> {
		let absent = false;
		const error = await this.#connect(undefined, (upgrade) => {
			absent = !create;
			if (create) upgrade.db.createObjectStore(ROWS);
			else upgrade.abort();
		});
		if (error && !absent) throw named(error);
		return !error;
	}

	/** Resolves with the browser's error, if there is one. A request that is given up has no later effect. */
	#connect(
		version: number | undefined,
		upgrade: (transaction: IDBTransaction, oldVersion: number) => void,
	): Promise<DOMException | null> {
		return new Promise((resolve, reject) => {
			if (this.#held) throw this.#held;
			const request = indexedDB.open(this.#name, version);
			let late = false;
			const timer = setTimeout(() => {
				late = true;
				this.#held = new Error(`the database "${this.#name}" is held open by another tab or script; close that and try again`);
				reject(this.#held);
			}, OPEN_MS);
			request.onupgradeneeded = ({ oldVersion }) => {
				clearTimeout(timer);
				if (late) request.transaction?.abort();
				else upgrade(request.transaction as IDBTransaction, oldVersion);
			};
			request.onsuccess = request.onerror = () => {
				clearTimeout(timer);
				if (late) this.#held = undefined;
				if (late || this.#connection) request.result?.close();
				else if (!request.error) this.#keep(request.result);
				resolve(request.error);
			};
		});
	}

	#keep(connection: IDBDatabase): void {
		this.#connection = connection;
		// After a claim, or if the site's data is cleared, the next commit checks its fence anew.
		connection.onversionchange = connection.onclose = () => this.close();
	}
}
