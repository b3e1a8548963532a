"""How loops are compiled. Numba takes a while to load, so modules of loops are imported only where used.

A loop is compiled once for each install and then read from Numba's cache. It releases the GIL.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # The compiler may reorder arithmetic to vectorise it. It may not assume that there is no NaN.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """For a function that Python calls."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba may write neither beside this file nor in the user's cache folder.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """For one that the loops call. It cannot make arrays, and so need not count references to any."""
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def allocating(function: Function) -> Function:
    """For one that the loops call, and that makes arrays."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
