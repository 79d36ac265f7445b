import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_packages_import_only_from_those_above_them_in_the_map():
    table = (ROOT / "docs/code.md").read_text().split("## One fit")[0]
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    place = {name: number for number, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    upward = []
    for path in (ROOT / "mvmc_dask").rglob("*.py"):
        owner = path.relative_to(ROOT / "mvmc_dask").parts[0].removesuffix(".py")
        if not owner.startswith("__"):
            imported = re.findall(r"^from mvmc_dask\.(\w+)", path.read_text(), re.MULTILINE)
            upward += [(path.name, name) for name in imported if place[name] > place[owner]]
    assert not upward
