import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from orbital_bench.plugins.models.kernels.compiling import kernel, over_trials
from orbital_bench.plugins.models.kernels.dropout import dropout_mask
from orbital_bench.plugins.models.kernels.linear import SLACK, correlate, gram, lags, product
from orbital_bench.plugins.models.kernels.long_fir import correlate_split, split_scratch, split_taps
from orbital_bench.plugins.models.kernels.pooling import elu_pool, unpool
from orbital_bench.plugins.models.kernels.vectors import LANES, load, store, transposed

GUARD = 777


@kernel
def multiply(a, b, b_transposed, by_product, by_gram):
    product(a, b, by_product)
    gram(a, b_transposed, by_gram)


@kernel
def filter_three_ways(x, taps, split, scratch, direct, fast, correlations):
    correlate(x, taps, np.float32(0.5), direct)
    correlate_split(x, split, np.float32(0.5), fast, scratch, ((0, 0),))
    lags(direct, x, correlations)


@kernel
def pool_both_ways(h, size, maximum, upstream, pooled, slopes, gradient):
    elu_pool(h, np.float32(1), np.float32(0), size, maximum, pooled, slopes, gradient)
    unpool(upstream, size, maximum, slopes, gradient)


@kernel
def transpose(square):
    store(square, 0, transposed(load(square, 0, LANES)))


def guarded(*shape):
    """An output with a border that shows any write beyond it."""
    return np.full(np.prod(shape) + SLACK, GUARD, np.float32)[:-SLACK].reshape(shape)


def assert_filled(out, expected, tolerance):
    assert (out.base[out.size :] == GUARD).all()
    np.testing.assert_allclose(out, expected, rtol=0, atol=tolerance)


def test_arithmetic_of_matrix_products():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, inner, columns = random.integers(1, [12, 70, 120])
        a, b = random.standard_normal((rows, inner), "f"), random.standard_normal((inner, columns), "f")
        outputs = guarded(rows, columns), guarded(rows, columns)
        multiply(a, b, b.T.copy(), *outputs)
        for out in outputs:
            assert_filled(out, a.astype(float) @ b, 2e-5)


def test_arithmetic_of_filters():
    random = np.random.default_rng(0)
    for samples in range(1, 420):
        length = random.integers(1, 140)
        x = np.pad(random.standard_normal(samples + length - 1, "f"), (0, SLACK))
        taps = random.standard_normal(length, "f") / np.float32(length**0.5)
        direct, fast, correlations = guarded(samples), guarded(samples), guarded(length)
        correlations[:] = 1
        filter_three_ways(
            x, taps, split_taps(taps[None])[0], split_scratch(samples, length), direct, fast, correlations
        )
        expected = np.correlate(x.astype(float), taps)[:samples] + 0.5
        assert_filled(direct, expected, 3e-6)
        assert_filled(fast, expected, 2e-5)
        assert_filled(correlations, np.correlate(x.astype(float), direct)[:length] + 1, 1e-4)


def pooled_and_gradient(h, size, maximum, upstream):
    pooled, slopes, gradient = guarded(len(upstream)), *(guarded(len(upstream) * size) for _ in range(2))
    pool_both_ways(h.detach().numpy(), size, maximum, upstream.numpy(), pooled, slopes, gradient)
    return pooled, gradient


@pytest.mark.parametrize("maximum", [False, True])
@pytest.mark.parametrize("size", [1, 3, 4, 8])
def test_arithmetic_of_pooling(size, maximum):
    torch.manual_seed(size)
    for samples in range(size, 300, 7):
        # Rounding makes ties, of which max pooling credits the first.
        h, upstream = (
            (2 * torch.randn(samples)).round(decimals=1).requires_grad_(),
            torch.randn(samples // size),
        )
        expected = (F.max_pool1d if maximum else F.avg_pool1d)(F.elu(h)[None], size)[0]
        expected.backward(upstream)
        pooled, gradient = pooled_and_gradient(h, size, maximum, upstream)
        assert_filled(pooled, expected.detach(), 1e-6)
        assert_filled(gradient, h.grad[: len(gradient)], 1e-6)


def test_arithmetic_of_elu_is_accurate_at_every_scale():
    h = torch.cat(
        [-torch.logspace(-30, 30, 20_000), torch.tensor([0, 3e38, -torch.inf, torch.inf, torch.nan])]
    )
    value, slope = pooled_and_gradient(h, 1, False, torch.ones_like(h))
    np.testing.assert_allclose(value, F.elu(h.double()), rtol=3e-7)
    np.testing.assert_allclose(slope, h.double().clamp(max=0).exp(), rtol=0, atol=1.2e-7)


def test_arithmetic_of_transposing():
    square = np.arange(LANES**2, dtype=np.float32).reshape(LANES, LANES)
    expected = square.T.copy()
    transpose(square)
    np.testing.assert_array_equal(square, expected)


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_baseline_instruction_set_suffices():
    python("-m", "pytest", "-q", __file__, "-k", "arithmetic", NUMBA_CPU_NAME="generic")


def test_the_cache_notices_an_edited_import_and_needs_no_writable_install(tmp_path):
    imports = "from orbital_bench.plugins.models.kernels.compiling import helper, kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{imports}from inner import value\n@kernel\ndef ask(): return value()\n"
    )
    (tmp_path / "__pycache__").touch()  # No folder can be made there, even by root.
    script = f"""
        import importlib, pathlib, sys
        for number in 1, 1, 22:
            source = {imports!r} + f"@helper\\ndef value(): return {{number}}\\n"
            pathlib.Path({str(tmp_path)!r}, "inner.py").write_text(source)
            importlib.invalidate_caches()
            import outer
            print(outer.ask(), len(outer.ask.stats.cache_hits))
            del sys.modules["outer"], sys.modules["inner"]
            sys.modules["orbital_bench.plugins.models.kernels.compiling"]._digest.cache_clear()
    """
    home = str(tmp_path / "home")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    printed = python(
        "-c", textwrap.dedent(script), PYTHONPATH=path, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=""
    )
    assert printed.splitlines() == ["1 0", "1 1", "22 0"]


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_follow_torch_and_cover_each_trial_once(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    together, covered = threading.Barrier(threads, timeout=30), []

    def work(start, stop):
        together.wait()
        covered.append(range(start, stop))

    over_trials(work, 100)
    assert len(covered) == threads
    assert sorted(trial for trials in covered for trial in trials) == list(range(100))


def test_dropout_masks_are_fair_independent_and_seeded_by_torch():
    torch.manual_seed(0)
    first, second = dropout_mask((400, 500), 0.25), dropout_mask((400, 500), 0.25)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.005)
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert (a * b).mean() == pytest.approx(1, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(dropout_mask((400, 500), 0.25), first)
    assert dropout_mask((999,), 0).eq(1).all() and not dropout_mask((999,), 1).any()
