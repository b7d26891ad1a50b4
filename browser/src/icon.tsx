const PATHS = {
	menu: "M4 7h16M4 12h16M4 17h16",
	plus: "M12 5v14M5 12h14",
	close: "M6 6l12 12M18 6L6 18",
	chevron: "M9 5l7 7-7 7",
	send: "M12 19V5M6 11l6-6 6 6",
	stop: "M7 7h10v10H7z",
	fork: "M7 4v16M7 14c0-4 10-1 10-7V4",
	trash: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
	copy: "M9 9h11v11H9zM5 15H4V4h11v1",
	panel: "M4 5h16v14H4zM15 5v14",
	theme: "M20 14.5A8 8 0 019.5 4a8.3 8.3 0 1010.5 10.5z",
	schedules: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l3 2",
	memory: "M7 4h10v16l-5-4-5 4z",
	skills: "M13 3L5 14h6l-1 7 9-11h-7z",
	space: "M4 8l8-4 8 4v8l-8 4-8-4zM4 8l8 4 8-4M12 12v8",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
	return (
		<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
			<path d={PATHS[name]} />
		</svg>
	);
}
