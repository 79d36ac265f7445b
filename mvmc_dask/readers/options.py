"""How to read one file. Imports nothing heavier than pydantic, since `mvmc --help` reads it."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from mvmc_dask.readers.names import matches

Names = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
Format = Literal["text", "excel", "parquet", "matlab", "hdf5", "netcdf", "zarr", "numpy", "mtx"]


class ReadOptions(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    format: Format | None = Field(None, description="where the content and the name do not tell")
    samples_in: Literal["rows", "columns"] | None = Field(
        None, description="which way round a table or matrix is"
    )
    sample_dim: str | None = Field(
        None, description="the dimension (or axis number) of the samples in an array"
    )
    select: Names = Field(
        [], description="the variables, modalities or feature types that are views (patterns)"
    )
    layer: str | None = Field(None, description="an AnnData layer, or raw, to read in place of X")
    obsm: Names = Field([], description="AnnData obsm entries to read as further views")
    sheet: Names = Field([], description="the sheets to read (default: all that are visible)")
    allow_empty_chunks: bool = Field(False, description="read absent chunks as the fill value")

    id_column: str | None = Field(None, description="the column or variable with the sample ids")
    no_ids: bool = Field(False, description="read no column as ids")
    split: dict[str, Names] = Field(
        {}, description="make one view from the features that match each pattern, as in rna=g_*"
    )
    feature_columns: Names = Field([], description="columns that are features, whatever the name")
    annotation_columns: Names = Field([], description="columns or variables that are annotations")
    exclude: Names = Field([], description="columns, features or variables to leave out")
    encode: Names = Field([], description="columns to turn into one 0/1 feature for each value")

    encoding: str = Field("utf-8", description="the encoding of a text file")
    separator: str | None = Field(None, description="one character, or tab, or space")
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark")
    header: bool | None = Field(None, description="whether a table's first row names its columns")
    skip_rows: int | None = Field(None, ge=0, description="lines above the table")
    missing: Names = Field([], description="further codes for a missing value, such as -999")

    def wants(self, name: str) -> bool:
        """Whether `select` and `exclude` let a variable through."""
        return matches(name, self.select or ["*"]) and not matches(name, self.exclude)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; try cp1252 or utf-16") from None
        return codecs.lookup(name).name

    @field_validator("separator")
    @classmethod
    def _one_character(cls, mark: Any) -> Any:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(mark, mark)
        if mark is not None and len(mark) != 1:
            raise ValueError("give one character, or tab, or space")
        return mark
