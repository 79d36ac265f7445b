import json
import os
import shutil
import subprocess
import warnings
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from mvmc_dask import MVMC, MVMCC, InputError, report
from mvmc_dask.datasets import Planted
from mvmc_dask.report import figures, style


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pieces = set(), [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)


def text_of(result, folder, views=None):
    report.write_report(result, folder / "page.html", views)
    return Parsed((folder / "page.html").read_text("utf-8")).text


def test_the_page_opens_with_the_findings(page):
    text = Parsed(page.read_text("utf-8")).text
    opening = text[: text.index("Its clusters")]
    assert "Two ways to group 300 samples The data support both" in opening
    assert "The clusterings are independent" in opening
    assert "It matches <i>kind$^$." in opening and "It matches side." in opening
    assert "from <b>one (" in opening and "from $two_$ (" in opening
    assert "Left out" not in opening


def test_text_stays_text_and_nothing_is_fetched(page, result, summary, awkward):
    html = Parsed(page.read_text("utf-8"))
    assert all(name in html.text for name in awkward)
    assert summary.examples["sample"][0] in html.text
    assert summary.markers.table["feature"][0] in html.text
    assert "script" not in html.tags
    assert all(link.startswith(("data:", "#")) for link in html.links)
    notebook = Parsed(report.notebook_html(result))
    assert "matches <i>kind$^$" in notebook.text and "<b>one" in notebook.text


def test_without_views_the_page_says_what_is_left_out(result, tmp_path):
    text = text_of(result, tmp_path)
    assert "Left out: the features that mark each cluster" in text
    assert "Typical" in text and "Marked by" not in text


def test_noise_is_not_called_a_finding(tmp_path):
    rows = np.random.default_rng(0).standard_normal((400, 4))
    text = text_of(MVMC([3], random_state=0).fit(rows).result_, tmp_path, rows)
    assert "It may be no more than a convenient way" in text and "✓" not in text


def test_a_large_result_is_displayed_without_reading_it(result, monkeypatch):
    monkeypatch.setattr("mvmc_dask.report.page.NOTEBOOK_ROWS", 100)
    monkeypatch.setattr("mvmc_dask.report.page.evaluate", None)
    assert "Two ways to group 300 samples" in report.notebook_html(result)


@pytest.mark.parametrize("preset", [None, "paper"])
def test_co_clusters(preset, views, tmp_path):
    views = views.isel(sample=slice(100))
    model = MVMCC([6, 2], n_feature_clusters=[3, 2], preset=preset, max_iter=5, random_state=0)
    summary = report.summarise(model.fit(views).result_, views)
    report.write_page(summary, tmp_path / "page.html")
    assert "Clusters of features" in (tmp_path / "page.html").read_text("utf-8")
    drawn = figures.checkerboard(summary, "<b>one").axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn, model.result_.co_clusters["<b>one"].block_means)
    tables = report.all_tables(summary)
    assert len(tables["feature_clusters"]) == 24 and len(tables["block_means"]) == 3 * 6 + 2 * 2


def test_many_clusters_lie_apart_and_each_has_its_number():
    arrays, _ = Planted(600, {"a": 20}, {"x": {"a": 7}}).draw()
    summary = report.summarise(MVMC([20], random_state=0).fit(arrays).result_)
    layout = summary.layout(0)
    labels = summary.drawn.labels[layout.places, 0]
    nearest = KDTree(layout.points).query(layout.points, [2])[1][:, 0]
    assert layout.kind == "map" and np.mean(labels[nearest] == labels) > 0.9
    tags = figures.scatter(summary, 0).axes[0].texts
    assert [tag.get_text() for tag in tags] == [str(number) for number in range(20)]
    assert len(set(map(style.look, range(50)))) == 50


def test_figures_draw_any_name_literally(summary):
    name = "<i>kind$^$"
    drawn = [figures.scatter(summary, 0), figures.contingency(summary, 0, name)]
    drawn += [figures.overview(summary), figures.representations(summary, 1)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of a missing glyph
        for figure in drawn:
            figure.canvas.draw()
    entries = [text.get_text()[3:] for text in drawn[0].axes[1].get_legend().get_texts()]
    assert {"_under", r"\$\frac{1\$"} <= set(entries)
    assert any(entry.startswith("<U+7D30>") for entry in entries)


def test_contingency_figure_shows_shares_of_columns(summary):
    labels = summary.result.labels
    for k, other in [(0, 1), (1, 0)]:
        shown = figures.contingency(summary, k, other).axes[0].images[0].get_array()
        expected = pd.crosstab(labels[:, other], labels[:, k], normalize="columns")
        np.testing.assert_allclose(shown, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda summary: figures.scatter(summary, 2),
        lambda summary: figures.scatter(summary, 0, "absent"),
        lambda summary: figures.contingency(summary, 0, 0),
        lambda summary: figures.checkerboard(summary, "<b>one"),
    ],
)
def test_figures_refuse_what_is_not_there(summary, call):
    with pytest.raises(InputError):
        call(summary)


PROBE = """<!doctype html><meta charset="utf-8"><body>
<iframe style="width:360px;border:0" src="report.html" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    images: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    text: page.body.innerText,
  })"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_the_page_on_a_phone(page, tmp_path, awkward):
    shutil.copy(page, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(unescape(dom.split("<body>")[1].split("</body>")[0]))
    assert len(seen["images"]) == 2 * 3 + 2 * 2 + 1 and all(seen["images"])
    assert seen["overflow"] == 0 and seen["scripts"] == 0
    assert all(name in seen["text"] for name in awkward)
