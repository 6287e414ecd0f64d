// Opens Usage on a tokenmeter ui that was given no ledger.
const { drive } = require("./driver.cjs");

drive(async ({ open, audit }) => {
  const page = await open("usage");
  await page.getByText("No ledger was given").waitFor();
  await audit(page, "usage-empty");
  return page.locator("main").innerText();
});
