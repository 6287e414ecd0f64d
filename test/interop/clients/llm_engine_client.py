"""Scale's official LLM Engine client against the simulated engine at SIM_URL.

clients_test.go starts an engine with the right flags for each class.
"""

import importlib
import os
import unittest
from typing import Any

# Otherwise importing the package asks the internet for its newest version.
os.environ["LLM_ENGINE_DISABLE_VERSION_CHECK"] = "true"
# Imported by name because the environment that checks types cannot hold this package.
llmengine: Any = importlib.import_module("llmengine")

TOKENS = 7
REQUEST = {
    "model": "sim",
    "prompt": "Name three colours of the rainbow.",
    "max_new_tokens": TOKENS,
}


class SimCase(unittest.TestCase):
    """Points the library, whose settings are global, at the engine."""

    def setUp(self) -> None:
        llmengine.api_engine.set_base_path(os.environ["SIM_URL"])
        llmengine.api_engine.set_api_key("unchecked")


class Healthy(SimCase):
    def test_completion(self) -> None:
        reply = llmengine.Completion.create(**REQUEST)
        self.assertTrue(reply.request_id)
        self.assertTrue(reply.output.text)
        self.assertEqual(reply.output.num_completion_tokens, TOKENS)
        self.assertGreater(reply.output.num_prompt_tokens, 0)

    def test_stream(self) -> None:
        outputs = [event.output for event in llmengine.Completion.create(**REQUEST, stream=True)]
        self.assertEqual(
            [(bool(out.text), out.num_completion_tokens, out.finished) for out in outputs],
            [(True, count, count == TOKENS) for count in range(1, TOKENS + 1)],
        )
        self.assertGreater(outputs[-1].num_prompt_tokens, 0)

    def test_unknown_model(self) -> None:
        with self.assertRaisesRegex(llmengine.errors.NotFoundError, "no-such-model"):
            llmengine.Completion.create(**REQUEST | {"model": "no-such-model"})


class NeedsKey(SimCase):
    def test_wrong_key(self) -> None:
        with self.assertRaises(llmengine.errors.UnauthorizedError):
            llmengine.Completion.create(**REQUEST)

    def test_right_key(self) -> None:
        llmengine.api_engine.set_api_key(os.environ["SIM_KEY"])
        self.assertTrue(llmengine.Completion.create(**REQUEST).output.text)


class RateLimited(SimCase):
    def test_refusal(self) -> None:
        with self.assertRaisesRegex(llmengine.errors.RateLimitExceededError, "injected fault"):
            llmengine.Completion.create(**REQUEST)


class FailsMidStream(SimCase):
    def test_error_follows_output(self) -> None:
        first, *_, last = llmengine.Completion.create(**REQUEST, stream=True)
        self.assertTrue(first.output.text)
        self.assertIsNone(last.output)
        self.assertEqual(last.error.status_code, 500)
        self.assertIn("injected fault", last.error.content.error)


if __name__ == "__main__":
    unittest.main()
