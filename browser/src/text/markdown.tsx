// A model's Markdown. HTML in it is shown as text, and an image as a link that loads nothing.
import DOMPurify from "dompurify";
import { Marked } from "marked";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Longer text is shown plain, since some Markdown takes time in the square of its length. */
const MAX_LENGTH = 100_000;

const marked = new Marked({
	breaks: true,
	// With no tokens for HTML, it stays in the text around it, and is escaped with that.
	tokenizer: { html: () => undefined, tag: () => undefined },
	renderer: {
		image(image) {
			const text = `[image: ${image.text || image.href}]`;
			return this.link({ ...image, type: "link", text, tokens: [{ type: "text", raw: text, text }] });
		},
		checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
	},
});

const ALLOWED = {
	ALLOWED_TAGS: "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
	ALLOWED_ATTR: ["href", "start", "align"],
	ADD_URI_SAFE_ATTR: ["start", "align"],
	ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
	ALLOW_DATA_ATTR: false,
	ALLOW_ARIA_ATTR: false,
	RETURN_DOM_FRAGMENT: true as const,
};

function draw(text: string): Node {
	const fragment = DOMPurify.sanitize(marked.parse(text, { async: false }), ALLOWED) ?? document.createDocumentFragment();
	for (const link of fragment.querySelectorAll<HTMLAnchorElement>("a[href]")) {
		Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
	}
	return fragment;
}

export function Markdown({ text }: { text: string }) {
	const holder = useRef<HTMLDivElement>(null);
	useLayoutEffect(() => {
		let content: Node = Object.assign(document.createElement("p"), { className: "plain", textContent: text });
		try {
			if (text.length <= MAX_LENGTH) content = draw(text);
		} catch {
			// Quotes or lists nested thousands deep overflow the parser's stack.
		}
		holder.current?.replaceChildren(content);
	}, [text]);
	return <div class="markdown" ref={holder} />;
}
