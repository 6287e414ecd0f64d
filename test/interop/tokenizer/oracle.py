"""Answer with the ids of the reference tokenizers.

Reads a list of jobs as JSON, and writes one line of answers for each.
"""

import base64
import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any, TypedDict


class Job(TypedDict):
    """A tokenizer, with texts to encode."""

    # The path of a tokenizer.json, or of the ranks of a tiktoken encoding.
    path: str
    texts: list[str]


class Answers(TypedDict):
    """Each text's ids without and with special tokens."""

    plain: list[list[int]]
    special: list[list[int]]


def ask_tokenizers(job: Job) -> Answers:
    """Answer with Hugging Face's library."""
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(job["path"])
    tokenizer.no_truncation()
    tokenizer.no_padding()
    plain, special = (
        [tokenizer.encode(text, add_special_tokens=add).ids for text in job["texts"]]
        for add in (False, True)
    )
    return {"plain": plain, "special": special}


def ask_tiktoken(job: Job) -> Answers:
    """Answer with tiktoken's own definition of an encoding, given local ranks."""
    path = Path(job["path"])

    def read_ranks(_url: str, expected_hash: str) -> dict[bytes, int]:
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != expected_hash:
            raise ValueError(f"{path} is not the file that tiktoken would download")
        return {base64.b64decode(t): int(rank) for t, rank in map(bytes.split, data.splitlines())}

    definitions: Any = importlib.import_module("tiktoken_ext.openai_public")
    definitions.load_tiktoken_bpe = read_ranks
    definition = getattr(definitions, path.stem)()
    encoding = importlib.import_module("tiktoken").Encoding(**definition)
    ids = [encoding.encode(text, allowed_special="all") for text in job["texts"]]
    return {"plain": ids, "special": ids}


def main() -> None:
    """Answer every job."""
    jobs: list[Job] = json.load(sys.stdin.buffer)
    for job in jobs:
        ask = ask_tiktoken if job["path"].endswith(".tiktoken") else ask_tokenizers
        print(json.dumps(ask(job), separators=(",", ":")))


if __name__ == "__main__":
    main()
