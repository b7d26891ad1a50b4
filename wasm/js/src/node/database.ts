// A space's SQLite file and its lock, the same that the Go back end uses.
import { closeSync, existsSync, mkdirSync, openSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import type { Bytes } from "../bytes.ts";
import type { Ports } from "../link.ts";
import { readQuery, type Statement, writeRows } from "../sql.ts";

const BUSY_TIMEOUT_MS = 5000;
/** Two who ask for the lock in the same instant must not both give up. */
const LOCK_TIMEOUT_MS = 20;
/** Well above the number of texts that the module uses. */
const MAX_PREPARED = 128;

/** Makes an empty file for its user alone. One that is there is not opened, since closing it would drop this process's locks on it. */
function create(path: string): void {
	mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
	try {
		closeSync(openSync(path, "wx", 0o600));
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
	}
}

/** Opens the file at its first use, and creates it only to write. */
export class Database {
	readonly #path: string;
	readonly #prepared = new Map<string, StatementSync>();
	#connection: DatabaseSync | undefined;
	#lock: DatabaseSync | undefined;

	readonly ports: Ports = {
		sql: (payload) => this.#query(payload),
		lock: () => this.#takeLock(),
		unlock: () => this.#dropLock(),
	};

	constructor(path: string) {
		this.#path = path;
	}

	/** Frees the file and the lock. The next query opens it again. */
	close(): void {
		this.#prepared.clear();
		this.#connection?.close();
		this.#connection = undefined;
		this.#dropLock();
	}

	#query(payload: Bytes): Bytes {
		const { statements, write, maxBytes } = readQuery(payload);
		const connection = this.#open(write);
		const last = statements.pop() as Statement;
		const result = () =>
			writeRows(this.#prepare(last.sql).iterate(...bound(last)) as Iterable<unknown> as Iterable<unknown[]>, maxBytes);
		if (statements.length === 0) return result();
		this.#prepare(write ? "BEGIN IMMEDIATE" : "BEGIN").run();
		try {
			for (const statement of statements) this.#prepare(statement.sql).run(...bound(statement));
			const rows = result();
			this.#prepare("COMMIT").run();
			return rows;
		} finally {
			if (connection.isTransaction) connection.exec("ROLLBACK");
		}
	}

	#open(write: boolean): DatabaseSync {
		if (this.#connection) return this.#connection;
		if (write) create(this.#path);
		else if (!existsSync(this.#path)) throw new Error("no such table: the file does not exist");
		this.#connection = new DatabaseSync(this.#path, { timeout: BUSY_TIMEOUT_MS, returnArrays: true });
		return this.#connection;
	}

	#prepare(sql: string): StatementSync {
		let statement = this.#prepared.get(sql);
		if (!statement) {
			if (this.#prepared.size >= MAX_PREPARED) this.#prepared.clear();
			statement = (this.#connection as DatabaseSync).prepare(sql);
			this.#prepared.set(sql, statement);
		}
		return statement;
	}

	#takeLock(): void {
		if (this.#lock) return;
		create(this.#path);
		// Two names of one file must lead to one lock.
		const path = `${realpathSync(this.#path)}.lock`;
		create(path);
		const lock = new DatabaseSync(path, { timeout: LOCK_TIMEOUT_MS });
		try {
			lock.exec("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE");
		} catch (error) {
			lock.close();
			throw error;
		}
		this.#lock = lock;
	}

	#dropLock(): void {
		this.#lock?.close();
		this.#lock = undefined;
	}
}

/** node:sqlite binds a number as a real, and the module's numbers are integers. */
const bound = ({ args }: Statement) => args.map((arg) => (typeof arg === "number" ? BigInt(arg) : arg));
