"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Record = dict[str, Any]
"""What the model file can hold: dicts and lists, nested freely, of JSON values and NumPy arrays."""
