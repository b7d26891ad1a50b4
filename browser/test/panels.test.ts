// The pages for schedules, memory and skills, and the search, on the stock agent's extensions.
import assert from "node:assert/strict";
import { answered, photograph, press, scenario, sees, submit } from "./fixture.ts";

scenario("a schedule is made, run, paused, edited and deleted", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	await page.getByRole("link", { name: "Schedules" }).click();
	await press(page, "New schedule");
	await submit(page, "Save", { Name: "daily", Prompt: "Summarise the day.", "Cron expression": "every day" });
	assert.match(await page.getByRole("dialog").getByRole("alert").innerText(), /cron/i);
	await photograph(page, "schedule-form");
	await submit(page, "Save", { "Cron expression": "0 9 29 2 *" });
	await press(page, "Run now");
	const turn = await scene.model.next();
	assert.match(turn.last, /Summarise the day\./);
	turn.say("A quiet day for zebras.").end();
	await press(page, "Pause");
	await sees(page, /^paused$/);
	await photograph(page, "schedules");
	await press(page, "Edit");
	await submit(page, "Save", { Prompt: "Summarise the year." });
	await page.getByRole("article").getByText("Summarise the year.").waitFor();
	await press(page, "Delete");
	await page.getByRole("article").waitFor({ state: "detached" });
	assert.equal((await scene.client.endpoint<{ schedules: [] }>("schedule", "list")).schedules.length, 0);

	await page.getByRole("searchbox").fill("zebras");
	await page.getByRole("list", { name: "Found in messages" }).getByRole("link").click();
	await answered(page, "A quiet day for zebras.");
});

scenario("the model is given the memory and the skills that were edited", async (scene) => {
	await scene.serve();
	const page = await scene.ui();
	await page.getByRole("link", { name: "Memory" }).click();
	for (const note of ["Prefers tabs.", "Lives in Oslo."]) {
		await press(page, "Add a note");
		await submit(page, "Save", { Note: note });
		await page.getByRole("article").getByText(note).waitFor();
	}
	await photograph(page, "memory");
	await press(page, "Remove");
	await page.getByText("Lives in Oslo.").waitFor({ state: "detached" });
	await press(page, "Edit");
	await submit(page, "Save", { Note: "Prefers spaces." });
	await page.getByRole("article").getByText("Prefers spaces.").waitFor();

	await page.getByRole("link", { name: "Skills" }).click();
	await press(page, "New skill");
	await submit(page, "Save", { Name: "release", Description: "How to cut a release", Instructions: "Tag it." });
	await press(page, "Open");
	await press(page, "Edit");
	await submit(page, "Save", { Instructions: "Test it, then tag it." });
	await page.getByRole("article").getByText("Test it, then tag it.").waitFor();
	await photograph(page, "skills");
	await press(page, "Restore");
	await page.getByRole("article").getByText("Tag it.", { exact: true }).waitFor();
	await press(page, "Pin");
	await sees(page, /^pinned$/);

	await scene.client.conversation("main").send("Hello.");
	const prompt = JSON.stringify((await scene.model.next()).messages);
	assert.match(prompt, /Prefers spaces\./);
	assert.match(prompt, /How to cut a release/);
	assert.doesNotMatch(prompt, /Oslo|Prefers tabs/);
});
