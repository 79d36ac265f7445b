"""The seal of a published group: which version it is, and which of its files we wrote."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any, Literal

from mvmc_dask.store.locations import list_files, read_bytes, write_bytes

type Kind = Literal["views", "result", "matrix"]
FORMAT_VERSION = 1
NOUNS = {"views": "view store", "result": "result", "matrix": "matrix"}

# The seal lies in a subgroup, which xarray does not carry into a user's own copies.
SEAL_GROUP = "_mvmc"
SEAL_FILE = f"{SEAL_GROUP}/zarr.json"
ROOT_FILE = "zarr.json"

_ARRAY_FILE = re.compile(r"(.+?)/(zarr\.json|c(/\d+)*)")
_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Seal:
    kind: str
    id: str  # starts with the UTC time of writing
    arrays: list[str]  # each stands for its metadata and its chunks
    files: list[str]  # all the others

    def owns(self, name: str) -> bool:
        part = _ARRAY_FILE.fullmatch(name)
        return name in self.files or (part is not None and part[1] in self.arrays)

    def write(self, url: str) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": asdict(self)}
        write_bytes(f"{url}/{SEAL_FILE}", json.dumps(group).encode())


def read_seal(url: str) -> Seal | None:
    """The seal of the group at `url`; None if it has none that can be read."""
    try:
        fields = json.loads(read_bytes(f"{url}/{SEAL_FILE}") or b"")["attributes"]
        return Seal(fields["kind"], fields["id"], fields["arrays"], fields["files"])
    except ValueError, KeyError, TypeError:
        return None


def split_files(url: str, seal: Seal | None) -> tuple[list[str], list[str]]:
    """The files under `url` that we wrote, and the others. We never write links."""
    files: dict[str, dict[str, Any]] = list_files(url, follow_links=False)
    ours = {name for name in files if seal and seal.owns(name) and not files[name].get("islink")}
    return sorted(ours), sorted(files.keys() - ours)


def is_litter(name: str) -> bool:
    """Whether a file browser left this file. It need not stop a run."""
    return name.rpartition("/")[2] in _DESKTOP_LITTER
