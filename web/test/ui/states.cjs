// Visits views that have nothing to show: no ledger, no reply yet, and no tokenmeter.
const assert = require("node:assert/strict");
const { drive } = require("./driver.cjs");

drive(async ({ open, audit }) => {
  const page = await open("usage");
  await page.getByText("No ledger was given").waitFor();
  await audit(page, "usage-empty");
  const withoutLedger = await page.locator("main").innerText();

  await page.route("**/api/runs**", () => {});
  await page.getByRole("link", { name: "Runs" }).press("Enter");
  await page.getByText("Loading").nth(1).waitFor();
  await audit(page, "runs-loading");

  await page.getByRole("link", { name: "Engines" }).press("Enter");
  await page.locator(".stat-cards").waitFor();
  await page.route("**/api/**", (route) => route.abort());
  await page.getByText("The engines cannot be watched").waitFor();
  assert.equal(await page.locator(".stat-cards").count(), 0);

  await page.reload();
  await page.getByText("Not connected").waitFor();
  await audit(page, "not-connected");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.locator(".stat-cards").waitFor();
  return withoutLedger;
});
