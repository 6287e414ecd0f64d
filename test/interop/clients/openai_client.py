"""The official openai client against the simulated engine at SIM_URL.

clients_test.go starts an engine with the right flags for each class.
"""

import os
import unittest

import openai
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import Response

MODEL = "sim"
PROMPT = "Name three colours of the rainbow."
MESSAGES: list[ChatCompletionMessageParam] = [{"role": "user", "content": PROMPT}]
TOKENS = 7


class SimCase(unittest.TestCase):
    """Gives each test a client that checks replies against the library's schema."""

    def setUp(self) -> None:
        self.client = self.enterContext(
            openai.OpenAI(
                base_url=os.environ["SIM_URL"] + "/v1",
                api_key="unchecked",
                max_retries=0,
                _strict_response_validation=True,
            )
        )

    def lenient_client(self) -> openai.OpenAI:
        return self.client.copy(_extra_kwargs={"_strict_response_validation": False})

    def assert_usage(self, usage: CompletionUsage | None) -> None:
        assert usage is not None
        self.assertEqual(usage.completion_tokens, TOKENS)
        self.assertGreater(usage.prompt_tokens, 0)
        self.assertEqual(usage.total_tokens, usage.prompt_tokens + TOKENS)

    def assert_at_limit(self, response: Response) -> None:
        assert response.incomplete_details is not None and response.usage is not None
        self.assertEqual(
            (response.status, response.incomplete_details.reason),
            ("incomplete", "max_output_tokens"),
        )
        self.assertTrue(response.output_text)
        self.assertEqual(response.usage.output_tokens, TOKENS)
        self.assertGreater(response.usage.input_tokens, 0)
        self.assertEqual(response.usage.total_tokens, response.usage.input_tokens + TOKENS)


class Healthy(SimCase):
    def test_models(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], [MODEL])

    def test_chat(self) -> None:
        reply = self.client.chat.completions.create(
            model=MODEL, messages=MESSAGES, max_completion_tokens=TOKENS
        )
        (choice,) = reply.choices
        self.assertEqual((reply.model, choice.finish_reason), (MODEL, "length"))
        self.assertTrue(choice.message.content)
        self.assert_usage(reply.usage)

    def test_chat_stream(self) -> None:
        *chunks, last = self.client.chat.completions.create(
            model=MODEL,
            messages=MESSAGES,
            max_tokens=TOKENS,
            stream=True,
            stream_options={"include_usage": True},
        )
        choices = [chunk.choices[0] for chunk in chunks]
        self.assertEqual(choices[0].delta.role, "assistant")
        self.assertEqual(sum(bool(choice.delta.content) for choice in choices), TOKENS)
        self.assertEqual(choices[-1].finish_reason, "length")
        self.assertEqual({chunk.id for chunk in chunks}, {last.id})
        self.assertEqual(last.choices, [])
        self.assert_usage(last.usage)

    def test_chat_stream_has_usage_only_on_request(self) -> None:
        stream = self.client.chat.completions.create(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS, stream=True
        )
        self.assertEqual({chunk.usage is None for chunk in stream}, {True})

    def test_completion(self) -> None:
        reply = self.client.completions.create(model=MODEL, prompt=PROMPT, max_tokens=TOKENS)
        (choice,) = reply.choices
        self.assertEqual(choice.finish_reason, "length")
        self.assertTrue(choice.text)
        self.assert_usage(reply.usage)

    def test_completion_stream(self) -> None:
        # The library's schema forbids the null finish_reason that real streams carry.
        *chunks, last = self.lenient_client().completions.create(
            model=MODEL,
            prompt=PROMPT,
            max_tokens=TOKENS,
            stream=True,
            stream_options={"include_usage": True},
        )
        choices = [chunk.choices[0] for chunk in chunks]
        self.assertEqual(sum(bool(choice.text) for choice in choices), TOKENS)
        self.assertEqual(choices[-1].finish_reason, "length")
        self.assert_usage(last.usage)

    def test_response(self) -> None:
        self.assert_at_limit(
            self.client.responses.create(model=MODEL, input=PROMPT, max_output_tokens=TOKENS)
        )

    def test_response_stream(self) -> None:
        # This helper builds up the response, and fails on a delta that has no place in it.
        with self.client.responses.stream(
            model=MODEL, input=[{"role": "user", "content": PROMPT}], max_output_tokens=TOKENS
        ) as stream:
            events = list(stream)
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        self.assertEqual(len(deltas), TOKENS)
        last = events[-1]
        assert last.type == "response.incomplete"
        self.assert_at_limit(last.response)
        self.assertEqual(last.response.output_text, "".join(deltas))

    def test_embeddings(self) -> None:
        texts = [PROMPT, "And two more."]
        floats = self.client.embeddings.create(model=MODEL, input=texts, encoding_format="float")
        self.assertEqual([item.index for item in floats.data], [0, 1])
        self.assertGreater(floats.usage.prompt_tokens, 0)
        self.assertEqual(floats.usage.total_tokens, floats.usage.prompt_tokens)

        # By default the library asks for base64, which its own schema forbids, and decodes it.
        decoded = self.lenient_client().embeddings.create(model=MODEL, input=texts)
        for got, want in zip(decoded.data, floats.data, strict=True):
            self.assertTrue(want.embedding)
            for a, b in zip(got.embedding, want.embedding, strict=True):
                self.assertAlmostEqual(a, b, places=5)

    def test_unknown_model(self) -> None:
        with self.assertRaises(openai.NotFoundError) as raised:
            self.client.chat.completions.create(model="no-such-model", messages=MESSAGES)
        self.assertEqual(raised.exception.code, "model_not_found")

    def test_invalid_request(self) -> None:
        with self.assertRaisesRegex(openai.BadRequestError, "max_tokens"):
            self.client.completions.create(model=MODEL, prompt=PROMPT, max_tokens=-1)


class NeedsKey(SimCase):
    def test_wrong_key(self) -> None:
        with self.assertRaises(openai.AuthenticationError) as raised:
            self.client.chat.completions.create(model=MODEL, messages=MESSAGES)
        self.assertEqual(raised.exception.code, "invalid_api_key")

    def test_right_key(self) -> None:
        reply = self.client.copy(api_key=os.environ["SIM_KEY"]).chat.completions.create(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS
        )
        self.assert_usage(reply.usage)


class RateLimited(SimCase):
    def test_refusal(self) -> None:
        with self.assertRaises(openai.RateLimitError):
            self.client.chat.completions.create(model=MODEL, messages=MESSAGES)


class FailsMidStream(SimCase):
    def test_error_follows_output(self) -> None:
        stream = self.client.chat.completions.create(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS, stream=True
        )
        text = ""
        with self.assertRaisesRegex(openai.APIError, "injected fault"):
            for chunk in stream:
                text += chunk.choices[0].delta.content or ""
        self.assertTrue(text)

    def test_response_fails_after_output(self) -> None:
        *earlier, last = self.client.responses.create(
            model=MODEL, input=PROMPT, max_output_tokens=TOKENS, stream=True
        )
        self.assertIn("response.output_text.delta", [event.type for event in earlier])
        assert last.type == "response.failed" and last.response.error is not None
        self.assertIn("injected fault", last.response.error.message)


if __name__ == "__main__":
    unittest.main()
