// A model's Markdown. HTML in it is shown as text, and an image as a link that loads nothing.
import DOMPurify from "dompurify";
import { Marked, type Token } from "marked";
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

function toNodes(tokens: Token[]): ChildNode[] {
	const fragment = DOMPurify.sanitize(marked.parser(tokens), ALLOWED) ?? document.createDocumentFragment();
	for (const link of fragment.querySelectorAll<HTMLAnchorElement>("a[href]")) {
		Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
	}
	return [...fragment.childNodes];
}

/** What a holder shows: the start of the text, whose blocks can no longer change, and the nodes of the rest. */
interface Shown {
	settled: string;
	open: ChildNode[];
}

function cleared(holder: Element): Shown {
	holder.replaceChildren();
	return { settled: "", open: [] };
}

/** More text can change the last block, and join it to the one before, as a list's next item does. */
const OPEN_BLOCKS = 2;

/** Draws again only what follows the settled blocks, so that a growing text costs no more than its new part. */
function extend(holder: Element, shown: Shown, text: string): Shown {
	const rest = text.slice(shown.settled.length);
	scanned = 0;
	const tokens = marked.lexer(rest);
	// A link's definition bears on every block, so a text that has one never settles.
	const defines = Object.keys(tokens.links).length > 0;
	if (defines && shown.settled) return extend(holder, cleared(holder), text);
	let cut = tokens.flatMap(({ type }, i) => (type === "space" ? [] : i)).at(-OPEN_BLOCKS) ?? 0;
	let tail = tokens.slice(cut).reduce((all, { raw }) => all + raw, "");
	// The tail is checked, since the lexer does not promise that its tokens add up to the text.
	if (defines || cut === 0 || !rest.endsWith(tail)) [cut, tail] = [0, rest];
	const [settled, open] = [toNodes(tokens.slice(0, cut)), toNodes(tokens.slice(cut))];
	for (const node of shown.open) node.remove();
	for (const node of [...settled, ...open]) holder.append(node);
	return { settled: text.slice(0, text.length - tail.length), open };
}

export function Markdown({ text }: { text: string }) {
	const holder = useRef<HTMLDivElement>(null);
	const shown = useRef<Shown | undefined>(undefined);
	useLayoutEffect(() => {
		const [box, lines] = [holder.current as Element, text.replace(/\r\n?/g, "\n")];
		const kept = shown.current && lines.startsWith(shown.current.settled) ? shown.current : cleared(box);
		shown.current = undefined;
		try {
			if (text.length <= MAX_LENGTH) shown.current = extend(box, kept, lines);
		} catch {
			// It has too many emphasis marks, or is nested so deep that the parser's stack overflows.
		}
		if (!shown.current)
			box.replaceChildren(Object.assign(document.createElement("p"), { className: "plain", textContent: text }));
	}, [text]);
	return <div class="markdown" ref={holder} />;
}
