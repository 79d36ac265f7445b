import numpy as np
import pandas as pd

from mvmc_dask import ingest, open_views
from mvmc_dask.readers import tables


def test_ids_keep_their_rows_when_pieces_are_merged(tmp_path, monkeypatch):
    # Each file of a partitioned folder is a batch of its own, with 160 bytes of ids.
    monkeypatch.setattr(tables, "LARGE_PIECE_BYTES", 400)
    table = pd.DataFrame({"id": [f"s{row}" for row in range(90)], "x": np.arange(90) + 0.5})
    (tmp_path / "parts.parquet").mkdir()
    for part in range(9):
        rows = table[10 * part : 10 * part + 10]
        rows.to_parquet(tmp_path / "parts.parquet" / f"{part}.parquet", index=False)
    merges, concatenated = [], tables._concatenated
    monkeypatch.setattr(tables, "_concatenated", lambda p: merges.append(1) or concatenated(p))
    ingest(tmp_path / "store", [f"v={tmp_path / 'parts.parquet'}"])
    views = open_views(tmp_path / "store")
    assert len(merges) > 1
    assert views["sample"].to_numpy().tolist() == table["id"].tolist()
    np.testing.assert_array_equal(views["v"][:, 0], table["x"])
