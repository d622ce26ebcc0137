"""``run.json``: all that a run knows besides its tensors and tables."""

import platform
import sys
from importlib import metadata
from typing import Any

import pydantic
import pydantic_core

from pyg_stock import __version__
from pyg_stock.errors import UserError
from pyg_stock.inference.header import RunHeader
from pyg_stock.inference.model_code import code_checksums, source_checksum
from pyg_stock.inference.settings import Settings, resolve_settings

_LIBRARIES = ("torch", "torch-geometric", "numpy", "pandas", "safetensors")


class Manifest(RunHeader):
    """Format 1. Later releases may add fields with defaults, and change nothing else.

    Attributes:
        source, code: Checksums of a custom model: of its class's text, and of all that it runs.
        parameters: Of one member.
        symbols: Each fold's training stocks, in the order of their slots.
    """

    settings: Settings  # type: ignore[assignment]
    versions: dict[str, str]
    source: str | None = None
    code: dict[str, str] = pydantic.Field(default_factory=dict)
    parameters: int = 0
    symbols: list[tuple[str, ...]]

    def edited_code(self) -> str | None:
        """The name of a definition in the user's model that has changed since its training."""
        model = self.settings.model
        if self.code and self.versions["python"].startswith("{}.{}.".format(*sys.version_info)):
            now = code_checksums(model)
            return next((name for name in self.code if now.get(name) != self.code[name]), None)
        changed = self.source and source_checksum(model) not in (self.source, None)
        return model.rpartition(":")[2] if changed else None

    def to_json(self) -> dict[str, Any]:
        plain = self.model_copy(update={"settings": storable(self.settings)})
        return plain.model_dump(mode="json")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"pyg-stock": __version__, "python": platform.python_version(), **libraries}


def storable(settings: Settings) -> Settings:
    """``settings`` with its options as JSON values. A default such as a function is left out."""
    options = {}
    for name, value in settings.options.items():
        try:
            options[name] = pydantic_core.to_jsonable_python(value)
        except pydantic_core.PydanticSerializationError:
            others = {key: kept for key, kept in settings.options.items() if key != name}
            if resolve_settings(settings.model, options=others).options[name] != value:
                raise UserError(
                    f"The option {name}={value!r} cannot be saved with the run. Use text or "
                    "numbers, or make it the model's default."
                ) from None
    return settings.model_copy(update={"options": options})
