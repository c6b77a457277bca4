import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from orbital_bench.artefact import Artefact
from orbital_bench.study import store as module
from orbital_bench.study.store import Store

ARRAYS = arrays(
    st.sampled_from(["float32", "int64", "bool"]), array_shapes(min_dims=0, min_side=0, max_side=5)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.dictionaries(st.sampled_from("abc"), ARRAYS), st.integers(1, 30))
def test_any_result_comes_back_whatever_the_size_of_a_piece(tmp_path_factory, given_arrays, piece):
    store = Store(tmp_path_factory.getbasetemp())
    store.write("any", Artefact(given_arrays, {"é": [1]}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "PIECE_VALUES", piece)
        assert store.holds("any")
        np.testing.assert_equal(vars(store.read("any")), {"arrays": given_arrays, "facts": {"é": [1]}})


def test_a_large_result_is_checked_to_its_end_without_being_held(tmp_path):
    store, trials = Store(tmp_path), np.ones((1001, 22, 1125), np.float32)
    store.write("large", Artefact({"x": trials}))
    tracemalloc.start()
    try:
        assert store.holds("large")
        assert tracemalloc.get_traced_memory()[1] < trials.nbytes / 3
    finally:
        tracemalloc.stop()
    with store.path("large").open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\x07")
    assert not store.holds("large")
