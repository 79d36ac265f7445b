"""Names for the array types that the kernels exchange."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Block: TypeAlias = Array | csr_array  # some rows of one view, with all of its features
