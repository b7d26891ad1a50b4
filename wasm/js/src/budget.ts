// Keeps the instances of one process or isolate within a memory budget.
import { Refusal } from "./http.ts";

export const MIB = 2 ** 20;

/** What an instance is taken to need until it has grown past that. */
export const INSTANCE_BYTES = 10 * MIB;
const MAX_WAITING = 4096;

export interface BudgetOptions {
	/** How long a new instance waits for room before it is refused. The default is a minute. */
	waitMs?: number;
	/**
	 * A live instance that has been silent this long is no longer counted. It is for platforms that
	 * end a request or an object without telling it. The default is never.
	 */
	abandonedMs?: number;
}

export interface Resident {
	/** Set where the platform runs only one of a kind at a time: an earlier resident with this identity is dead. */
	readonly identity?: string | undefined;
	readonly live: boolean;
	readonly memoryBytes: number;
	/** Drops the idle instance. It is called on behalf of another, so it may do no I/O of the platform's. */
	evict(): void;
}

export interface BudgetStats {
	resident: number;
	waiting: number;
	bytes: number;
	/** The most that were resident at once, and the most memory that they held. */
	peakResident: number;
	peakBytes: number;
}

export class MemoryBudget {
	readonly limitBytes: number;
	readonly #waitMs: number;
	readonly #abandonedMs: number;
	/** The least recently used first. */
	readonly #residents = new Map<Resident, { bytes: number; seen: number }>();
	readonly #waiting = new Map<Resident, () => void>();
	#bytes = 0;
	#peakResident = 0;
	#peakBytes = 0;

	constructor(limitBytes: number, { waitMs = 60_000, abandonedMs = Infinity }: BudgetOptions = {}) {
		this.limitBytes = limitBytes;
		this.#waitMs = waitMs;
		this.#abandonedMs = abandonedMs;
	}

	stats(): BudgetStats {
		return {
			resident: this.#residents.size,
			waiting: this.#waiting.size,
			bytes: this.#bytes,
			peakResident: this.#peakResident,
			peakBytes: this.#peakBytes,
		};
	}

	/** Waits, in turn, until there is room for one more instance. */
	async admit(resident: Resident): Promise<void> {
		for (const other of resident.identity === undefined ? [] : this.#residents.keys()) {
			if (other.identity === resident.identity) this.#forget(other);
		}
		if (this.#waiting.size === 0 && this.#makeRoom(INSTANCE_BYTES)) return this.#count(resident);
		const refusal = new Refusal(503, "the host has no memory free for another space; try again shortly");
		if (this.#waiting.size >= MAX_WAITING) throw refusal;
		let timer: ReturnType<typeof setTimeout> | undefined;
		await new Promise<void>((resolve) => {
			this.#waiting.set(resident, resolve);
			timer = setTimeout(resolve, this.#waitMs);
			this.#balance();
		});
		// Cleared here and not by whoever made room, because a timer belongs to the object that set it.
		if (timer !== undefined) clearTimeout(timer);
		if (this.#waiting.delete(resident)) throw refusal;
	}

	/** Takes note of a resident's size, and of whether it is live. */
	update(resident: Resident): void {
		this.#count(resident);
		this.#balance();
	}

	leave(resident: Resident): void {
		this.#forget(resident);
		this.#balance();
	}

	#count(resident: Resident): void {
		this.#forget(resident);
		const bytes = Math.max(resident.memoryBytes, INSTANCE_BYTES);
		this.#residents.set(resident, { bytes, seen: Date.now() });
		this.#bytes += bytes;
		this.#peakResident = Math.max(this.#peakResident, this.#residents.size);
		this.#peakBytes = Math.max(this.#peakBytes, this.#bytes);
	}

	#forget(resident: Resident): void {
		this.#bytes -= this.#residents.get(resident)?.bytes ?? 0;
		this.#residents.delete(resident);
	}

	#balance(): void {
		for (const [resident, admit] of this.#waiting) {
			if (!this.#makeRoom(INSTANCE_BYTES)) return;
			this.#waiting.delete(resident);
			this.#count(resident);
			admit();
		}
		this.#makeRoom(0);
	}

	#makeRoom(bytes: number): boolean {
		const fits = () => this.#bytes + bytes <= this.limitBytes || this.#residents.size === 0;
		if (fits()) return true;
		const now = Date.now();
		for (const [resident, { seen }] of this.#residents) {
			if (resident.live && now - seen < this.#abandonedMs) continue;
			this.#forget(resident);
			if (!resident.live) resident.evict();
			if (fits()) return true;
		}
		return false;
	}
}
