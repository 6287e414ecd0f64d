"""Write small llama models, and their tokenizer.json, into the folder given.

The weights are random, but for a small state machine that makes the output
predictable. The first dimensions of each embedding are a one-hot state: the
token's place in the model's script, or 0 for a token outside it. No layer
writes to those dimensions, so the output matrix reads the last token's state
unchanged and can say what follows it.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

type Tensor = NDArray[np.float32]

VOCABULARY_SIZE = 2048
CONTEXT_TOKENS = 8192
WIDTH = 64
FEED_FORWARD_WIDTH = 128
HEADS = 2
LAYERS = 2
STATES = 8

# RMS normalisation leaves a state's dimension at about 5, so each step between
# these is some 50 logits: more than sampling or the random weights can undo.
WORD_SCORE = 10.0
SCRIPT_SCORE = 20.0

END_OF_TEXT, TURN_START, TURN_END = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
CONTROL_TOKENS = [END_OF_TEXT, TURN_START, TURN_END]
CHATML = (
    "{% for turn in messages %}"
    "<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Byte-level BPE spells a space as U+0120.
WHOLE_WORD = re.compile("\u0120[a-z]{3,}")

EMBEDDER = "embedder"
# No token may occur twice in a script, since a token has one state.
SCRIPTS = {
    "tiny": "",
    "early-stop": " function returns value" + TURN_END,
    "emoji": " function\N{ROCKET} value",
    "repeater": " function",
    EMBEDDER: "",
}


@dataclass(frozen=True)
class Vocabulary:
    """Tokens in the order of their ids, and merges in the order of their ranks."""

    tokens: list[str]
    merges: list[str]

    @classmethod
    def read(cls, tokenizer_file: Path) -> "Vocabulary":
        """Read a tokenizer.json."""
        model = json.loads(tokenizer_file.read_bytes())["model"]
        return cls(
            tokens=sorted(model["vocab"], key=model["vocab"].get),
            merges=[" ".join(pair) for pair in model["merges"]],
        )


def train_tokenizer() -> Tokenizer:
    """Train on Python's own help, which is English prose that needs no download."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=CONTROL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(sorted(topics.values()), trainer)
    return tokenizer


def tensors(tokens: Sequence[str], script: Sequence[int]) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights of a model that repeats script, or writes any words if it is empty."""
    generator = np.random.default_rng(seed=0)

    def noise(rows: int, columns: int) -> Tensor:
        return generator.normal(scale=0.1, size=(rows, columns)).astype(np.float32)

    def sparing_the_state(rows: int, columns: int) -> Tensor:
        weights = noise(rows, columns) / np.float32(100)
        weights[:STATES] = 0
        return weights

    states = np.zeros(len(tokens), dtype=int)
    states[list(script)] = range(1, len(script) + 1)
    embedding = noise(len(tokens), WIDTH)
    embedding[:, :STATES] = np.eye(STATES)[states]
    yield "token_embd.weight", embedding

    unit_gain = np.ones(WIDTH, dtype=np.float32)
    for layer in range(LAYERS):
        yield f"blk.{layer}.attn_norm.weight", unit_gain
        for projection in "qkv":
            yield f"blk.{layer}.attn_{projection}.weight", noise(WIDTH, WIDTH)
        yield f"blk.{layer}.attn_output.weight", sparing_the_state(WIDTH, WIDTH)
        yield f"blk.{layer}.ffn_norm.weight", unit_gain
        yield f"blk.{layer}.ffn_gate.weight", noise(FEED_FORWARD_WIDTH, WIDTH)
        yield f"blk.{layer}.ffn_up.weight", noise(FEED_FORWARD_WIDTH, WIDTH)
        yield f"blk.{layer}.ffn_down.weight", sparing_the_state(WIDTH, FEED_FORWARD_WIDTH)
    yield "output_norm.weight", unit_gain

    output = noise(len(tokens), WIDTH)
    output[:, :STATES] = [[WORD_SCORE if WHOLE_WORD.fullmatch(token) else 0] for token in tokens]
    for state, successor in enumerate([*script, *script[:1]]):
        output[successor, state] = SCRIPT_SCORE
    yield "output.weight", output


def describe_architecture(writer: gguf.GGUFWriter) -> None:
    """Add the sizes that llama.cpp checks the tensors against."""
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD_WIDTH)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-6)


def describe_vocabulary(writer: gguf.GGUFWriter, vocabulary: Vocabulary) -> None:
    """Add what makes llama.cpp split text as tokenizer.json does."""
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(vocabulary.tokens)
    writer.add_token_merges(vocabulary.merges)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in CONTROL_TOKENS else gguf.TokenType.NORMAL
            for token in vocabulary.tokens
        ]
    )
    writer.add_bos_token_id(vocabulary.tokens.index(END_OF_TEXT))
    writer.add_eos_token_id(vocabulary.tokens.index(TURN_END))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHATML)


def write_model(file: Path, vocabulary: Vocabulary, script: Sequence[int]) -> None:
    """Write one GGUF file."""
    if len(script) >= STATES or len(set(script)) != len(script):
        sys.exit(f"{file.stem}: want under {STATES} tokens, all different; got {script}")
    writer = gguf.GGUFWriter(file, arch="llama")
    writer.add_name(file.stem)
    describe_architecture(writer)
    if file.stem == EMBEDDER:
        writer.add_pooling_type(gguf.PoolingType.MEAN)
    describe_vocabulary(writer, vocabulary)
    for name, tensor in tensors(vocabulary.tokens, script):
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(folder: Path) -> None:
    """Write the tokenizer, then a model for each script."""
    tokenizer = train_tokenizer()
    tokenizer_file = folder / "tokenizer.json"
    tokenizer.save(str(tokenizer_file))
    vocabulary = Vocabulary.read(tokenizer_file)
    for name, text in SCRIPTS.items():
        write_model(folder / f"{name}.gguf", vocabulary, tokenizer.encode(text).ids)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
