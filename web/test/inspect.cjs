// Opens a report in Chromium as a reader would, and prints what it saw as JSON.
// Usage: node inspect.cjs REPORT [FOLDER FOR SCREENSHOTS]
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");
const { problemsOf } = require("./audit.cjs");

/** @typedef {import("playwright-core").Page} Page */

const [report = "", screenshots] = process.argv.slice(2);
const url = pathToFileURL(report).href;
/** @type {string[]} */
const problems = [];

/**
 * @param {import("playwright-core").Browser} browser
 * @param {import("playwright-core").BrowserContextOptions} options
 */
async function open(browser, options) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true, ...options });
  page.on("console", (message) => problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => problems.push(`exception: ${error.message}`));
  page.on("request", (request) => request.url() === url || problems.push(`request: ${request.url()}`));
  page.on("dialog", (dialog) => {
    problems.push(`dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  await page.goto(url);
  return page;
}

/**
 * @param {Page} page
 * @param {string} view
 */
async function audit(page, view) {
  if (screenshots) await page.screenshot({ path: join(screenshots, `${view}.png`), fullPage: true });
  problems.push(...(await problemsOf(page, view)));
}

/**
 * Goes through the page with the keyboard alone.
 * @param {Page} page
 */
async function explore(page) {
  const stages = [];
  for (const button of await page.locator("#stage-picker button").all()) {
    await button.press("Enter");
    stages.push(await page.locator(".stage:visible h2").innerText());
  }
  for (const button of await page.locator("section .choice button:visible").all()) await button.press("Enter");
  /** @type {Record<string, string | null>} */
  const charts = {};
  for (const chart of await page.getByRole("slider").all()) {
    await chart.press("End");
    charts[(await chart.getAttribute("aria-label")) ?? ""] = await chart.getAttribute("aria-valuetext");
  }
  if (/NaN|Infinity|undefined/.test(await page.locator("main").innerHTML())) problems.push("a figure is not a number");
  return { stages, charts };
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.TOKENMETER_TEST_CHROMIUM });
  try {
    const page = await open(browser, { colorScheme: "light" });
    await audit(page, "light");
    const text = await page.locator("body").innerText();
    await page.pdf({ format: "A4", path: screenshots && join(screenshots, "print.pdf") });
    const explored = await explore(page);
    const foreign = await page.locator("img, iframe, object, embed, link, form, [onerror], [onload]").count();

    await audit(await open(browser, { colorScheme: "dark" }), "dark");
    await audit(await open(browser, { viewport: { width: 380, height: 800 } }), "narrow");
    const scriptless = await (await open(browser, { javaScriptEnabled: false })).locator("body").innerText();
    console.log(JSON.stringify({ problems, text, scriptless, foreign, ...explored }));
  } finally {
    await browser.close();
  }
}

main();
