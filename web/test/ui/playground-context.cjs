// Adds a real engine that has a key, and sends it a prompt of about `tokens` with no limit. Returns the figures.
const assert = require("node:assert/strict");
const { addEndpoint, say, readFigures } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

drive(async ({ open, input: { engine, key, tokens } }) => {
  const page = await open("playground");
  await page.getByRole("button", { name: /^Endpoints/ }).press("Enter");
  assert.match(await addEndpoint(page, engine, "a-wrong-key"), /denies access/);
  assert.match(await addEndpoint(page, `${engine}/wrong`, key), /check the port and the path/);
  assert.equal(await addEndpoint(page, engine, key), "");
  await page.keyboard.press("Escape");

  const words = (/** @type {number} */ count) => "fox ".repeat(count);
  const countOf = async (/** @type {string} */ text) => {
    const counted = page.waitForResponse("**/api/count");
    await page.getByPlaceholder("Message tiny").fill(text);
    return (await (await counted).json()).tokens;
  };
  const [few, more] = [await countOf(words(100)), await countOf(words(200))];
  const turn = await say(page, words(Math.round(100 + (100 * (tokens - few)) / (more - few))));
  await turn.getByText("no more room in the context of 2048 tokens").waitFor();
  return readFigures(turn);
});
