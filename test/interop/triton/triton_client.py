"""Triton's official client against the simulated engine: triton_client.py ADDRESS CLASS.

client_test.go starts an engine with the right flags for each class.
"""

import importlib
import json
import queue
import sys
import unittest
from typing import Any

import numpy as np

# Imported by name because the environment that checks types does not hold this package.
grpc: Any = importlib.import_module("tritonclient.grpc")
http: Any = importlib.import_module("tritonclient.http")
utils: Any = importlib.import_module("tritonclient.utils")

ADDRESS = sys.argv.pop(1)
MODELS = {"vllm_model", "ensemble", "tensorrt_llm_bls", "llmapi", "plain"}
PROMPT = "Name three colours of the rainbow."
TOKENS = 7
PATIENCE_S = 60


def tensors(shape: list[int], **values: str | bool | int) -> list[Any]:
    """Make an input of one element for each value."""
    inputs = []
    for name, value in values.items():
        dtype = {str: np.object_, bool: np.bool_, int: np.int32}[type(value)]
        array: Any = np.array([value], dtype).reshape(shape)
        tensor = grpc.InferInput(name, shape, utils.np_to_triton_dtype(array.dtype))
        inputs.append(tensor.set_data_from_numpy(array))
    return inputs


def request(model: str, *, stream: bool, **more: bool) -> list[Any]:
    """Ask for TOKENS tokens and their count, in the model's own tensors."""
    common: dict[str, str | bool | int] = {
        "text_input": PROMPT,
        "stream": stream,
        "exclude_input_in_output": True,
        "return_num_output_tokens": True,
        **more,
    }
    if model == "vllm_model":
        return tensors([1], sampling_parameters=json.dumps({"max_tokens": TOKENS}), **common)
    return tensors([1, 1], max_tokens=TOKENS, **common)


def outputs(results: list[Any], name: str) -> list[Any]:
    """Return an output's value in each response that has it."""
    arrays = (result.as_numpy(name) for result in results)
    return [array.item() for array in arrays if array is not None]


class GRPCCase(unittest.TestCase):
    def setUp(self) -> None:
        self.client = self.enterContext(grpc.InferenceServerClient(ADDRESS))
        self.arrivals: queue.Queue[tuple[Any, Exception | None]] = queue.Queue()
        self.client.start_stream(lambda result, error: self.arrivals.put((result, error)))

    def stream(self, model: str, inputs: list[Any], request_id: str = "") -> list[Any]:
        """Return the responses up to the final one, or raise the error among them."""
        self.client.async_stream_infer(
            model, inputs, request_id=request_id, enable_empty_final_response=True
        )
        results = []
        while True:
            result, error = self.arrivals.get(timeout=PATIENCE_S)
            if error is not None:
                raise error
            results.append(result)
            if result.get_response().parameters["triton_final_response"].bool_param:
                return results


