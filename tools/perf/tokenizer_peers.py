"""Time the Python tokenizers on one thread, and print CPU seconds as JSON.

Usage: tokenizer_peers.py LIBRARY TOKENIZER DOCUMENTS ROUNDS
"""

import base64
import importlib
import json
import sys
import time
from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

type Encoder = Callable[[str], Sized]


def load_tokenizers(library: Any, path: Path) -> Encoder:  # noqa: ANN401
    """Use the call that skips offsets, which is the library's fastest."""
    tokenizer = library.Tokenizer.from_file(str(path))
    return lambda text: tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids


def load_fastokens(library: Any, path: Path) -> Encoder:  # noqa: ANN401
    """Read the same file as tokenizers does."""
    tokenizer = library.Tokenizer.from_file(str(path))
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def load_tiktoken(library: Any, path: Path) -> Encoder:  # noqa: ANN401
    """Use tiktoken's own definition of an encoding, with local ranks."""
    lines = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    definitions: Any = importlib.import_module("tiktoken_ext.openai_public")
    definitions.load_tiktoken_bpe = lambda *_, **__: ranks
    encode: Encoder = library.Encoding(**getattr(definitions, path.stem)()).encode_ordinary
    return encode


def main() -> None:
    """Keep the best round. Each loads afresh, so that its caches start empty."""
    name, path, documents_path, rounds = sys.argv[1:]
    loaders = {
        "tokenizers": load_tokenizers,
        "fastokens": load_fastokens,
        "tiktoken": load_tiktoken,
    }
    library = importlib.import_module(name)
    documents: list[str] = json.loads(Path(documents_path).read_bytes())
    loads, encodes, tokens = [], [], 0
    for _ in range(int(rounds)):
        began = time.process_time()
        encode = loaders[name](library, Path(path))
        loaded = time.process_time()
        tokens = sum(len(encode(document)) for document in documents)
        loads.append(loaded - began)
        encodes.append(time.process_time() - loaded)
        del encode
    print(json.dumps({"load": min(loads), "encode": min(encodes), "tokens": tokens}))


if __name__ == "__main__":
    main()
