"""The checks that keep bad data, or a bad fit, from replacing the last good result."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mvmc_dask.errors import InputError
from mvmc_dask.jobs import RejectedError
from mvmc_dask.jobs.job import Recurring, Thresholds
from mvmc_dask.metrics import Evaluation

Features = Mapping[str, list[str]]  # by view


def check_data(
    rules: Recurring, n_samples: int, features: Features, last_n: int, last_features: Features
) -> None:
    """Stop on data that looks like a broken delivery, beside what the last result was fitted to."""
    changes = list(_feature_changes(features, last_features)) if rules.same_features else []
    if last_n - n_samples > rules.max_sample_drop * last_n:
        changes.append(
            f"the samples fell from {last_n:,} to {n_samples:,}, by more than "
            f"recurring.max_sample_drop = {rules.max_sample_drop:g}"
        )
    _stop_on_changes(changes)


def check_movement(rules: Recurring, movement: Mapping[str, Any] | None) -> None:
    if movement is None and rules.max_moved < 1:
        _stop_on_changes(["the data changed so that recurring.max_moved cannot be checked"])
    _stop_on_changes(
        f"{found['moved']:.1%} of the samples changed cluster in clustering {k}, more than "
        f"recurring.max_moved = {rules.max_moved:g}"
        for k, found in enumerate(movement["clusterings"] if movement else [])
        if (found["moved"] or 0) > rules.max_moved
    )


def check_known_names(limits: Thresholds, annotations: Iterable[str]) -> None:
    names = list(annotations)
    if unknown := [name for name in limits.min_known_nmi if name not in names]:
        raise InputError(
            f"thresholds.min_known_nmi names {unknown[0]!r}, but the store's annotations are: "
            f"{', '.join(names) or 'none'}."
        )


def check_thresholds(limits: Thresholds, evaluation: Evaluation) -> None:
    if misses := list(_misses(limits, evaluation)):
        raise RejectedError(
            f"Thresholds were missed, so no result was replaced: {'; '.join(misses)}."
        )


def _stop_on_changes(changes: Iterable[str]) -> None:
    if text := "; ".join(changes):
        raise RejectedError(
            f"Since the last result, {text}. That result stays in place. If the change is "
            "intended, run once with --accept-changes."
        )


def _feature_changes(now: Features, before: Features) -> Iterator[str]:
    for verb, these, those in (("lost", before, now), ("gained", now, before)):
        for view, names in these.items():
            if view not in those:
                yield f"the data {verb} the view {view!r}"
            elif odd := sorted(set(names) - set(those[view])):
                shown = ", ".join(map(repr, odd[:5])) + (", ..." if len(odd) > 5 else "")
                yield f"view {view!r} {verb} {len(odd):,} of its features ({shown})"


def _misses(limits: Thresholds, evaluation: Evaluation) -> Iterator[str]:
    floors: list[tuple[str, float | None, float | None]] = []
    for k, found in enumerate(evaluation.clusterings):
        stability = found.support.stability if found.support else None
        floors += [
            (f"the silhouette of clustering {k}", found.silhouette.value, limits.min_silhouette),
            (f"the smallest cluster of clustering {k}", min(found.sizes), limits.min_cluster_size),
            (f"the stability of clustering {k}", stability, limits.min_stability),
        ]
        if limits.require_support and not (found.support and found.support.supported):
            reason = found.support.reason if found.support else "it could not be tested"
            yield f"clustering {k} is unsupported ({reason})"
    for name, least in limits.min_known_nmi.items():
        known = evaluation.known.get(name)
        nmi = known.matches[known.best].nmi.value if known else None
        floors.append((f"the NMI with {name!r}", nmi, least))
    for what, value, floor in floors:
        if floor is not None and value is None:
            yield f"{what} could not be measured"
        elif floor is not None and value is not None and value < floor:
            yield f"{what} is {round(value, 4):,}, under {floor:,}"
    for pair in evaluation.overlaps:
        if limits.max_nmi is not None and (pair.nmi.value or 0) > limits.max_nmi:
            yield (
                f"the NMI of clusterings {pair.first} and {pair.second} is {pair.nmi.value:.3g}, "
                f"over {limits.max_nmi:g}"
            )
