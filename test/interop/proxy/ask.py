"""Makes calls with the official clients, and prints what each was told.

The argument is a JSON array of calls, and the output an array of their answers.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import anthropic
import huggingface_hub
import ollama
import openai

PROMPT = "Name three colours of the rainbow."
MESSAGES: Any = [{"role": "user", "content": PROMPT}]
TOKENS = 7
OLLAMA_OPTIONS = ollama.Options(num_predict=TOKENS, temperature=0)


@dataclass
class Call:
    client: str
    protocol: str
    stream: bool
    url: str
    model: str


@dataclass
class Answer:
    text: str = ""
    input: int | None = None
    output: int | None = None
    # The proxy's label, where it supplied a count.
    source: str | None = None
    error: str | None = None
    message: str | None = None


def openai_client(call: Call) -> openai.OpenAI:
    """Return a client that does not retry, so that a call is one request."""
    return openai.OpenAI(base_url=call.url + "/v1", api_key="unchecked", max_retries=0)


def complete(
    call: Call, create: Callable[..., Any], text_of: Callable[[Any], str | None], **request: object
) -> Answer:
    """Make a call in the shape of OpenAI's chat and completions."""
    request |= {"model": call.model, "max_tokens": TOKENS, "temperature": 0}
    if call.stream:
        parts = list(create(**request, stream=True, stream_options={"include_usage": True}))
    else:
        parts = [create(**request)]
    text = "".join(text_of(choice) or "" for part in parts for choice in part.choices)
    if not (usage := parts[-1].usage):
        return Answer(text)
    return Answer(text, usage.prompt_tokens, usage.completion_tokens, label(parts[-1]))


def label(reply: object) -> str | None:
    """Return the label beside a reply's counts."""
    holders = (getattr(reply, "usage", None), reply)
    return next(filter(None, (getattr(h, "token_count_source", None) for h in holders)), None)


def chat(call: Call, create: Callable[..., Any]) -> Answer:
    """Make a chat call with either client that has one in OpenAI's shape."""
    return complete(
        call, create, lambda c: (c.delta if call.stream else c.message).content, messages=MESSAGES
    )


def openai_chat(call: Call) -> Answer:
    """Call /v1/chat/completions."""
    with openai_client(call) as client:
        return chat(call, client.chat.completions.create)


def openai_completions(call: Call) -> Answer:
    """Call /v1/completions."""
    with openai_client(call) as client:
        return complete(call, client.completions.create, lambda c: c.text, prompt=PROMPT)


def openai_responses(call: Call) -> Answer:
    """Call /v1/responses."""
    with openai_client(call) as client:
        reply: Any = client.responses.create(
            model=call.model,
            input=PROMPT,
            max_output_tokens=TOKENS,
            temperature=0,
            stream=call.stream,
        )
        if call.stream:
            events = list(reply)
            text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
            reply = events[-1].response
        else:
            text = reply.output_text
    if not reply.usage:
        return Answer(text)
    return Answer(text, reply.usage.input_tokens, reply.usage.output_tokens, label(reply))


def anthropic_messages(call: Call) -> Answer:
    """Call /v1/messages, whose input_tokens leaves out cached tokens."""
    request: dict[str, Any] = {
        "model": call.model,
        "messages": MESSAGES,
        "max_tokens": TOKENS,
        "extra_body": {"temperature": 0},
    }
    with anthropic.Anthropic(base_url=call.url, api_key="unchecked", max_retries=0) as client:
        if call.stream:
            with client.messages.stream(**request) as stream:
                message: Any = stream.get_final_message()
        else:
            message = client.messages.create(**request)
    usage = message.usage
    whole_input = usage.input_tokens + (usage.cache_read_input_tokens or 0)
    return Answer(message.content[0].text, whole_input, usage.output_tokens, label(message))


def ask_ollama(call: Call, method: str, text_of: Callable[[Any], str], question: object) -> Answer:
    """Call one of Ollama's own routes."""
    with ollama.Client(call.url) as client:
        send = getattr(client, method)
        reply = send(call.model, question, options=OLLAMA_OPTIONS, stream=call.stream)
        parts = list(reply) if call.stream else [reply]
    return Answer("".join(map(text_of, parts)), parts[-1].prompt_eval_count, parts[-1].eval_count)


def huggingface_chat(call: Call) -> Answer:
    """Call /v1/chat/completions."""
    with huggingface_hub.InferenceClient(base_url=call.url + "/v1") as client:
        return chat(call, client.chat_completion)


def huggingface_tgi(call: Call) -> Answer:
    """Call TGI's own route."""
    request: dict[str, Any] = {"max_new_tokens": TOKENS, "return_full_text": False, "details": True}
    with huggingface_hub.InferenceClient(call.url) as client:
        reply = client.text_generation(PROMPT, stream=call.stream, **request)
        if call.stream:
            events = list(reply)
            text, details = "".join(e.token.text for e in events), events[-1].details
            return Answer(text, details.input_length, details.generated_tokens)
    # TGI's whole answer has no count of the input; this one is the proxy's.
    whole_input = getattr(reply, "num_prompt_tokens", None)
    return Answer(reply.generated_text, whole_input, reply.details.generated_tokens, label(reply))


ROUTES: dict[tuple[str, str], Callable[[Call], Answer]] = {
    ("openai", "openai-chat"): openai_chat,
    ("openai", "openai-completions"): openai_completions,
    ("openai", "openai-responses"): openai_responses,
    ("anthropic", "anthropic"): anthropic_messages,
    ("ollama", "ollama-chat"): lambda c: ask_ollama(
        c, "chat", lambda p: p.message.content, MESSAGES
    ),
    ("ollama", "ollama-generate"): lambda c: ask_ollama(
        c, "generate", lambda p: p.response, PROMPT
    ),
    ("huggingface_hub", "openai-chat"): huggingface_chat,
    ("huggingface_hub", "tgi"): huggingface_tgi,
}


def ask(call: Call) -> Answer:
    """Make a call. What the client raises is an answer too."""
    try:
        return ROUTES[call.client, call.protocol](call)
    except Exception as error:
        kind = type(error)
        return Answer(error=f"{kind.__module__.split('.')[0]}.{kind.__name__}", message=str(error))


if __name__ == "__main__":
    json.dump([asdict(ask(Call(**call))) for call in json.loads(sys.argv[1])], sys.stdout)