class GRPC(GRPCCase):
    def test_describes_itself(self) -> None:
        self.assertTrue(self.client.is_server_live() and self.client.is_server_ready())
        self.assertEqual(self.client.get_server_metadata().name, "triton")
        index = self.client.get_model_repository_index()
        self.assertEqual({model.name for model in index.models}, MODELS)
        self.assertTrue(self.client.is_model_ready("ensemble", "1"))
        prompt = self.client.get_model_metadata("ensemble").inputs[0]
        self.assertEqual((prompt.datatype, list(prompt.shape)), ("BYTES", [-1, 1]))

    def test_configuration(self) -> None:
        config = self.client.get_model_config("vllm_model", as_json=True)["config"]
        self.assertEqual(config["backend"], "vllm")
        self.assertEqual(config["model_transaction_policy"], {"decoupled": True})
        want = {"name": "stream", "data_type": "TYPE_BOOL", "dims": ["1"], "optional": True}
        self.assertIn(want, config["input"])

    def test_streams_tokens_or_not_on_one_call(self) -> None:
        for model in ("vllm_model", "ensemble", "tensorrt_llm_bls"):
            with self.subTest(model):
                steps = self.stream(model, request(model, stream=True), request_id=model)
                self.assertEqual(outputs(steps, "num_output_tokens"), [1] * TOKENS)
                self.assertEqual({step.get_response().id for step in steps}, {model})
                self.assertTrue(all(outputs(steps, "text_output")))
                whole = self.stream(model, request(model, stream=False))
                self.assertEqual(outputs(whole, "num_output_tokens"), [TOKENS])

    def test_finish_reason(self) -> None:
        inputs = request("vllm_model", stream=True, return_finish_reason=True)
        reasons = outputs(self.stream("vllm_model", inputs), "finish_reason")
        self.assertEqual(reasons, [b"None"] * (TOKENS - 1) + [b"length"])

    def test_times_are_in_order(self) -> None:
        inputs = request("tensorrt_llm_bls", stream=True, return_perf_metrics=True)
        steps = self.stream("tensorrt_llm_bls", inputs)
        moments = ("arrival", "first_scheduled", "first_token", "last_token")
        times = [outputs(steps, f"{moment}_time_ns")[-1] for moment in moments]
        self.assertEqual(times, sorted(times))

    def test_llm_api(self) -> None:
        inputs = tensors([1], text_input=PROMPT, streaming=True, sampling_param_max_tokens=TOKENS)
        self.assertEqual(len(outputs(self.stream("llmapi", inputs), "text_output")), TOKENS)

    def test_unary_call(self) -> None:
        result = self.client.infer("plain", request("plain", stream=False))
        self.assertEqual(outputs([result], "num_output_tokens"), [TOKENS])
        with self.assertRaisesRegex(utils.InferenceServerException, "decoupled"):
            self.client.infer("ensemble", request("ensemble", stream=False))

    def test_refusals(self) -> None:
        for model, inputs, words in (
            ("plain", request("plain", stream=True), "decoupled"),
            ("absent", request("plain", stream=False), "absent"),
            ("ensemble", request("ensemble", stream=True, warmth=True), "warmth"),
            ("ensemble", tensors([1], text_input=PROMPT, max_tokens=1), "shape"),
        ):
            with self.subTest(words), self.assertRaisesRegex(utils.InferenceServerException, words):
                self.stream(model, inputs)


class FailsMidStream(GRPCCase):
    def test_error_message(self) -> None:
        with self.assertRaises(utils.InferenceServerException) as caught:
            self.stream("vllm_model", request("vllm_model", stream=True))
        self.assertTrue(caught.exception.message())
        self.assertIsNone(caught.exception.status(), "the call itself must not fail")


class HTTP(unittest.TestCase):
    """The client has no method for the generate routes."""

    def setUp(self) -> None:
        self.client = self.enterContext(http.InferenceServerClient(ADDRESS))

    def test_describes_itself(self) -> None:
        self.assertTrue(self.client.is_server_live() and self.client.is_server_ready())
        self.assertEqual(self.client.get_server_metadata()["name"], "triton")
        index = self.client.get_model_repository_index()
        self.assertEqual({model["name"] for model in index}, MODELS)
        self.assertTrue(self.client.is_model_ready("ensemble", "1"))
        want = {"name": "text_input", "datatype": "BYTES", "shape": [-1, 1]}
        self.assertIn(want, self.client.get_model_metadata("ensemble")["inputs"])

    def test_configuration(self) -> None:
        config = self.client.get_model_config("plain")
        self.assertEqual(config["model_transaction_policy"], {"decoupled": False})
        want = {"name": "max_tokens", "data_type": "TYPE_INT32", "dims": [1], "optional": False}
        self.assertIn(want, config["input"])

    def test_unknown_model(self) -> None:
        self.assertFalse(self.client.is_model_ready("absent"))
        with self.assertRaisesRegex(utils.InferenceServerException, "absent"):
            self.client.get_model_config("absent")


if __name__ == "__main__":
    unittest.main()
