// Opens a conversation, a race and a form as the first release stored them.
const assert = require("node:assert/strict");
const { say, readFigures } = require("./chat.cjs");
const { drive } = require("./driver.cjs");

const choice = { endpoint: "sim", model: "", protocol: "" };
const settings = { system: "Be brief.", max_tokens: "8", temperature: "", top_p: "", top_k: "", seed: "" };

/**
 * @param {string} engine
 * @param {number} pace Speeds are this times 100, and TTFT is 100 over it.
 * @param {string[]} codes
 */
function answer(engine, pace, ...codes) {
  const figures = /** @type {const} */ ([
    ["ttft_ms", "TTFT", "ms", 100 / pace, "client"],
    ["prefill_tokens_per_s", "Prefill", "tokens/s", 100 * pace, "server"],
    ["decode_tokens_per_s", "Decode", "tokens/s", 100 * pace, "server"],
    ["output_tokens", "Output", "tokens", 64, "server"],
  ]).map(([key, label, unit, value, source]) => ({ key, label, unit, value, source, explanation: label }));
  return {
    author: { model: "qwen", endpoint: engine, simulated: false },
    text: "an old answer",
    reasoning: "",
    toolCall: "",
    arrivalsMs: [100, 110],
    spanMs: 120,
    figures,
    outcome: "ok",
    error: "",
    protocol: "openai-chat",
    notices: codes.map((code) => ({ code, message: code })),
  };
}

const race = (/** @type {string[]} */ ...codes) => ({
  lanes: [answer("Ollama · a:11434", 1, ...codes), answer("llama.cpp · b:8080", 1.35)].map((answer) => ({
    choice,
    answer,
  })),
  together: true,
  asked: { prompt: "an old race", settings, together: true },
});

drive(async ({ open }) => {
  const page = await open("playground/old");
  const store = async (/** @type {Record<string, unknown>} */ values) => {
    await page.evaluate((values) => {
      for (const [key, value] of Object.entries(values))
        localStorage.setItem(`tokenmeter.${key}`, JSON.stringify(value));
    }, values);
    await page.reload();
  };
  const turns = [{ id: "1", prompt: "an old question", choice, settings, answer: answer("Ollama · a:11434", 1) }];
  const form = { concurrency: "4", rate: "30", duration: "20s" };
  await store({ "conversation.old": { updated: 1, turns }, race: race(), "runs.form": form, sent: [1, 2] });
  await page.getByRole("button", { name: /^an old question/ }).press("Enter");
  await page.getByText("an old answer").waitFor();
  assert.deepEqual((await readFigures(page.locator(".turn"))).decode_tokens_per_s, { value: 100, source: "engine" });
  const asked = page.waitForRequest("**/api/chat");
  await say(page, "a new question");
  const { system, messages } = (await asked).postDataJSON();
  assert.deepEqual([system, messages.length, messages[1].content], ["Be brief.", 3, "an old answer"]);

  await page.getByRole("link", { name: "Runs" }).press("Enter");
  assert.doesNotMatch(await page.locator(".run-preview code", { hasText: "--rate 30" }).innerText(), /--concurrency/);

  await page.getByRole("link", { name: "Side by side" }).press("Enter");
  const wantVerdicts = async (/** @type {string} */ sentence, /** @type {number} */ winners) => {
    await page.locator(".verdict").nth(2).waitFor();
    assert.deepEqual(await page.locator(".verdict").allInnerTexts(), [sentence, sentence, sentence]);
    assert.equal(await page.locator(".contest li", { hasText: /fastest.*llama\.cpp/ }).count(), winners);
  };
  await wantVerdicts("B is 35% faster than A.", 3);
  assert.equal(await page.getByRole("textbox", { name: "Prompt" }).inputValue(), "an old race");
  await store({ race: race("client_lag") });
  await wantVerdicts("No winner: tokenmeter's machine was too busy to time A.", 0);
});
