// A model's Markdown. HTML in it is shown as text, and an image as a link that loads nothing.
import DOMPurify from "dompurify";
import { Marked } from "marked";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Longer text is shown plain. */
const MAX_LENGTH = 100_000;
/** Each emphasis mark may be matched against the rest of its paragraph. Past this many characters in all, the text is shown plain. */
const MAX_SCANNED = 10_000_000;
let scanned = 0;

const marked = new Marked({
	breaks: true,
	tokenizer: {
		// With no tokens for HTML, it stays in the text around it, and is escaped with that.
		html: () => undefined,
		tag: () => undefined,
		emStrong(rest) {
			if (/^[*_]/.test(rest)) scanned += rest.length;
			if (scanned > MAX_SCANNED) throw new RangeError("too many emphasis marks");
			return false; // go on with the usual rule
		},
	},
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
	scanned = 0;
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
			// It has too many emphasis marks, or is nested so deep that the parser's stack overflows.
		}
		holder.current?.replaceChildren(content);
	}, [text]);
	return <div class="markdown" ref={holder} />;
}
