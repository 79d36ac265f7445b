import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvmc_dask.jobs import RejectedError, guards, numbering
from mvmc_dask.jobs.job import Recurring
from mvmc_dask.jobs.numbering import match_clusterings


def apply(matches, labels):
    return np.column_stack([match.numbers[labels[:, match.source]] for match in matches])


@given(st.lists(st.integers(2, 6), min_size=1, max_size=4), st.integers(0, 1000))
def test_any_shuffle_of_numbers_and_order_is_undone(counts, seed):
    rng = np.random.default_rng(seed)
    old = rng.integers(counts, size=(500, len(counts)))
    order = rng.permutation(len(counts))
    new = np.column_stack([rng.permutation(counts[k])[old[:, k]] for k in order])
    matches = match_clusterings(old, new, counts, [counts[k] for k in order])
    np.testing.assert_array_equal(apply(matches, new), old)
    assert [match.moved for match in matches] == [0] * len(counts)


@given(*[st.lists(st.integers(2, 5), min_size=1, max_size=3)] * 2)
def test_other_counts_keep_the_asked_order_and_numbers_without_gaps(old_counts, new_counts):
    rng = np.random.default_rng(0)
    old, new = (rng.integers(c, size=(200, len(c))) for c in (old_counts, new_counts))
    matches = match_clusterings(old, new, old_counts, new_counts, kinds=new_counts)
    assert [sorted(match.numbers) for match in matches] == [list(range(c)) for c in new_counts]
    for match, before, after in zip(matches, old.T, apply(matches, new).T, strict=False):
        assert match.moved == pytest.approx(np.mean(before != after))


@pytest.mark.parametrize(("ids", "matched_on"), [("id", "shared samples"), ("new", "predictions")])
def test_numbers_hold_from_night_to_night(nightly, monkeypatch, ids, matched_on):
    monkeypatch.setattr(numbering, "MATCHED_ROWS", 300)
    # A numbering that no fit would choose by itself.
    nightly.run().result.relabelled([1, 0], [[1, 2, 0], [2, 0, 1]]).save(nightly.result)
    first = nightly.labels
    nightly.deliver(slice(599, 99, -1), ids)
    outcome = nightly.run()
    np.testing.assert_array_equal(nightly.table.to_numpy()[:199:-1], first[100:])
    assert outcome.manifest.movement["matched_on"] == matched_on
    assert outcome.manifest.movement["n_compared"] <= 300
    predicted = outcome.result.predict(nightly.folder / "views.zarr")["labels"]
    np.testing.assert_array_equal(predicted, nightly.table)


def test_movement_is_reported_and_can_stop_the_job(nightly):
    nightly.run()
    first = nightly.table

    def swap_a_quarter(table):
        return table.set_axis([*table.index[99::-1], *table.index[100:]]).sort_index()

    nightly.deliver(edit=lambda table: swap_a_quarter(table).rename_axis("id"))
    with pytest.raises(RejectedError, match="changed cluster"):
        nightly.run({"recurring.max_moved": 0.05})
    moved = [found["moved"] for found in nightly.run().manifest.movement["clusterings"]]
    assert moved == pytest.approx(list((nightly.table != first).mean()))
    assert min(moved) > 0.1


def test_a_limit_on_movement_that_cannot_be_measured_stops_the_job():
    guards.check_movement(Recurring(), None)
    with pytest.raises(RejectedError, match="cannot be checked"):
        guards.check_movement(Recurring(max_moved=0.5), None)
