// Races three endpoints, of which the last breaks off, and then asks them in turn.
const assert = require("node:assert/strict");
const { reach, pressAndFinish } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

drive(async ({ open, audit }) => {
  const page = await open("side-by-side");
  const lane = (/** @type {string} */ name) => page.getByRole("region", { name: `Lane ${name}` });
  const add = page.getByRole("button", { name: "Add a lane" });
  await add.waitFor();
  await page.getByRole("option", { name: "(connecting)" }).first().waitFor({ state: "detached" });
  await add.press("Enter");
  await add.press("Enter");
  await page.getByText("A and D share a server").waitFor();
  assert.ok(await add.isDisabled());
  await audit(page, "side-by-side-empty");
  await page.getByRole("button", { name: "Remove lane D" }).press("Enter");

  await page.getByRole("button", { name: "Settings" }).press("Enter");
  await page.getByLabel("Max tokens").fill("8");
  await page.keyboard.press("Escape");
  const prompt = page.getByRole("textbox", { name: "Prompt" });
  await prompt.fill("Who is fastest?");
  await pressAndFinish(page, prompt);
  await reach(lane("A"), "ok");
  await reach(lane("B"), "ok");
  await reach(lane("C"), "truncated");

  const decode = page.locator(".contest", { hasText: "Decode" }).getByRole("listitem");
  const rows = await decode.allInnerTexts();
  assert.deepEqual(
    rows.map((row) => /fastest|failed/.exec(row)?.[0]),
    [undefined, "fastest", "failed"],
  );
  assert.doesNotMatch(await page.locator(".contest", { hasText: "Prefill" }).innerText(), /fastest/);
  await audit(page, "side-by-side");
  await page.reload();
  await decode.first().waitFor();
  assert.deepEqual(await decode.allInnerTexts(), rows);

  /** @type {string[][]} */
  const outcomesAtEachRequest = [];
  await page.route("**/api/chat", async (route) => {
    const started = page.locator(".lane[data-outcome]");
    outcomesAtEachRequest.push(await started.evaluateAll((all) => all.map((one) => one.dataset.outcome ?? "")));
    await route.continue();
  });
  await page.getByRole("button", { name: "One after another" }).press("Enter");
  await pressAndFinish(page, prompt);
  assert.deepEqual(outcomesAtEachRequest, [["streaming"], ["ok", "streaming"], ["ok", "ok", "streaming"]]);
});
