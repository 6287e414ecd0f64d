"""The official anthropic client against the simulated engine at SIM_URL.

clients_test.go starts an engine with the right flags for each class.
"""

import os
import unittest

import anthropic
from anthropic.types import Message, MessageParam

MODEL = "sim"
MESSAGES: list[MessageParam] = [{"role": "user", "content": "Name three colours of the rainbow."}]
TOKENS = 7


class SimCase(unittest.TestCase):
    """Gives each test a client that checks replies against the library's schema."""

    def setUp(self) -> None:
        self.client = self.enterContext(
            anthropic.Anthropic(
                base_url=os.environ["SIM_URL"],
                api_key="unchecked",
                max_retries=0,
                _strict_response_validation=True,
            )
        )

    def assert_complete(self, message: Message) -> None:
        (block,) = message.content
        assert block.type == "text"
        self.assertTrue(block.text)
        self.assertEqual((message.model, message.stop_reason), (MODEL, "max_tokens"))
        self.assertEqual(message.usage.output_tokens, TOKENS)
        self.assertGreater(message.usage.input_tokens, 0)


class Healthy(SimCase):
    def test_message(self) -> None:
        self.assert_complete(
            self.client.messages.create(model=MODEL, messages=MESSAGES, max_tokens=TOKENS)
        )

    def test_stream_events(self) -> None:
        stream = self.client.messages.create(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS, stream=True
        )
        self.assertEqual(
            [event.type for event in stream],
            [
                "message_start",
                "content_block_start",
                *["content_block_delta"] * TOKENS,
                "content_block_stop",
                "message_delta",
                "message_stop",
            ],
        )

    def test_stream_adds_up_to_a_message(self) -> None:
        with self.client.messages.stream(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS
        ) as stream:
            self.assert_complete(stream.get_final_message())

    def test_system_prompt_is_input(self) -> None:
        def whole_input(system: str | anthropic.Omit) -> int:
            usage = self.client.messages.create(
                model=MODEL, system=system, messages=MESSAGES, max_tokens=1
            ).usage
            return usage.input_tokens + (usage.cache_read_input_tokens or 0)

        self.assertGreater(whole_input("Be brief."), whole_input(anthropic.omit))

    def test_unknown_model(self) -> None:
        with self.assertRaisesRegex(anthropic.NotFoundError, "not_found_error"):
            self.client.messages.create(model="no-such-model", messages=MESSAGES, max_tokens=1)

    def test_invalid_request(self) -> None:
        with self.assertRaisesRegex(anthropic.BadRequestError, "max_tokens"):
            self.client.messages.create(model=MODEL, messages=MESSAGES, max_tokens=-1)


class NeedsKey(SimCase):
    def test_wrong_key(self) -> None:
        with self.assertRaisesRegex(anthropic.AuthenticationError, "authentication_error"):
            self.client.messages.create(model=MODEL, messages=MESSAGES, max_tokens=TOKENS)

    def test_right_key(self) -> None:
        client = self.client.copy(api_key=os.environ["SIM_KEY"])
        self.assert_complete(
            client.messages.create(model=MODEL, messages=MESSAGES, max_tokens=TOKENS)
        )


class RateLimited(SimCase):
    def test_refusal(self) -> None:
        with self.assertRaisesRegex(anthropic.RateLimitError, "rate_limit_error"):
            self.client.messages.create(model=MODEL, messages=MESSAGES, max_tokens=TOKENS)


class FailsMidStream(SimCase):
    def test_error_follows_output(self) -> None:
        with self.client.messages.stream(
            model=MODEL, messages=MESSAGES, max_tokens=TOKENS
        ) as stream:
            self.assertTrue(next(stream.text_stream))
            with self.assertRaisesRegex(anthropic.APIStatusError, "injected fault"):
                stream.until_done()


if __name__ == "__main__":
    unittest.main()
