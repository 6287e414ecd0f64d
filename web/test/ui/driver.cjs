// Drives the page of `tokenmeter ui` in Chromium, for the scripts beside this file.
// A script is run as: node SCRIPT URL [INPUT AS JSON]. It prints {problems, seen} as JSON.
// With TOKENMETER_TEST_SCREENSHOTS set to a folder, every audit leaves its screenshots there.
const { join } = require("node:path");
const { chromium } = require("playwright-core");
const { problemsOf } = require("../audit.cjs");

/** @typedef {import("playwright-core").Page} Page */

/**
 * @typedef {object} Driver
 * @property {(route: string, options?: import("playwright-core").BrowserContextOptions) => Promise<Page>} open
 *   Opens a route, such as "runs", in a profile of its own.
 * @property {(page: Page, name: string) => Promise<void>} audit
 *   Runs axe-core on the page as it is now: light, dark and 400 px wide.
 * @property {any} input What the Go test passed.
 * @property {string} url
 */

const wide = { width: 1280, height: 860 };
const looks = /** @type {const} */ ([
  ["dark", "dark", wide],
  ["narrow", "light", { width: 400, height: 800 }],
  ["light", "light", wide],
]);
// This only turns a hang into a failure; no script measures time.
const hangTimeoutMs = 60_000;
const screenshots = process.env.TOKENMETER_TEST_SCREENSHOTS;

/**
 * @param {import("playwright-core").BrowserContext} context
 * @param {string} origin
 * @param {string[]} problems
 */
function watch(context, origin, problems) {
  context.on("console", (message) => {
    // Chromium logs every error status, which is how the API refuses bad input.
    if (!message.text().startsWith("Failed to load resource")) problems.push(`console: ${message.text()}`);
  });
  context.on("weberror", (error) => problems.push(`exception: ${error.error().stack}`));
  context.on("request", (request) => {
    if (!request.url().startsWith(`${origin}/`)) problems.push(`request: ${request.url()}`);
  });
  context.on("dialog", (dialog) => {
    problems.push(`dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function audit(page, name) {
  const problems = [];
  for (const [look, colorScheme, size] of looks) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    // In a picture of the whole page, the top bar would lie wherever the window was.
    if (screenshots) await page.evaluate(() => scrollTo(0, 0));
    // Charts follow a new width a frame later.
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    if (screenshots) await page.screenshot({ path: join(screenshots, `${name}-${look}.png`), fullPage: true });
    problems.push(...(await problemsOf(page, `${name}, ${look}`)));
  }
  return problems;
}

/**
 * Runs a script. What it returns is printed as `seen`.
 * @param {(driver: Driver) => Promise<unknown>} script
 */
async function drive(script) {
  const [url = "", input = "null"] = process.argv.slice(2);
  /** @type {string[]} */
  const problems = [];
  const browser = await chromium.launch({ executablePath: process.env.TOKENMETER_TEST_CHROMIUM });
  try {
    const seen = await script({
      url,
      input: JSON.parse(input),
      async open(route, options) {
        const context = await browser.newContext({ viewport: wide, colorScheme: "light", ...options });
        context.setDefaultTimeout(hangTimeoutMs);
        watch(context, new URL(url).origin, problems);
        const page = await context.newPage();
        await page.goto(new URL(`#/${route}`, url).href);
        return page;
      },
      async audit(page, name) {
        problems.push(...(await audit(page, name)));
      },
    });
    console.log(JSON.stringify({ problems, seen: seen ?? null }));
  } catch (error) {
    const page = browser.contexts().at(-1)?.pages().at(-1);
    const text = await page?.locator("body").innerText();
    console.error(error, problems, `\nThe page said:\n${text?.slice(0, 3000)}`);
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}

module.exports = { drive };
