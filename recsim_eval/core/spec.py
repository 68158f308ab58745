"""The base of every configurable component.

Modules that define specs import only numpy and pydantic at the top, so that a bad config is
refused before pandas, scipy or numba have loaded.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

# Lets `als` stand for `{kind: als}`.
KIND_ALONE = BeforeValidator(lambda given: {"kind": given} if isinstance(given, str) else given)


class Spec(BaseModel):
    """Frozen, validated settings. The spec is the component: its methods do the work."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_in_kinds(cls, given: Any) -> Any:
        """A component may be named by its kind alone, or leave out the default kind."""
        if not isinstance(given, dict):
            return given
        filled = dict(given)
        for name, field in cls.model_fields.items():
            if name not in given or field.is_required():
                continue
            value, default = given[name], field.get_default(call_default_factory=True)
            kind = getattr(default, "kind", None)
            if value is None and isinstance(default, Spec):
                del filled[name]  # a heading with nothing under it
            elif kind and isinstance(value, str):
                filled[name] = {"kind": value}
            elif kind and isinstance(value, dict):
                filled[name] = {"kind": kind, **value}
        return filled


class FileSpec(Spec):
    """A component that reads a file or a folder."""

    path: str = Field(description="The file.")
    folder: str | None = Field(
        None, description="What a relative path starts from. By default, the config's folder."
    )

    @field_validator("path", mode="before")
    @classmethod
    def _as_text(cls, path: object) -> object:
        return str(path) if isinstance(path, Path) else path

    @property
    def location(self) -> Path:
        return Path(self.folder or "", self.path)
