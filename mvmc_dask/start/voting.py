"""One answer from several of nearly equal merit, whose differences are mostly chance."""

import numpy as np

from mvmc_dask.arrays import Array
from mvmc_dask.start.kmeans import one_hot

TEMPERATURE = 0.3  # a voter this many nats a row behind the best has 1/e of its say
ROUNDS = 2


def vote(voters: list[tuple[float, Array]], counts: list[int]) -> Array:
    """The labels (h, n) of the first voter, revised by all. Each comes with its merit."""
    best, labels = voters[0][0], voters[0][1].astype(np.intp)
    for k, count in enumerate(counts):
        for _ in range(ROUNDS):
            members = one_hot(labels[k], count)
            ballots = sum(
                np.exp((merit - best) / TEMPERATURE) * _ballots(theirs, members)
                for merit, theirs in voters
            )
            # Votes that say nothing fall to each cluster by its size, and would feed the largest.
            chosen = (ballots / np.sqrt(members.mean(axis=0))).argmax(axis=1)
            if np.bincount(chosen, minlength=count).all():
                labels[k] = chosen
    return labels


def _ballots(theirs: Array, members: Array) -> Array:
    """For each row, where its fellows in the voter's most similar clustering stand."""
    options = []
    for labels in theirs:
        table = one_hot(labels, labels.max() + 1).T @ members
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
        options.append((np.sum(shares * table / members.sum(axis=0)), shares[labels]))
    return max(options, key=lambda option: option[0])[1]
