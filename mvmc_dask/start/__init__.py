"""Join the views' scores, and search a sample of rows for the clusterings to start from."""

from mvmc_dask.start.embedding import Embedding
from mvmc_dask.start.prepared import Prepared, prepare

__all__ = ["Embedding", "Prepared", "prepare"]
