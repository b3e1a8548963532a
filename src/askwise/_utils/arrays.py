"""Names for the array types that cross module boundaries, and a hash of whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Record = dict[str, Any]
"""What the model file can hold: dicts and lists, nested freely, of JSON values and NumPy arrays."""


def scrambled(numbers: Ints) -> Ints:
    """64 bits that look random for each number, by the SplitMix64 hash."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
