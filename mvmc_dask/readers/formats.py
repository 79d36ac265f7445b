"""Tells a file's format, by its first bytes where it can, and calls the reader."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from mvmc_dask.errors import InputError
from mvmc_dask.readers.contents import Contents
from mvmc_dask.readers.files import File
from mvmc_dask.readers.matrix import Scratch
from mvmc_dask.readers.options import ReadOptions

_MODULES = {
    "text": "delimited",
    "numpy": "numpy_files",
    "mtx": "matrix_market",
    "netcdf": "labelled",
    "zarr": "zarr_groups",
}
_TABLES = ("text", "excel", "parquet")
_MAGIC = {
    b"\x93NUMPY": "numpy",
    b"MATLAB ": "matlab",
    b"MuData": "hdf5",
    b"\x89HDF": "hdf5",
    b"CDF\x01": "netcdf",
    b"CDF\x02": "netcdf",
    b"CDF\x05": "netcdf",
    b"PAR1": "parquet",
    b"%%MatrixMarket": "mtx",
}
_SUFFIXES = {
    "matlab": ("mat",),
    "numpy": ("npy", "npz"),
    "hdf5": ("h5", "hdf5", "h5ad", "h5mu", "loom"),
    "netcdf": ("nc", "nc4"),
    "parquet": ("parquet", "pq"),
    "excel": ("xlsx", "xlsm"),
    "mtx": ("mtx",),
}
_REFUSED: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the data with git lfs pull",
    b"/annex/objects": "a git-annex pointer, not the data. Fetch the data with git annex get",
    (b"<!doctype html", b"<html"): "a web page, not the data. Download the raw file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain .xlsx or CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "a Python pickle, which could run code if loaded. Save the arrays with numpy.savez"
    ),
    (b"rdx", b"x\n\0\0"): "an R data file. Save the table with write.csv",
    b"\x1f\x8b": "compressed with gzip. Unpack it, or add .gz to its name",
    (b"{", b"[{", b"[["): "JSON, which is not read. Save the table as CSV or Parquet",
    (b"@relation", b"# created by octave"): "in a text format that is not read. Save it as CSV",
}


def read_file(file: File, options: ReadOptions, scratch: Scratch, only_notes: bool) -> Contents:
    """With `only_notes`, every column of a table is an annotation."""
    with blaming(str(file)):
        file, kind = identify(file, options)
        reader = import_module(f"{__package__}.{_MODULES.get(kind, kind)}")
        if kind in _TABLES:
            return reader.read(file, options, scratch, only_notes)
        return reader.read(file, options, scratch)


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Libraries meet a damaged file with errors of every type, none of which names the file."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, PermissionError | ConnectionError | TimeoutError) or (
            isinstance(error, OSError) and error.errno and error.errno != 22
        ):
            raise  # the storage failed, not the file
        raise InputError(
            f"{where} cannot be read: it is damaged, cut short or not what its name says "
            f"({type(error).__name__}: {error}). Download or write it again"
        ) from error


def identify(file: File, options: ReadOptions) -> tuple[File, str]:
    """The format, and the file to give to its reader: in a 10x folder, the matrix."""
    if file.is_folder:
        return _identify_folder(file, options)
    with file.open(seekable=False) as stream:
        start = stream.read(512)
    if not start:
        raise InputError(f"{file} is empty")
    if options.format:
        return file, options.format
    for marks, reason in _REFUSED.items():
        if start.lstrip().lower().startswith(marks):
            raise InputError(f"{file} is {reason}")
    for mark, kind in _MAGIC.items():
        if start.startswith(mark):
            return file, "matlab" if (kind, file.suffix) == ("hdf5", "mat") else kind
    if start.startswith(b"PK\x03\x04"):
        with file.open() as stream:
            members = zipfile.ZipFile(stream).namelist()
        if "xl/workbook.xml" in members:
            return file, "excel"
        if any(member.endswith(".npy") for member in members):
            return file, "numpy"
        raise InputError(
            f"{file} is an archive, but neither .xlsx nor .npz. Save it as one, or CSV"
        )
    return file, next((kind for kind, known in _SUFFIXES.items() if file.suffix in known), "text")


def _identify_folder(folder: File, options: ReadOptions) -> tuple[File, str]:
    if options.format in ("zarr", "parquet"):
        return folder, options.format
    inside = [path.rstrip("/").rpartition("/")[2] for path in folder.fs.ls(folder.path, False)]
    if {"zarr.json", ".zgroup", ".zarray"} & set(inside) or folder.suffix == "zarr":
        return folder, "zarr"
    matrices = [name for name in inside if (folder / name).name.endswith("matrix.mtx")]
    if len(matrices) == 1:
        return folder / matrices[0], "mtx"
    if any(member.suffix in _SUFFIXES["parquet"] for member in folder.members()):
        return folder, "parquet"
    raise InputError(
        f"{folder} is a folder, but not a Zarr, Parquet or 10x one. Name the files in it, "
        f"as in '{folder / '*.csv'}'"
    )
