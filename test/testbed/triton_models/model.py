"""A model for Triton's Python backend that acts as the LLM backend whose tensors it declares.

A token is a word. Left alone, an answer stops after NATURAL_LENGTH tokens. Two inputs serve
tests: fail_after sends an error after that many tokens, and crowd holds each long answer
back until that many are waiting.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import triton_python_backend_utils as backend  # type: ignore[import-not-found]

NATURAL_LENGTH = 5
LONG_ANSWER = 32
STEP_S = 0.001
CROWD_PATIENCE_S = 60
SAMPLING_KEYS = {"max_tokens", "ignore_eos", "temperature"}

Values = dict[str, Any]


class RefusedError(Exception):
    """A failure that goes to the client."""


def to_plain(value: object) -> object:
    """Decode the bytes in a tensor's nested lists."""
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def answer_length(inputs: Values) -> tuple[int, str]:
    """Return the number of tokens to generate, and the finish reason."""
    sampling = json.loads(inputs.get("sampling_parameters", "{}"))
    if unknown := sampling.keys() - SAMPLING_KEYS:
        raise RefusedError(f"Unexpected keyword argument '{min(unknown)}'")
    settings = inputs | sampling
    limit = settings.get("max_tokens", settings.get("sampling_param_max_tokens", 16))
    minimum = settings.get("min_tokens", settings.get("min_length", 0))
    least = limit if settings.get("ignore_eos") else minimum
    length = min(limit, max(least, NATURAL_LENGTH))
    return length, "length" if length == limit else "stop"


class TritonPythonModel:
    """The class that the backend looks for."""

    def initialize(self, args: dict[str, str]) -> None:
        """Read the configuration."""
        config = json.loads(args["model_config"])
        self.name = config["name"]
        self.decoupled = backend.using_decoupled_model_transaction_policy(config)
        self.shape = [1, 1] if config["max_batch_size"] else [1]
        self.prompt = config["input"][0]["name"]
        self.text = config["output"][0]["name"]
        self.types = {
            output["name"]: backend.triton_string_to_numpy(output["data_type"])
            for output in config["output"]
        }
        self.crowds: dict[int, threading.Barrier] = {}

    def execute(self, requests: list[backend.InferenceRequest]) -> list[object] | None:
        """Answer each request: at once, or from a thread of its own if decoupled."""
        if not self.decoupled:
            return [next(self.respond(request)) for request in requests]
        for request in requests:
            sender = request.get_response_sender()
            threading.Thread(target=self.send, args=(request, sender), daemon=True).start()
        return None

    def send(self, request: backend.InferenceRequest, sender: backend.ResponseSender) -> None:
        """End with a flag on the last response as vLLM does, or else with a bare one."""
        final = backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL
        held = None
        for response in self.respond(request):
            ready = response
            if self.name == "vllm_model":
                ready, held = held, response
            if ready is not None:
                sender.send(ready)
                time.sleep(STEP_S)
        sender.send(held, flags=final)

    def respond(self, request: backend.InferenceRequest) -> Iterator[object]:
        """Yield a request's responses."""
        tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if self.name == "mirror":
            del tensors[self.prompt]
            seen = [
                f"{name} {array.dtype} {to_plain(array.tolist())}"
                for name, array in sorted(tensors.items())
            ]
            yield self.response({self.text: "; ".join(seen)})
            return
        inputs = {name: to_plain(array.item(0)) for name, array in tensors.items()}
        try:
            yield from map(self.response, self.generate(inputs))
        except RefusedError as refusal:
            yield backend.InferenceResponse(error=backend.TritonError(str(refusal)))

    def generate(self, inputs: Values) -> Iterator[Values]:
        """Yield the outputs of each step."""
        length, reason = answer_length(inputs)
        stream = inputs.get("stream") or inputs.get("streaming")
        if stream and not self.decoupled:
            raise RefusedError("Streaming is only supported in decoupled mode.")
        if "crowd" in inputs and length >= LONG_ANSWER:
            size = inputs["crowd"]
            try:
                self.crowds.setdefault(size, threading.Barrier(size)).wait(CROWD_PATIENCE_S)
            except threading.BrokenBarrierError as broken:
                raise RefusedError(f"never had {size} requests at once") from broken

        prompt = inputs[self.prompt]
        excluded = any(value for name, value in inputs.items() if "exclude_input" in name)
        text = "" if stream or excluded else prompt
        step = 1 if stream else length
        arrival = time.monotonic_ns()
        for done in range(step, length + 1, step):
            if done > inputs.get("fail_after", length):
                raise RefusedError("the engine ran out of memory")
            text += " word" * step
            outputs: Values = {self.text: text}
            if self.name != "llmapi":  # which repeats all its text
                text = ""
            asked = {
                "num_input_tokens": len(prompt.split()),
                "num_output_tokens": step,
                "finish_reason": reason if done == length else "None",
            }
            outputs |= {name: asked[name] for name in asked if inputs.get(f"return_{name}")}
            if any(value for name, value in inputs.items() if "perf_metrics" in name):
                # Set, so that a test can expect them: 1 ms, 2 ms, and 4 ms a token.
                made = arrival + 3_000_000 + 4_000_000 * (done - 1)
                time.sleep(max(made - time.monotonic_ns(), 0) / 1e9)
                outputs |= {
                    "arrival_time_ns": arrival,
                    "first_scheduled_time_ns": arrival + 1_000_000,
                    "first_token_time_ns": arrival + 3_000_000,
                    "last_token_time_ns": made,
                }
            yield outputs

    def response(self, outputs: Values) -> object:
        """Make tensors of the declared types, but for llmapi, which makes all of them strings."""
        tensors = []
        for name, value in outputs.items():
            dtype = np.object_ if self.name == "llmapi" else self.types[name]
            tensors.append(backend.Tensor(name, np.array([value], dtype).reshape(self.shape)))
        return backend.InferenceResponse(output_tensors=tensors)
