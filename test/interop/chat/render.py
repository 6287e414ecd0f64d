"""Render conversations with transformers.

Each line of standard input is a JSON chat request, with a tokenizer's "folder"
and perhaps a "template" to use instead of its own. Each gets a line of output:
the text and its count, or the error.
"""

import functools
import importlib
import json
import sys
from typing import Any

# Imported by name because the environment that checks types lacks this large package.
transformers: Any = importlib.import_module("transformers")


@functools.lru_cache(maxsize=1)
def load(folder: str) -> Any:  # noqa: ANN401 (see the import)
    """Load the files as they are, with no class for the model to amend them."""
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True)


def answer(request: dict[str, Any]) -> dict[str, object]:
    """Render one request."""
    render = functools.partial(
        load(request["folder"]).apply_chat_template,
        request["messages"],
        tools=request.get("tools"),
        chat_template=request.get("template") or None,
        add_generation_prompt=True,
        **request.get("chat_template_kwargs", {}),
    )
    try:
        text = render(tokenize=False)
    except Exception as error:
        return {"error": repr(error)}
    return {"text": text, "count": len(render(tokenize=True, return_dict=False))}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
