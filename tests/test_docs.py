"""The docs' examples run, and their links and commands are real."""

import re
import shlex
from pathlib import Path

import pytest

from mvmc_dask import cli, evaluate

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")]
PAGES = sorted(page for page in PAGES if not page.parent.name.startswith("."))


def examples(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mvmc ")]


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/api.md"])
def test_the_examples_run(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in examples(ROOT / name):
        if language == "python":
            exec(code, namespace)
        for arguments in commands(code):
            assert cli.main(arguments) == 0, arguments
    assert capsys.readouterr().out
    if name == "docs/tutorial.md":
        known = evaluate(namespace["result"], support=False).known
        assert (known["species"].best, known["sex"].best) == (0, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for language, code in examples(page):
        if language == "python":
            compile(code, str(page), "exec")
        for arguments in commands(code) if language == "sh" else []:
            cli.build_parser().parse_args(arguments)
