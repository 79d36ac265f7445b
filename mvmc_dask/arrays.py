"""Names for the array types that the kernels exchange."""

from typing import Any

from numpy.typing import NDArray
from scipy.sparse import csr_array

type Array = NDArray[Any]
type Block = Array | csr_array  # some rows of one view, with all of its features
