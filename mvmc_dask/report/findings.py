"""What was found, in plain words. The scales that turn scores into words stand here."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from mvmc_dask.metrics.evaluation import Evaluation, Overlap, Score
from mvmc_dask.result import Result

# From the least NMI beyond chance that earns it, to the wording.
RESEMBLANCE = {0.9: "matches", 0.6: "closely resembles", 0.3: "partly resembles"}
RESEMBLANCE |= {0.1: "faintly resembles"}
OVERLAP = {0.9: "are nearly the same", 0.5: "largely overlap", 0.2: "partly overlap"}
OVERLAP |= {0.05: "overlap slightly"}
LEADING_SHARE = 0.75  # of a clustering, from the views that are said to drive it
NAMED_VIEWS = 3
_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@dataclass(frozen=True)
class Finding:
    """One clustering. Without an evaluation, only its clusters and its views are known."""

    number: int
    n_clusters: int
    views: pd.Series  # the shares of the views that drive it, largest first
    grade: str | None = None  # of its support
    reason: str = ""
    closest: str | None = None  # the annotation that it is most like, however little
    nmi: Score | None = None
    resemblance: str | None = None  # None if it is like no annotation


@dataclass(frozen=True)
class Findings:
    headline: str
    sentences: list[str]  # hold no text of the user's
    clusterings: list[Finding]

    @classmethod
    def of(cls, result: Result, evaluation: Evaluation | None) -> Self:
        h, n = len(result.n_clusters), result.dataset.sizes["sample"]
        headline = f"{_count(h)} way{'s' * (h > 1)} to group {n:,} samples".capitalize()
        found = [_finding(result, evaluation, k) for k in range(h)]
        sentences = [] if evaluation is None else [_support(found), _overlap(evaluation)]
        return cls(headline, [sentence for sentence in sentences if sentence], found)


def beyond_chance(score: Score) -> float:
    """0 at what shuffled labels score, and 1 at a perfect score."""
    if score.value is None or score.shuffled is None or score.shuffled >= 1:
        return 0.0
    return (score.value - score.shuffled) / (1 - score.shuffled)


def overlap_words(pair: Overlap) -> str:
    return _words(OVERLAP, pair.nmi) or "are independent"


def most_alike(evaluation: Evaluation) -> list[Overlap]:
    return sorted(evaluation.overlaps, key=lambda pair: -beyond_chance(pair.nmi))


def _words(scale: dict[float, str], score: Score) -> str | None:
    return next((words for least, words in scale.items() if beyond_chance(score) >= least), None)


def _finding(result: Result, evaluation: Evaluation | None, k: int) -> Finding:
    shares = result.view_shares.loc[k].sort_values(ascending=False, kind="stable")
    views = shares[shares.cumsum() - shares < LEADING_SHARE].head(NAMED_VIEWS)
    if evaluation is None:
        return Finding(k, result.n_clusters[k], views)
    support = evaluation.clusterings[k].support
    scores = {name: known.matches[k].nmi for name, known in evaluation.known.items()}
    closest = max(scores, key=lambda name: beyond_chance(scores[name]), default=None)
    nmi = None if closest is None else scores[closest]
    return Finding(
        k,
        result.n_clusters[k],
        views,
        grade=support.grade if support else None,
        reason=support.reason if support else "",
        closest=closest,
        nmi=nmi,
        resemblance=_words(RESEMBLANCE, nmi) if nmi else None,
    )


def _support(found: list[Finding]) -> str | None:
    h = len(found)
    real, unclear, unsupported = (
        [each.number for each in found if each.grade == grade]
        for grade in ("real", "unclear", "unsupported")
    )
    if len(real) == h:
        subject = {1: "it", 2: "both"}.get(h, f"all {_count(h)}")
        return f"The data support {subject}: there are real gaps between the clusters."
    sentences = [f"The data support {_count(len(real))} of the {_count(h)}."] if real else []
    if unclear:
        verb = "follows" if len(unclear) == 1 else "follow"
        sentences.append(
            f"{_named(unclear, h)} {verb} some structure in the data, but without clear gaps "
            "between the clusters."
        )
    if unsupported:
        what = "a convenient way" if len(unsupported) == 1 else "convenient ways"
        sentences.append(
            f"{_named(unsupported, h)} may be no more than {what} to cut up the samples."
        )
    return " ".join(sentences)


def _named(numbers: list[int], h: int) -> str:
    if len(numbers) == h:
        return {1: "It", 2: "Both"}.get(h, f"All {_count(h)}")
    *others, last = map(str, numbers)
    return f"Clusterings {', '.join(others)} and {last}" if others else f"Clustering {last}"


def _overlap(evaluation: Evaluation) -> str | None:
    if not evaluation.overlaps:
        return None
    pair = most_alike(evaluation)[0]
    words = _words(OVERLAP, pair.nmi)
    if words is None:
        return "The clusterings are independent: each says next to nothing about another."
    if len(evaluation.overlaps) == 1:
        return f"The two clusterings {words}."
    return f"The most alike are clusterings {pair.first} and {pair.second}, which {words}."


def _count(number: int) -> str:
    return _NUMBERS[number] if number < len(_NUMBERS) else str(number)
