"""The official ollama client against the simulated engine at SIM_URL.

clients_test.go starts an engine with the right flags for each class.
"""

import os
import unittest

import ollama

MODEL = "sim"
PROMPT = "Name three colours of the rainbow."
MESSAGES = [ollama.Message(role="user", content=PROMPT)]
TOKENS = 7
OPTIONS = ollama.Options(num_predict=TOKENS)


class SimCase(unittest.TestCase):
    """Gives each test a client that speaks Ollama's native protocol."""

    def setUp(self) -> None:
        self.client = self.enterContext(ollama.Client(os.environ["SIM_URL"]))

    def assert_final(self, reply: ollama.ChatResponse | ollama.GenerateResponse) -> None:
        self.assertEqual((reply.model, reply.done, reply.done_reason), (MODEL, True, "length"))
        self.assertEqual(reply.eval_count, TOKENS)
        self.assertTrue(reply.prompt_eval_count)
        assert reply.total_duration and reply.prompt_eval_duration and reply.eval_duration
        self.assertGreaterEqual(
            reply.total_duration, reply.prompt_eval_duration + reply.eval_duration
        )

    def assert_refused(self, status: int, words: str, model: str = MODEL) -> None:
        with self.assertRaisesRegex(ollama.ResponseError, words) as raised:
            self.client.chat(model, MESSAGES, options=OPTIONS)
        self.assertEqual(raised.exception.status_code, status)
        self.assertIsInstance(raised.exception.error, str)


class Healthy(SimCase):
    def test_chat(self) -> None:
        reply = self.client.chat(MODEL, MESSAGES, options=OPTIONS)
        self.assertEqual(reply.message.role, "assistant")
        self.assertTrue(reply.message.content)
        self.assert_final(reply)

    def test_chat_stream(self) -> None:
        *parts, last = self.client.chat(MODEL, MESSAGES, options=OPTIONS, stream=True)
        self.assertEqual(
            [(bool(part.message.content), part.done) for part in parts], [(True, False)] * TOKENS
        )
        self.assert_final(last)

    def test_generate(self) -> None:
        reply = self.client.generate(MODEL, PROMPT, options=OPTIONS)
        self.assertTrue(reply.response)
        self.assert_final(reply)

    def test_generate_stream(self) -> None:
        *parts, last = self.client.generate(MODEL, PROMPT, options=OPTIONS, stream=True)
        self.assertEqual(
            [(bool(part.response), part.done) for part in parts], [(True, False)] * TOKENS
        )
        self.assert_final(last)

    def test_unknown_model(self) -> None:
        self.assert_refused(404, "no-such-model", model="no-such-model")


class NeedsKey(SimCase):
    def test_no_key(self) -> None:
        self.assert_refused(401, "key")

    def test_right_key(self) -> None:
        headers = {"Authorization": "Bearer " + os.environ["SIM_KEY"]}
        with ollama.Client(os.environ["SIM_URL"], headers=headers) as client:
            self.assert_final(client.chat(MODEL, MESSAGES, options=OPTIONS))


class RateLimited(SimCase):
    def test_refusal(self) -> None:
        self.assert_refused(429, "injected fault")


class FailsMidStream(SimCase):
    def test_error_follows_output(self) -> None:
        stream = self.client.generate(MODEL, PROMPT, options=OPTIONS, stream=True)
        self.assertTrue(next(stream).response)
        with self.assertRaisesRegex(ollama.ResponseError, "injected fault"):
            list(stream)


if __name__ == "__main__":
    unittest.main()
