"""Loops that numba compiles. Importing it takes a while, so only what computes imports this."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(function: Callable[..., Any], any_order: bool = False, contract: bool = False) -> Any:
    """Compile with numba, cached on disk. `any_order` lets it reorder a sum, and so vectorise it.

    `contract` lets it fuse a product with a sum.
    """
    liberties = {name for name, given in {"reassoc": any_order, "contract": contract}.items() if given}
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", fastmath=liberties or False)
    with suppress(RuntimeError):  # numba found no folder that it may write to
        dispatcher.enable_caching()
    return dispatcher
