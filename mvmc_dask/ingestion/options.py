"""What an ingest can be told, declared once for Python, the command and job files."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from mvmc_dask.readers.options import ReadOptions

_NAMED = re.compile(r"([^=/\\:]+)=(.+)", re.DOTALL)


class Source(ReadOptions):
    """One file, folder, glob or URL, with the options that hold for it alone."""

    path: str = Field(min_length=1, description="a file, folder, glob or URL")
    name: str | None = Field(None, description="the view's name; a glob's files are then stacked")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return {"path": os.fspath(value)}
        if isinstance(value, str):
            named = None if os.path.lexists(value) else _NAMED.fullmatch(value)
            return {"name": named[1], "path": named[2]} if named else {"path": value}
        if isinstance(value, Mapping) and isinstance(value.get("path"), os.PathLike):
            return {**value, "path": os.fspath(value["path"])}
        return value

    def over(self, shared: ReadOptions, inherited: set[str] | None = None) -> ReadOptions:
        """This source's own options, and the shared ones where it has none."""
        fields = set(ReadOptions.model_fields)
        own = self.model_dump(include=fields & self.model_fields_set)
        return ReadOptions(**shared.model_dump(include=inherited or fields) | own)


def _as_list(value: Any) -> Any:
    """Sources as a list, a {name: path or options} mapping, or one alone."""
    if isinstance(value, Mapping) and "path" not in value:
        return [
            {"name": name, **(item if isinstance(item, Mapping) else {"path": item})}
            for name, item in value.items()
        ]
    return value if isinstance(value, list | tuple) else [value]


Sources = Annotated[list[Source], BeforeValidator(_as_list)]
Folder = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
]


class IngestOptions(ReadOptions):
    """The options of reading hold for every source that does not set its own."""

    annotations: Sources = Field([], description="tables whose columns are all annotations")
    join: Literal["inner", "outer", "position"] | None = Field(
        None,
        description="if the ids differ or some views have none: keep the samples that every view "
        "has, keep all samples, or pair the rows in order",
    )
    exact_ids: bool = Field(False, description="never match ids across case or punctuation")
    work_dir: Folder | None = Field(
        None, description="a local folder for temporary files (default: beside the store)"
    )
