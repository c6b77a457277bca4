"""Ask for memory ahead of its use, a little at a time, while the processor is busy with arithmetic."""

from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils

from orbital_bench.plugins.models.kernels.compiling import inline

# In float32s. More than `MOST` would push what is in use out of the second-level cache.
LINE, MOST = 16, 2**16
# Its annotations count the typing context as an argument of the result.
intrinsic: Any = numba.extending.intrinsic


@intrinsic
def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        # For reading, into the second level, as data.
        operands = [address, *(ir.IntType(32)(flag) for flag in (0, 2, 1))]
        shape = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), operands)

    return types.void(array, types.intp), generate


@inline
def prefetch_share(array: Any, step: int, steps: int) -> None:
    """One of `steps` equal shares of a contiguous array. A prefetch past its end cannot fault."""
    lines = -(-min(array.size, MOST) // (LINE * steps))
    for line in range(step * lines, (step + 1) * lines):
        _prefetch(array, line * LINE)
