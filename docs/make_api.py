"""Writes api.md from the docstrings: ``python docs/make_api.py``."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyg_stock.training import Settings

MODULES = ("", ".nn", ".data", ".data.graph", ".datasets", ".models", ".evaluation")
MODULES += (".allocation", ".training", ".training.explain")


def signature(function: Any) -> str:
    """The arguments as the source has them, without annotations."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^(self|cls)(, )?", "", ast.unparse(arguments))


def markdown(docstring: str | None) -> str:
    """Google-style sections as lists, and reStructuredText's maths and roles as Markdown's."""
    return "\n\n".join(map(paragraph, inspect.cleandoc(docstring or "").split("\n\n")))


def paragraph(text: str) -> str:
    if text.startswith("==="):
        return f"```text\n{text}\n```"
    if text.startswith(".. math::"):
        equation = " ".join(text.removeprefix(".. math::").split())
        return f"```math\n\\begin{{aligned}} {equation} \\end{{aligned}}\n```"
    text = re.sub(r":math:`(.*?)`", r"$`\1`$", text, flags=re.S)
    text = re.sub(r":\w+:`~?(.*?)`", r"`\1`", text).replace("``", "`")
    if re.match(r"\w+:\n", text):
        text = re.sub(r"\n {4}(?:- )?", "\n- ", re.sub(r"\n {5,}", " ", text))
    return text


def entry(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}`"
    call = vars(value).get("__init__") if inspect.isclass(value) else value
    if call and inspect.isfunction(call) and call.__code__.co_filename.endswith(".py"):
        yield f"`{name}({signature(call)})`"
    yield markdown(value.__doc__)
    if forward := vars(value).get("forward"):
        yield f"`forward({signature(forward)})`"
        yield markdown(forward.__doc__)
    if value is Settings:
        rows = (
            f"| `{key}` | `{field.default!r}` | {markdown(field.description)} |"
            for key, field in Settings.model_fields.items()
        )
        yield "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def render() -> str:
    parts, seen = ["# API", "Generated from the docstrings by `python docs/make_api.py`."], []
    for suffix in MODULES:
        module = importlib.import_module(f"pyg_stock{suffix}")
        parts.append(f"## `{module.__name__}`")
        for name in module.__all__:
            value = getattr(module, name)
            if (inspect.isclass(value) or inspect.isfunction(value)) and value not in seen:
                seen.append(value)
                parts += entry(name, value)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
