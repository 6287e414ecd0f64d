// Opens stored races, whose figures are chosen to meet each rule for naming a winner.
const assert = require("node:assert/strict");
const { drive } = require("./driver.cjs");

const [prefill, decode, ttft] = ["prefill_tokens_per_s", "decode_tokens_per_s", "ttft_ms"];

/**
 * A clean answer. Each change is a figure's value and source, by its key.
 * @param {number} pace Speeds are this times 100, and TTFT is 100 over it.
 * @param {Record<string, [number | null, string | null]>} changes
 */
function answer(pace, changes = {}) {
  const values = {
    [prefill]: [100 * pace, "server"],
    [decode]: [100 * pace, "server"],
    [ttft]: [100 / pace, "client"],
    input_tokens: [400, "server"],
    ...changes,
  };
  return { outcome: "ok", figures: Object.entries(values).map(([key, [value, source]]) => ({ key, value, source })) };
}

const noticing = (/** @type {string} */ code) => ({ ...answer(1), notices: [{ code, message: code }] });
const withFresh = (/** @type {number} */ pace) => ({ ...answer(1), fresh: answer(pace) });

/**
 * The winners are those of prefill, decode and TTFT, after that of a fresh prefill if there is one.
 * @type {[name: string, answers: object[], winners: string][]}
 */
const races = [
  ["a clear lead", [answer(1), answer(2)], "BBB"],
  ["a lead of 2%", [answer(1.02), answer(1)], "---"],
  ["a lead of 4%", [answer(1.04), answer(1)], "AAA"],
  ["a tie ahead of a third", [answer(2), answer(2), answer(1)], "---"],
  ["an estimate that lost", [answer(2), answer(1, { [decode]: [100, "estimate"] })], "A-A"],
  ["a lone figure", [answer(2), answer(1, { [prefill]: [null, null] })], "-AA"],
  ["a stopped lane", [{ ...answer(4), outcome: "cut_off" }, answer(1), answer(2)], "CCC"],
  ["a failed rival", [answer(2), { ...answer(1), outcome: "truncated" }], "---"],
  ["a short prompt", [answer(2), noticing("short_prompt")], "-AA"],
  ["a prompt that was cut", [answer(2), noticing("prompt_cut")], "-A-"],
  ["a model that had to load", [answer(2), noticing("model_load")], "AA-"],
  ["a hidden cache", [answer(2), noticing("cache_hidden")], "AA-"],
  ["a quarter cached", [answer(2, { cached_tokens: [100, "server"] }), answer(1)], "AAA"],
  ["over a quarter cached", [answer(2, { cached_tokens: [101, "server"] }), answer(1)], "AA-"],
  ["an engine's prefill over a measured one", [answer(2), answer(1, { [prefill]: [100, "client"] })], "-AA"],
  ["a measured prefill over an engine's", [answer(2, { [prefill]: [200, "client"] }), answer(1)], "AAA"],
  ["fresh prompts", [withFresh(1), withFresh(2)], "B---"],
];

drive(async ({ open }) => {
  const page = await open("side-by-side");
  for (const [name, answers, want] of races) {
    const race = JSON.stringify({ lanes: answers.map((answer) => ({ answer })) });
    await page.evaluate((race) => localStorage.setItem("tokenmeter.race", race), race);
    await page.reload();
    await page.locator(".comparison").waitFor();
    let winners = "";
    for (const contest of await page.locator(".contest").all()) {
      const marks = contest.getByRole("listitem").filter({ hasText: "fastest" }).locator(".lane-mark");
      winners += (await marks.allInnerTexts()).join("") || "-";
    }
    assert.equal(winners, want, `${name}: the winners are ${winners}, not ${want}`);
  }
});
