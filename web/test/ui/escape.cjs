// Presses Escape while answers hang, on the scripted engine of ui_playground_engine_test.go.
const assert = require("node:assert/strict");
const { say, reach } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

drive(async ({ open }) => {
  const page = await open("playground");
  await page.getByRole("combobox", { name: "Model" }).waitFor();
  // Counted in the page, so that a stop which was wrongly asked for shows at once.
  await page.evaluate(`window.stops = 0;
    const send = fetch;
    window.fetch = (path, init) => ((stops += path.endsWith("/stop")), send(path, init));
    undefined`);
  const stops = () => page.evaluate("stops");

  const turn = await say(page, "hang", "streaming");
  await turn.getByText("the text so far").waitFor();
  await page.getByRole("button", { name: /^Endpoints/ }).press("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(await stops(), 0, "closing a dialog stopped the answer");

  const message = page.getByRole("textbox", { name: "Message" });
  await message.fill("a draft");
  await message.dispatchEvent("keydown", { key: "Escape", isComposing: true });
  assert.equal(await stops(), 0, "leaving an input method stopped the answer");

  await turn.getByRole("button", { name: /^Decode/ }).focus();
  await page.getByRole("tooltip").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("tooltip").waitFor({ state: "detached" });
  assert.equal(await stops(), 0, "closing a tooltip stopped the answer");

  await message.press("Escape");
  await reach(turn, "cut_off");
  await message.press("Escape");
  assert.equal(await stops(), 1);
  assert.equal(await message.inputValue(), "a draft");

  await message.fill("hang");
  const doubled = page.locator(".turn").nth(1);
  await page.getByRole("button", { name: "Send", exact: true }).dblclick({ delay: 30 });
  await doubled.getByText("the text so far").waitFor();
  assert.equal(await stops(), 1, "a double click on Send stopped the answer");
  await message.fill("a draft");
  await page.getByRole("button", { name: "Stop" }).dblclick({ delay: 100 });
  await reach(doubled, "cut_off");
  assert.equal(await message.inputValue(), "a draft");
  await page.mouse.move(0, 0);

  await page.getByRole("link", { name: "Side by side" }).press("Enter");
  const prompt = page.getByRole("textbox", { name: "Prompt" });
  const lanes = page.locator(".lane");
  /**
   * Returns each lane's outcome after an Escape, which is pressed once some have begun.
   * @param {number} begun
   */
  const stopRace = async (begun) => {
    await prompt.fill("hang");
    await prompt.press("Enter");
    await page
      .locator(`.lane[data-outcome="streaming"]`, { hasText: "the text so far" })
      .nth(begun - 1)
      .waitFor();
    await prompt.press("Escape");
    await page.getByRole("button", { name: "Send to all" }).waitFor();
    return lanes.evaluateAll((all) => all.map((lane) => lane.dataset.outcome ?? "not begun"));
  };
  await page.getByRole("button", { name: "Race" }).press("Enter");
  assert.deepEqual(await stopRace(2), ["cut_off", "cut_off"]);
  await page.getByRole("button", { name: "One after another" }).press("Enter");
  assert.deepEqual(await stopRace(1), ["cut_off", "not begun"]);
});
