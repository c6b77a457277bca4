import os
from pathlib import Path

import pytest

# One thread, as in a worker. Set before torch and numpy load.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings, which holds mne/ and gdf/."""
    folder = os.environ.get("ORBITAL_BENCH_TEST_DATA")
    if not folder:
        pytest.skip("ORBITAL_BENCH_TEST_DATA does not name a folder of real recordings")
    return Path(folder).resolve()
