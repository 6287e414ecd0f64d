// Sends a prompt, repeats it, and takes the offer of a fresh one. Returns the figures that were shown.
const { say, pressAndFinish, readFigures } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

drive(async ({ open, input: prompt }) => {
  const page = await open("playground");
  await page.getByRole("combobox", { name: "Model" }).waitFor();
  await page.getByLabel("Max tokens").fill("32");
  const turn = await say(page, prompt);
  const first = await readFigures(turn.locator(".own-figures"));

  await pressAndFinish(page, turn.getByRole("button", { name: "Regenerate" }));
  const repeated = await readFigures(turn.locator(".own-figures"));
  const text = await turn.innerText();

  await pressAndFinish(page, turn.getByRole("button", { name: "Measure prefill on a fresh prompt" }));
  return { first, repeated, text, fresh: await readFigures(turn.locator(".fresh-figures")) };
});
