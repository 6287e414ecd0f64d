// The checks that every page must pass, whatever it shows.
const axe = require("axe-core");

/**
 * Returns what axe-core finds wrong with the page as it is now, and whether it is too wide.
 * @param {import("playwright-core").Page} page
 * @param {string} name Opens each problem.
 */
async function problemsOf(page, name) {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate(`axe.run({ preload: false, resultTypes: ["violations"] })`);
  const problems = violations.map((v) => `${name}: ${v.id}: ${v.nodes[0]?.html} ${v.nodes[0]?.failureSummary}`);
  if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
    problems.push(`${name}: the page is wider than the window`);
  }
  return problems;
}

module.exports = { problemsOf };
