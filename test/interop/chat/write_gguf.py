"""Wrap a real tokenizer in a llama model with tiny random weights.

The arguments are the tokenizer's folder, the file to write, the name of
llama.cpp's pre-tokenizer or "spm" for SentencePiece, and a chat template that
replaces the tokenizer's own unless it is empty.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

WIDTH = 32
BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def add_vocabulary(writer: gguf.GGUFWriter, description: dict[str, Any], pre: str) -> list[str]:
    """Describe a tokenizer.json as llama.cpp's converter would, and return its tokens."""
    model = description["model"]
    added = {token["id"]: token for token in description["added_tokens"]}
    texts = {number: text for text, number in model["vocab"].items()}
    texts.update({number: token["content"] for number, token in added.items()})
    tokens = [texts.get(number, f"[PAD{number}]") for number in range(max(texts) + 1)]

    def token_type(number: int) -> gguf.TokenType:
        if number in added:
            special = added[number]["special"]
            return gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
        is_byte = pre == "spm" and BYTE_TOKEN.fullmatch(tokens[number])
        return gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL

    writer.add_token_list(tokens)
    writer.add_token_types([token_type(number) for number in range(len(tokens))])
    if pre == "spm":
        writer.add_tokenizer_model("llama")
        # Scores fall with the id, but runs of spaces tie for last, as in Mistral's own file.
        writer.add_token_scores(
            [-float(number) if text.strip("\u2581") else -1e9 for number, text in enumerate(tokens)]
        )
        writer.add_add_space_prefix("Prepend" in json.dumps(description["normalizer"]))
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre)
        writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    return tokens


def add_chat(writer: gguf.GGUFWriter, config: dict[str, Any], tokens: list[str]) -> None:
    """Add what a tokenizer_config.json says of templates and special tokens."""
    for name, add in [("bos", writer.add_bos_token_id), ("eos", writer.add_eos_token_id)]:
        if token := config.get(f"{name}_token"):
            add(tokens.index(token if isinstance(token, str) else token["content"]))
    if config.get("add_bos_token") is not None:
        writer.add_add_bos_token(config["add_bos_token"])
    if "chat_template" in config:
        writer.add_chat_template(config["chat_template"])


def add_weights(writer: gguf.GGUFWriter, vocabulary_size: int) -> None:
    """Add the least that llama.cpp will run."""
    writer.add_context_length(8192)
    writer.add_block_count(1)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-6)
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (vocabulary_size, WIDTH)}
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        shapes[name] = (WIDTH,)
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    generator = np.random.default_rng(seed=0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", generator.random(shape, dtype=np.float32) / 10)


def main(folder: Path, file: Path, pre: str, template: str) -> None:
    """Write the file."""
    writer = gguf.GGUFWriter(file, arch="llama")
    tokens = add_vocabulary(writer, json.loads((folder / "tokenizer.json").read_bytes()), pre)
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    if template:
        config["chat_template"] = template
    add_chat(writer, config, tokens)
    add_weights(writer, len(tokens))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4])
