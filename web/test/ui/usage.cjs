// Sends requests through a proxy, and sees them come into the open page.
const { drive } = require("./driver.cjs");

drive(async ({ open, audit, input }) => {
  const page = await open("usage");
  await page.getByText("No request in the last 24 hours").waitFor();
  for (let sent = 0; sent < 3; sent++) {
    const response = await fetch(`${input.proxy}/v1/chat/completions`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Caller": input.caller },
      body: JSON.stringify({
        model: input.model,
        stream: true,
        max_tokens: 5,
        messages: [{ role: "user", content: "Hi" }],
      }),
    });
    await response.text();
  }
  await page.locator(".stat-cards b").first().getByText("3").waitFor();
  const cards = await page.locator(".stat-cards").innerText();
  await audit(page, "usage");

  await page.getByRole("button", { name: "By caller" }).click();
  await page.getByRole("button", { name: "30 days" }).click();
  await page.getByRole("heading", { name: "By the day" }).waitFor();
  const requests = page.getByRole("slider", { name: "Requests" });
  await requests.press("End");
  const chart = await requests.getAttribute("aria-valuetext");
  const [models, callers] = await page.getByRole("table").allInnerTexts();
  return { cards, models, callers, chart };
});
