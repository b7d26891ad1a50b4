// The UI as a server hosts it: it signs in with a token, and calls the API at its own origin.
import { signal } from "@preact/signals";
import { Client } from "perdure/client";
import { render } from "preact";
import { App } from "./app.tsx";
import type { Backend } from "./backend.ts";
import { Field, Problem, submitted } from "./controls.tsx";
import { go, place, takeToken } from "./place.ts";

const KEY = "perdure-token";
const token = signal(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY));
const refusal = signal<string>();

function signOut(): void {
	for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
	token.value = null;
}

function signIn(given: string | undefined, storage = sessionStorage): void {
	if (!given) return;
	// Nothing else can go in a header.
	refusal.value = /^[ -~]+$/.test(given) ? undefined : "A token has only ASCII characters.";
	if (refusal.value) return;
	storage.setItem(KEY, given);
	token.value = given;
}

async function send(request: Request): Promise<Response> {
	const response = await fetch(request);
	if (response.status === 401 && request.headers.get("authorization") === `Bearer ${token.value}`) {
		refusal.value = "The server does not accept that token. It may have expired.";
		signOut();
	}
	return response;
}

const backend: Backend = {
	client: (space) => new Client({ url: new URL(".", location.href).href, space, token: token.peek() ?? "", fetch: send }),
	signOut,
};

function SignIn() {
	const submit = (event: Event) => {
		const { token, space, remember } = submitted(event);
		if (space && space !== place.value.space) go({ space });
		signIn(token, remember ? localStorage : sessionStorage);
	};
	return (
		<form class="centred card stack sign-in" onSubmit={submit}>
			<h1 class="brand">
				<img src="icon.svg" alt="" width="28" height="28" /> Sign in to Perdure
			</h1>
			<Field label="Token" name="token" hint="The server's PERDURE_TOKEN" secret required />
			<Field label="Space" name="space" value={place.value.space} />
			<label class="check">
				<input type="checkbox" name="remember" /> Stay signed in on this device
			</label>
			<Problem error={refusal.value} />
			<button type="submit" class="primary">
				Sign in
			</button>
		</form>
	);
}

const Root = () => (token.value ? <App key={token.value} backend={backend} /> : <SignIn />);

signIn(takeToken());
addEventListener("hashchange", () => signIn(takeToken()));
render(<Root />, document.body);
