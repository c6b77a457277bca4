"""torch and braindecode bring a million objects, and searching them for garbage would take seconds."""

import atexit
import gc
from collections.abc import Callable
from functools import partial


def collect_seldom() -> Callable[[], None]:
    """Only for processes of our own, never a caller's. Returns what restores the threshold."""
    restore = partial(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(5_000)  # More gains little, and lets cycles that hold tensors pile up.
    atexit.register(gc.freeze)
    return restore
