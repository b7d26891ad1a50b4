// Small parts that every page uses.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import { useAction } from "./hooks.ts";
import { Icon, type IconName } from "./icon.tsx";
import { messageOf } from "./text/format.ts";

/** Whether the sidebar is open on a narrow screen. */
export const menuOpen = signal(false);

export function Problem({ error }: { error: unknown }) {
	return error ? (
		<p class="problem" role="alert">
			{messageOf(error)}
		</p>
	) : null;
}

export const Badge = ({ status }: { status: string }) => <span class={`badge ${status}`}>{status}</span>;

interface IconButtonProps {
	icon: IconName;
	label: string;
	pressed?: boolean;
	class?: string;
	onClick(): void;
}

export function IconButton({ icon, label, pressed, class: more = "", onClick }: IconButtonProps) {
	return (
		<button type="button" class={`quiet ${more}`} aria-label={label} title={label} aria-pressed={pressed} onClick={onClick}>
			<Icon name={icon} />
		</button>
	);
}

export function Button({ onClick, children, class: kind }: { onClick(): void; children: ComponentChildren; class?: string }) {
	return (
		<button type="button" class={kind} onClick={onClick}>
			{children}
		</button>
	);
}

export function TitleBar({ title, children }: { title: string; children?: ComponentChildren }) {
	useEffect(() => {
		document.title = `${title} · Perdure`;
	}, [title]);
	return (
		<header class="bar">
			<IconButton icon="menu" label="Menu" class="menu" onClick={() => (menuOpen.value = true)} />
			<h1 class="grow clip">{title}</h1>
			{children}
		</header>
	);
}

export function Page({ title, action, children }: { title: string; action?: ComponentChildren; children: ComponentChildren }) {
	return (
		<>
			<TitleBar title={title}>{action}</TitleBar>
			<div class="page">
				<div class="column stack">{children}</div>
			</div>
		</>
	);
}

export type Values = Record<string, string>;

/** The trimmed values of the form that is being submitted. Empty ones are left out. */
export function submitted(event: Event): Values {
	event.preventDefault();
	const fields = [...new FormData(event.currentTarget as HTMLFormElement)].map(([name, value]) => [name, String(value).trim()]);
	return Object.fromEntries(fields.filter(([, value]) => value));
}

interface DialogProps {
	title: string;
	/** The label of the button that submits. */
	verb: string;
	onSubmit(values: Values): Promise<unknown>;
	onClose(): void;
	children: ComponentChildren;
}

/** A form over the page. If submitting fails, it stays open with what was typed, and shows why. */
export function Dialog({ title, verb, onSubmit, onClose, children }: DialogProps) {
	const dialog = useRef<HTMLDialogElement>(null);
	const action = useAction();
	useEffect(() => dialog.current?.showModal(), []);
	const submit = (values: Values) => action.run(() => onSubmit(values).then(() => dialog.current?.close()));
	return (
		<dialog ref={dialog} aria-label={title} onClose={onClose}>
			<form class="stack" onSubmit={(event) => submit(submitted(event))}>
				<h2>{title}</h2>
				{children}
				<Problem error={action.error} />
				<div class="row end">
					<Button onClick={() => dialog.current?.close()}>Cancel</Button>
					<button type="submit" class="primary" disabled={action.busy}>
						{verb}
					</button>
				</div>
			</form>
		</dialog>
	);
}

interface FieldProps {
	label: string;
	name: string;
	value?: string | undefined;
	hint?: string;
	/** More than one makes a text area. */
	rows?: number;
	required?: boolean;
	readOnly?: boolean;
	secret?: boolean;
}

export function Field({ label, value = "", hint, rows = 1, secret, ...rest }: FieldProps) {
	const id = useId();
	const shared = { ...rest, id, defaultValue: value, placeholder: hint, autocomplete: "off" };
	return (
		<div class="field">
			<label for={id}>{label}</label>
			{rows > 1 ? <textarea rows={rows} {...shared} /> : secret ? <input type="password" {...shared} /> : <input {...shared} />}
		</div>
	);
}
