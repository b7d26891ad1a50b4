// The list of conversations, its search, and the links to the other pages.
import { effect, signal } from "@preact/signals";
import type { Client, ConversationInfo } from "perdure/client";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Button, IconButton, menuOpen, Problem } from "./controls.tsx";
import { useLoad } from "./hooks.ts";
import { Icon } from "./icon.tsx";
import { go, href, place } from "./place.ts";
import { age } from "./text/format.ts";

/** The server lists by name, so all are read to sort them by time: up to this many pages of 1,000. */
const MAX_PAGES = 20;
const ROWS = 100;
/** How often the list is read again while a conversation other than the open one is running. */
const REFRESH_MS = 5000;
const SEARCH_DELAY_MS = 250;

const theme = signal(localStorage.getItem("perdure-theme"));
effect(() => {
	if (theme.value) document.documentElement.dataset.theme = theme.value;
});

function switchTheme(): void {
	const dark = theme.value ? theme.value === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
	theme.value = dark ? "light" : "dark";
	localStorage.setItem("perdure-theme", theme.value);
}

async function readAll(space: Client): Promise<Map<string, ConversationInfo>> {
	const all = new Map<string, ConversationInfo>();
	let after: string | undefined;
	for (let pages = 0; pages === 0 || (after && pages < MAX_PAGES); pages++) {
		const page = await space.conversations({ after, limit: 1000 });
		for (const info of page.conversations) all.set(info.name, info);
		after = page.next;
	}
	return all;
}

function latestFirst(all: Iterable<ConversationInfo>): ConversationInfo[] {
	const timed = Array.from(all, (info) => ({ info, at: Date.parse(info.updated) }));
	return timed.sort((a, b) => b.at - a.at).map(({ info }) => info);
}

type Hit = { conversation: string; title: string; position: number; snippet: string };

function Hits({ space, query }: { space: Client; query: string }) {
	const [settled, settle] = useState("");
	useEffect(() => {
		const timer = setTimeout(() => settle(query), SEARCH_DELAY_MS);
		return () => clearTimeout(timer);
	}, [query]);
	const found = useLoad(
		async () => settled && space.endpoint<{ hits: Hit[] | null; partial?: boolean }>("recall", "search", { query: settled }),
		[settled],
	);
	const result = found.value || undefined;
	useEffect(() => void (result?.partial && found.reload()), [result]);
	return (
		<ul aria-label="Found in messages">
			<Problem error={found.error} />
			{result?.hits?.map(({ conversation, title, position, snippet }) => (
				<li key={`${conversation}/${position}`}>
					<a href={href({ conversation })}>
						<span class="grow">
							{title || conversation} <span class="hit">{snippet}</span>
						</span>
					</a>
				</li>
			))}
		</ul>
	);
}

const PAGES = [
	{ page: "schedules", label: "Schedules", extension: "schedule" },
	{ page: "memory", label: "Memory", extension: "memory" },
	{ page: "skills", label: "Skills", extension: "skills" },
] as const;

interface SidebarProps {
	space: Client;
	/** The conversation that is being watched, whose row needs no request. */
	watched: ConversationInfo | undefined;
	/** The list is read again when this changes. */
	deletions: number;
}

export function Sidebar({ space, watched, deletions }: SidebarProps) {
	const here = place.value;
	const list = useLoad(() => readAll(space), [deletions]);
	const sorted = useMemo(() => {
		if (watched && !watched.parent) list.value?.set(watched.name, watched);
		return latestFirst(list.value?.values() ?? []);
	}, [list.value, watched]);
	const installed = useLoad(() => space.extensions(), []).value?.map(({ name }) => name) ?? [];
	const [query, setQuery] = useState("");
	const [rows, setRows] = useState(ROWS);
	const matching = useMemo(
		() => sorted.filter(({ name, title }) => `${name} ${title ?? ""}`.toLowerCase().includes(query.toLowerCase())),
		[sorted, query],
	);
	const othersRun = sorted.some(
		({ name, status }) => name !== here.conversation && (status === "running" || status === "queued"),
	);
	useEffect(() => {
		const timer = othersRun ? setInterval(() => document.hidden || list.reload(), REFRESH_MS) : undefined;
		addEventListener("focus", list.reload);
		return () => {
			clearInterval(timer);
			removeEventListener("focus", list.reload);
		};
	}, [othersRun]);
	const close = () => {
		menuOpen.value = false;
	};
	useEffect(close, [here]);
	const current = (is: boolean) => (is ? "page" : undefined);

	return (
		<>
			<nav
				class={menuOpen.value ? "sidebar open" : "sidebar"}
				aria-label="Conversations"
				onKeyDown={({ key }) => key === "Escape" && close()}
			>
				<div class="brand">
					<img src="icon.svg" alt="" width="24" height="24" />
					<span class="grow">Perdure</span>
					<IconButton icon="theme" label="Light or dark" onClick={switchTheme} />
				</div>
				<Button onClick={() => go({})}>
					<Icon name="plus" /> New conversation
				</Button>
				<input
					type="search"
					aria-label="Search"
					placeholder="Search"
					value={query}
					onInput={(event) => setQuery(event.currentTarget.value)}
				/>
				<div class="list">
					<Problem error={!list.value && list.error} />
					<ul>
						{matching.slice(0, rows).map(({ name, title, status, updated }) => (
							<li key={name}>
								<a href={href({ conversation: name })} title={name} aria-current={current(name === here.conversation)}>
									<span class="grow clip">{title || name}</span>
									{status === "idle" ? (
										<time dateTime={updated}>{age(updated)}</time>
									) : (
										<span class={`dot ${status}`} role="img" aria-label={status} />
									)}
								</a>
							</li>
						))}
					</ul>
					{matching.length > rows && (
						<Button class="quiet" onClick={() => setRows(rows + ROWS)}>
							Show more
						</Button>
					)}
					{query.trim() && installed.includes("recall") && <Hits space={space} query={query} />}
				</div>
				<div class="places">
					{PAGES.filter(({ extension }) => installed.includes(extension)).map(({ page, label }) => (
						<a key={page} href={href({ page })} aria-current={current(here.page === page)}>
							<Icon name={page} /> {label}
						</a>
					))}
					<a href={href({ page: "space" })} aria-current={current(here.page === "space")}>
						<Icon name="space" /> Space <span class="clip muted">{here.space}</span>
					</a>
				</div>
			</nav>
			<button type="button" class="scrim" aria-label="Close the menu" onClick={close} />
		</>
	);
}
