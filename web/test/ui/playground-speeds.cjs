// Sends a prompt, repeats it, and takes the offer of a fresh one. Returns the figures that were shown.
const { act, say, pressAndFinish, readFigures } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

drive(async ({ open, input: { prompt, control } }) => {
  const page = await open("playground");
  await page.getByRole("combobox", { name: "Model" }).waitFor();
  await page.getByLabel("Max tokens").fill("32");
  const turn = await say(page, prompt);
  const first = await readFigures(turn.locator(".own-figures"));

  await pressAndFinish(page, turn.getByRole("button", { name: "Regenerate" }));
  const repeated = await readFigures(turn.locator(".own-figures"));
  const text = await turn.innerText();

  await pressAndFinish(page, turn.getByRole("button", { name: "Measure prefill on a fresh prompt" }));
  const seen = { first, repeated, text, fresh: await readFigures(turn.locator(".fresh-figures")) };
  if (!control) return seen;

  /**
   * @param {import("playwright-core").Page} page
   * @param {string} question
   */
  const askAgain = async (page, question) => {
    await page.getByRole("combobox", { name: "Model" }).waitFor();
    await page.getByRole("button", { name: "New conversation" }).press("Enter");
    await page.getByLabel("Max tokens").fill("8");
    return readFigures(await say(page, prompt + question));
  };
  await act(control, "restart-ui");
  const restarted = await askAgain(page, "Who jumps?");
  await act(control, "restart-ui");
  return { ...seen, restarted, elsewhere: await askAgain(await open("playground"), "Who is lazy?") };
});
