"""What an ingest read and decided."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from mvmc_dask.arrays import Block
from mvmc_dask.readers.contents import listed


@dataclass
class ViewSummary:
    source: str
    n_features: int
    dtype: str
    sparse: bool
    samples_in: str  # in the source: rows, columns or a named dimension
    reason: str
    ids: str | None  # where the ids were found
    missing_samples: int = 0  # with no value in this view
    missing_values: int = 0  # among the other samples
    missing_features: int = 0  # with no value in any sample
    infinite_values: int = 0


class Gaps:
    """Counts what is missing from a view as its blocks pass."""

    def __init__(self, view: ViewSummary) -> None:
        self.view, self.present = view, 0
        self.by_feature: Any = 0

    def count(self, block: Block) -> None:
        view = self.view
        values: Any = block.data if sp.issparse(block) else block
        absent = 0
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            view.infinite_values += int(np.isinf(values).sum())
            if sp.issparse(block):
                gaps = sp.csr_array((np.isnan(values), block.indices, block.indptr), block.shape)  # type: ignore[union-attr]
                empty = (np.diff(gaps.indptr) == 1) & (gaps.sum(axis=1) == 1)
            else:
                gaps = np.isnan(values)
                empty = gaps.all(axis=1)
            absent = int(empty.sum())
            self.by_feature = self.by_feature + gaps[np.flatnonzero(~empty)].sum(axis=0)
        self.present += block.shape[0] - absent
        view.missing_samples += absent

    def close(self) -> None:
        self.view.missing_values = int(np.sum(self.by_feature))
        self.view.missing_features = int(np.sum(self.by_feature == max(self.present, 1)))


@dataclass
class Summary:
    store: str
    written: bool  # false after a dry run
    n_samples: int
    sample_ids: list[str]  # the first few; empty if there are none
    joined: str
    views: dict[str, ViewSummary] = field(default_factory=dict)
    annotations: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        action = "Wrote" if self.written else "Dry run; would write"
        views = (
            f"{len(self.views)} views, joined {self.joined}" if len(self.views) > 1 else "1 view"
        )
        lines = [f"{action} {self.store}: {self.n_samples:,} samples, {views}"]
        for name, view in self.views.items():
            kind = f"{'sparse ' * view.sparse}{view.dtype}"
            reason = f" ({view.reason})" if view.reason else ""
            lines += [
                f"  {name}: {self.n_samples:,} × {view.n_features:,} {kind}, from {view.source}",
                f"    samples in {view.samples_in}{reason}; "
                + (f"ids from {view.ids}" if view.ids else "no ids"),
            ]
            gaps = {
                "samples missing": view.missing_samples,
                "missing values": view.missing_values,
                "features always missing": view.missing_features,
                "infinite values, which fit refuses": view.infinite_values,
            }
            if found := [f"{count:,} {what}" for what, count in gaps.items() if count]:
                lines.append("    " + ", ".join(found))
        lines.append(f"Sample ids: {listed(self.sample_ids)}..." if self.sample_ids else "")
        lines.append(f"Annotations: {listed(self.annotations, 12) or 'none'}")
        lines += ["Notes:"] * bool(self.notes) + [f"  {note}" for note in self.notes]
        return "\n".join(filter(None, lines))

    __str__ = to_text
