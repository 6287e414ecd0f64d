"""The official huggingface_hub client against the simulated engine at SIM_URL.

clients_test.go starts an engine with the right flags for each class.
"""

import os
import unittest

from huggingface_hub import InferenceClient, errors

PROMPT = "Name three colours of the rainbow."
TOKENS = 7


class SimCase(unittest.TestCase):
    """Gives each test a client that speaks TGI's native protocol."""

    def setUp(self) -> None:
        self.client = self.enterContext(InferenceClient(os.environ["SIM_URL"]))


class Healthy(SimCase):
    def test_text(self) -> None:
        answer = self.client.text_generation(PROMPT, max_new_tokens=TOKENS, return_full_text=False)
        self.assertTrue(answer)
        self.assertNotIn(PROMPT, answer)

    def test_full_text(self) -> None:
        text = self.client.text_generation(PROMPT, max_new_tokens=TOKENS, return_full_text=True)
        self.assertEqual(text[: len(PROMPT)], PROMPT)

    def test_details(self) -> None:
        reply = self.client.text_generation(
            PROMPT, max_new_tokens=TOKENS, return_full_text=False, details=True
        )
        details = reply.details
        assert details is not None
        self.assertEqual((details.finish_reason, details.generated_tokens), ("length", TOKENS))
        self.assertEqual(len(details.tokens), TOKENS)
        self.assertEqual("".join(token.text for token in details.tokens), reply.generated_text)

    def test_stream(self) -> None:
        pieces = self.client.text_generation(PROMPT, max_new_tokens=TOKENS, stream=True)
        self.assertEqual([bool(piece) for piece in pieces], [True] * TOKENS)

    def test_stream_details(self) -> None:
        events = list(
            self.client.text_generation(
                PROMPT, max_new_tokens=TOKENS, return_full_text=False, stream=True, details=True
            )
        )
        *earlier, last = events
        self.assertEqual([event.generated_text for event in earlier], [None] * (TOKENS - 1))
        self.assertEqual("".join(event.token.text for event in events), last.generated_text)
        details = last.details
        assert details is not None
        self.assertEqual((details.finish_reason, details.generated_tokens), ("length", TOKENS))
        self.assertGreater(details.input_length, 0)

    def test_invalid_request(self) -> None:
        with self.assertRaisesRegex(errors.ValidationError, "temperature"):
            self.client.text_generation(PROMPT, temperature=0)

    def test_invalid_stream(self) -> None:
        # As from TGI, the refusal is an event under status 200.
        stream = self.client.text_generation(PROMPT, temperature=0, stream=True)
        with self.assertRaisesRegex(errors.ValidationError, "temperature"):
            list(stream)


class NeedsKey(SimCase):
    def test_no_key(self) -> None:
        with self.assertRaises(errors.TextGenerationError) as raised:
            self.client.text_generation(PROMPT)
        cause = raised.exception.__cause__
        assert isinstance(cause, errors.HfHubHTTPError)
        self.assertEqual(cause.response.status_code, 401)

    def test_right_key(self) -> None:
        with InferenceClient(os.environ["SIM_URL"], api_key=os.environ["SIM_KEY"]) as client:
            self.assertTrue(client.text_generation(PROMPT, max_new_tokens=TOKENS))


class RateLimited(SimCase):
    def test_refusal(self) -> None:
        with self.assertRaises(errors.OverloadedError):
            self.client.text_generation(PROMPT)


class FailsMidStream(SimCase):
    def test_error_follows_output(self) -> None:
        stream = iter(self.client.text_generation(PROMPT, max_new_tokens=TOKENS, stream=True))
        self.assertTrue(next(stream))
        with self.assertRaisesRegex(errors.GenerationError, "injected fault"):
            list(stream)


if __name__ == "__main__":
    unittest.main()
