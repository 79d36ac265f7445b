"""What an evaluation holds, and its form as JSON."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, computed_field

from mvmc_dask.errors import InputError


class Score(BaseModel):
    """A measure, and its value when the labels are shuffled. None where it is undefined."""

    value: float | None
    shuffled: float | None


class Support(BaseModel):
    """Whether a clustering is more than a way to cut up structureless data."""

    grade: str  # "real", "unclear" or "unsupported"
    reason: str
    stability: float  # ARI with the labels that held-out rows get from a refit on the others
    gap: float  # 1 if no row lies near a boundary; structureless data scores 0 or less
    p_value: float  # of a gap this large in structureless data

    @computed_field  # type: ignore[prop-decorator]
    @property
    def supported(self) -> bool:
        return self.grade == "real"

    @property
    def verdict(self) -> str:
        return f"{self.grade if self.supported else self.grade.upper()}: {self.reason}"


class Clustering(BaseModel):
    sizes: list[int]
    silhouette: Score
    dunn: Score
    support: Support | None


class Overlap(BaseModel):
    """Two clusterings. The table has a row for each cluster of the first."""

    first: int
    second: int
    nmi: Score
    jaccard: Score
    table: list[list[int]]


class Match(BaseModel):
    """A known labeling against one clustering. The table has a row for each class."""

    nmi: Score
    ari: Score
    table: list[list[int]]


class Known(BaseModel):
    classes: list[str]
    n_labelled: int
    matches: list[Match]  # one for each clustering

    @property
    def best(self) -> int:
        """The clustering with the highest NMI."""
        return max(range(len(self.matches)), key=lambda k: self.matches[k].nmi.value or 0)


class Evaluation(BaseModel):
    version: Literal[1] = 1
    n_samples: int
    space: str  # where the silhouette and the Dunn index are measured
    n_measured: int  # the rows that they are measured on
    clusterings: list[Clustering]
    overlaps: list[Overlap]
    known: dict[str, Known]
    skipped: dict[str, str]  # annotation -> why it is no labeling

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exact(self) -> bool:
        """If not, the silhouette is an estimate and the Dunn index an upper bound."""
        return self.n_measured == self.n_samples

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(
                "The stored evaluation is damaged or from another version; run `mvmc evaluate`."
            ) from error

    def to_text(self) -> str:
        """Short plain tables for a terminal or a log."""
        from mvmc_dask.metrics.text import describe  # it imports this module

        return describe(self)

    def __str__(self) -> str:
        return self.to_text()
