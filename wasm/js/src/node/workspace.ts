// The port "workspace": files and processes for the module's env/node, which decides everything.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, type Dirent } from "node:fs";
import { mkdir, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { constants as system } from "node:os";
import { dirname } from "node:path";
import { PassThrough } from "node:stream";
import { type Bytes, decode, EMPTY, encode, join } from "../bytes.ts";

interface Call {
	do: keyof typeof primitives;
	path: string;
	temp: string;
	mode?: number;
	offset?: number;
	length: number;
	handle: string;
	command: string;
}

type Reply = [fields: object, body?: Bytes];

/** All that a command inherits, so that it sees no key. */
const INHERITED = ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR"];

/** Standard input is a lifeline: it closes when the shell exits or Node dies, and that ends the whole group. */
const SUPERVISE = `exec 3<&0 </dev/null 2>&1
{ read -r -u 3; kill -KILL 0; } >/dev/null 2>&1 &
exec bash -c "$1" 3<&-`;

const outputs = new Map<string, PassThrough>();

/** Either of a command's two calls may come first. */
function outputOf(handle: string): PassThrough {
	const output = outputs.get(handle) ?? new PassThrough();
	outputs.set(handle, output);
	return output;
}

function modeOf(entry: Dirent): number {
	if (entry.isFile()) return constants.S_IFREG;
	if (entry.isDirectory()) return constants.S_IFDIR;
	return entry.isSymbolicLink() ? constants.S_IFLNK : 0;
}

const primitives = {
	async stat({ path }: Call): Promise<Reply> {
		const real = await realpath(path);
		return [{ path: real, mode: (await stat(real)).mode }];
	},

	async list({ path }: Call): Promise<Reply> {
		const entries = await readdir(path, { withFileTypes: true });
		return [{ entries: entries.map((entry) => ({ name: entry.name, mode: modeOf(entry) })) }];
	},

	async read({ path, offset = 0, length }: Call): Promise<Reply> {
		await using file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
		const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
		return [{}, buffer.subarray(0, bytesRead)];
	},

	async replace({ path, temp, mode }: Call, content: Bytes): Promise<Reply> {
		await mkdir(dirname(path), { recursive: true });
		try {
			await using file = await open(temp, "wx", mode ? 0o600 : 0o666);
			await file.writeFile(content);
			if (mode) await file.chmod(mode & 0o777);
			await file.sync();
			await rename(temp, path);
		} finally {
			await rm(temp, { force: true });
		}
		await using folder = await open(dirname(path));
		await folder.sync();
		return [{}];
	},

	async remove({ path }: Call): Promise<Reply> {
		await rm(path, { force: true });
		return [{}];
	},

	async run({ handle, path, command }: Call, _: Bytes, signal: AbortSignal): Promise<Reply> {
		const output = outputOf(handle);
		const env = Object.fromEntries(INHERITED.map((name) => [name, process.env[name]]));
		// Node's pipes are sockets, which bash takes for a remote login, for which it would read ~/.bashrc.
		const child = spawn("bash", ["--norc", "-c", SUPERVISE, "bash", command], {
			cwd: path,
			env,
			detached: true,
			stdio: ["pipe", "pipe", "ignore"],
		});
		child.stdout.pipe(output).once("close", () => child.stdout.destroy());
		try {
			const [code, name] = (await once(child, "exit", { signal })) as [number | null, NodeJS.Signals];
			return [{ exit: code ?? 128 + system.signals[name] }];
		} finally {
			child.stdin.destroy();
			// The command may have ended the lifeline's reader. While its shell lives, the group's id is its own.
			if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
		}
	},

	async output({ handle }: Call, _: Bytes, signal: AbortSignal): Promise<Reply> {
		const output = outputOf(handle);
		const giveUp = () => outputs.delete(handle) && output.destroy();
		signal.addEventListener("abort", giveUp);
		try {
			if (!output.readableEnded) {
				for await (const chunk of output.iterator({ destroyOnReturn: false })) return [{}, chunk];
			}
			outputs.delete(handle);
			return [{}];
		} finally {
			signal.removeEventListener("abort", giveUp);
		}
	},
};

/** A call and its reply are each a line of JSON, and then any bytes. */
export async function workspacePort(payload: Bytes, signal: () => AbortSignal): Promise<Bytes> {
	const end = payload.indexOf(10);
	const call: Call = JSON.parse(decode(payload.subarray(0, end)));
	const [fields, body = EMPTY] = await primitives[call.do](call, payload.slice(end + 1), signal()).catch(
		(error: NodeJS.ErrnoException): Reply => [{ error: error.code ?? "failed" }, encode(error.message)],
	);
	return join([encode(`${JSON.stringify(fields)}\n`), body]);
}
