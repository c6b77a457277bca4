"""Bring the next trial in from memory while the processor is busy with this one.

A batch outgrows the caches, and waiting for it can take as long as the arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from orbital_bench.plugins.models.kernels.compiling import inline
from orbital_bench.plugins.models.kernels.vectors import intrinsic

_LINE = 64


@inline
def span(batch: Any, trial: int, piece: int, pieces: int) -> tuple[int, int]:
    """The address and cache lines of one piece of a trial. There are none beyond the last trial."""
    lines = batch.strides[0] // (_LINE * pieces) + 1 if trial < len(batch) else 0
    return types.intp(batch.ctypes.data) + trial * batch.strides[0] + piece * lines * _LINE, lines


@inline
def fetch(wanted: tuple[int, int], piece: int, pieces: int) -> None:
    """Ask for one piece of a span. Many lines at once would stall the processor."""
    address, lines = wanted
    for line in range(lines * piece // pieces, lines * (piece + 1) // pieces):
        _prefetch(address + line * _LINE)


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        operands = builder.inttoptr(values[0], cgutils.voidptr_t), read, second_level, data
        shape = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), operands)

    return types.void(types.intp), generate
