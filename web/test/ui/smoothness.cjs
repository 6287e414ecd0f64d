// Times the page's frames while the scripted engine writes 20,000 tokens at 1,000 a second.
// Input: the prompts that ask for such answers.
const { drive } = require("./driver.cjs");

/** Runs in the page, from the start of an answer until it has been drawn whole. */
async function timeFrames() {
  /** @type {number[]} */
  const longTasks = [];
  const observer = new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration)));
  observer.observe({ type: "longtask" });
  const frame = () => new Promise(requestAnimationFrame).then(() => performance.now());
  const turns = document.getElementsByClassName("turn");
  while (!turns[0]) await frame();
  const gaps = [];
  const start = await frame();
  let last = start;
  for (let framesAfterEnd = 0; framesAfterEnd < 10; ) {
    const now = await frame();
    gaps.push(now - last);
    last = now;
    if (turns[0].getAttribute("data-outcome") !== "streaming") framesAfterEnd++;
  }
  gaps.sort((a, b) => a - b);
  return {
    outcome: turns[0].getAttribute("data-outcome"),
    framesPerSecond: (1000 * gaps.length) / (last - start),
    p99GapMs: gaps[Math.floor(0.99 * gaps.length)],
    longestGapMs: gaps.at(-1),
    longTasks: longTasks.length,
  };
}

drive(async ({ open, input: prompts }) => {
  const page = await open("playground");
  await page.getByRole("combobox", { name: "Model" }).waitFor();
  /** @type {Record<string, unknown>} */
  const results = {};
  for (const prompt of prompts) {
    await page.getByRole("button", { name: "New conversation" }).click();
    await page.getByRole("textbox", { name: "Message" }).fill(prompt);
    [results[prompt]] = await Promise.all([page.evaluate(timeFrames), page.keyboard.press("Enter")]);
  }
  return results;
});
