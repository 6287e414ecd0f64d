// Watches one engine go live, reloads, and then ends that engine, which the Go test started.
const { drive } = require("./driver.cjs");

drive(async ({ open, audit, input }) => {
  const page = await open("engines");
  const live = await page.locator(".engine-up").innerText();
  const off = await page.locator(".engine-off").innerText();
  await audit(page, "engines-live");

  process.kill(input.enginePID, "SIGKILL");
  const dead = await page.locator(".engine-down").innerText();
  if ((await page.locator(".stat-cards").count()) > 0) throw new Error("a dead engine still shows figures");

  // What the charts hold of a dead engine after a reload can only have come from the server's history.
  await page.reload();
  const chart = page.getByRole("slider", { name: "Requests" });
  await chart.press("End");
  let reloaded = "";
  for (let step = 0; step < 120 && !/running: \d/.test(reloaded); step++) {
    await chart.press("ArrowLeft");
    reloaded = (await chart.getAttribute("aria-valuetext")) ?? "";
  }
  await audit(page, "engines-dead");
  return { live, off, reloaded, dead };
});
