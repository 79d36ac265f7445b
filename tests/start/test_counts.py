import numpy as np
import pytest

from mvmc_dask.basis import directions_needed, fit_view
from mvmc_dask.datasets import PLANTED, Planted
from mvmc_dask.start.counts import choose_counts

SHARED = {"left": {"a": 6, "b": 5}, "right": {"a": 5, "b": 6}}
FOUR_BY_THREE = Planted(800, {"a": 4, "b": 3}, SHARED)


def counts_of(views, n_clusters=None, given=None, view_weights=None):
    bases = {name: fit_view(v, directions_needed(None, 0), None, 0) for name, v in views.items()}
    scores = {name: bases[name].project(rows) for name, rows in views.items()}
    return choose_counts(bases, scores, n_clusters, given=given, view_weights=view_weights, seed=0)[
        0
    ]


@pytest.mark.parametrize("name", ["weak", "three", "unbalanced", "nuisance", "many"])
def test_planted_counts(name):
    found = counts_of(PLANTED[name].draw(1)[0])
    assert sorted(found) == sorted(PLANTED[name].groupings.values())


@pytest.mark.parametrize(
    ("groupings", "expected"),
    [({"a": 4, "b": 3}, [3, 4]), ({"a": 12}, [12]), ({"a": 2, "b": 2}, [2, 2]), ({"a": 4}, [4])],
)
def test_a_product_is_factored_and_one_grouping_is_not(groupings, expected):
    case = Planted(800, groupings, {"only": dict.fromkeys(groupings, 7)})
    assert sorted(counts_of(case.draw()[0])) == expected


def test_many_clusters_in_a_plane():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [9, 1], [3, 10], [20, 4], [14, 15], [-8, 17], [27, 21]])
    rows = centres[rng.integers(7, size=900)] + rng.standard_normal((900, 2))
    assert counts_of({"plane": rows}) == [7]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ([None], [5]),
        ([None, None], [5, 3]),
        ([5, None], [5, 3]),
        ([None, 3], [5, 3]),
        ([6, None], [6, 3]),
        ([None, None, None], [5, 3, 2]),
    ],
)
def test_set_counts_stay_and_the_others_are_filled_in(asked, expected):
    case = Planted(600, {"a": 5, "b": 3}, {"only": {"a": 10, "b": 6}})
    assert counts_of(case.draw()[0], asked) == expected


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize("shape", [(6, 3), (60, 200), (1500, 2)])
def test_structureless_data_gets_the_least_and_a_warning(draw, shape, caplog):
    assert counts_of({"noise": getattr(np.random.default_rng(0), draw)(size=shape)}) == [2]
    assert "suggest no count" in caplog.text


def test_topics_that_blend_get_a_rough_count_and_a_warning(caplog):
    rng = np.random.default_rng(0)
    shares = np.eye(6)[rng.integers(6, size=900)] * rng.exponential(3, (900, 1))
    (count,) = counts_of({"topics": shares + rng.standard_normal(shares.shape) / 2})
    assert 5 <= count <= 7
    assert "rough guess" in caplog.text


def test_what_is_given_is_not_counted():
    views, truth = FOUR_BY_THREE.draw()
    assert counts_of(views, given=np.eye(4)[truth["a"]]) == [3]


def test_a_view_of_weight_zero_is_not_counted():
    views = Planted(600, {"a": 4, "b": 3}, {"left": {"a": 7}, "right": {"b": 7}}).draw()[0]
    assert counts_of(views, view_weights={"left": 0}) == [3]


def test_missing_and_constant_views_make_no_clusters():
    views = FOUR_BY_THREE.draw()[0]
    views["left"][:150] = views["right"][150:300] = np.nan
    views["rare"] = np.where(np.arange(800)[:, None] < 40, views["right"], np.nan)
    assert sorted(counts_of(views | {"constant": np.ones((800, 3))})) == [3, 4]


def test_levels_of_a_quantity_count_only_when_nothing_else_does():
    views = Planted(900, {"a": 4}, {"only": {"a": 7}}).draw()[0]
    rng = np.random.default_rng(1)
    views["dose"] = 20 * rng.integers(3, size=(900, 1)) + rng.standard_normal((900, 30))
    assert counts_of(views) == [4]
    assert counts_of({"dose": views["dose"]}) == [3]


@pytest.mark.parametrize(("name", "expected"), [("stickfigures", [3, 3]), ("nrletters", [3, 4, 6])])
def test_public_images(data_dir, name, expected):
    with np.load(data_dir / "truth" / f"{name}.npz") as arrays:
        views = {key: arrays[key][:3000] for key in arrays if key.startswith("view_")}
    assert sorted(counts_of(views)) == expected
