"""Run with NVIDIA's real bindings on the path. Fails if a stand-in has a name or a call that they lack."""

import enum
import inspect
import re
import runpy
import sys
from pathlib import Path

import pynvml
import tensorrt_bindings
from cuda.bindings import runtime

from orbital_bench.deploy.board import power
from orbital_bench.plugins.backends.tensorrt import runtime as backend

STAND_INS = Path(__file__).with_name("stand_ins")
# The backend is handed these, and never constructs one.
CONSTRUCTED = {"Builder", "Logger", "OnnxParser", "Runtime"}
checked = []


def signatures(real):
    """The names of the parameters of each overload, and how many are required, from the docstring."""
    for inside in re.findall(rf"^(?:\d+\. )?{real.__name__}\((.*?)\)(?: ->|$)", real.__doc__, re.MULTILINE):
        parts = [part for part in re.sub(r"\[[^]]*\]", "", inside).split(", ") if part]
        yield [part.split(":")[0].split()[-1] for part in parts], sum("=" not in part for part in parts)


def compare(name, ours, real):
    checked.append(name)
    if inspect.isfunction(ours):
        given = list(inspect.signature(ours).parameters)
        fits = (names[: len(given)] == given and needed <= len(given) for names, needed in signatures(real))
        assert any(fits), f"{name}{given}: {real.__doc__}"
    elif isinstance(ours, enum.IntEnum):
        assert int(real) == ours, name
    elif inspect.isclass(ours):
        members = ours.__members__ if issubclass(ours, enum.Enum) else vars(ours)
        for member, value in members.items():
            if not member.startswith("_") or (member == "__init__" and name in CONSTRUCTED):
                compare(f"{name}.{member}", value, getattr(real, member))


for path, real in [("cuda/bindings/runtime.py", runtime), ("tensorrt.py", tensorrt_bindings)]:
    stand_in = runpy.run_path(str(STAND_INS / path), run_name="stand_in")
    for name, value in stand_in.items():
        if not name.startswith("_") and getattr(value, "__module__", None) == "stand_in":
            compare(name, value, getattr(real, name))
assert stand_in["__version__"] == tensorrt_bindings.__version__

assert tensorrt_bindings.ITensor.shape.fset and tensorrt_bindings.IBuilderConfig.profiling_verbosity.fset
assert tuple(tensorrt_bindings.Dims((1, 22, 1125))) == (1, 22, 1125)
properties = runtime.cudaDeviceProp()
assert isinstance(properties.name, bytes) and len(properties.uuid.bytes) == 16
assert int(runtime.cudaStream_t(7)) == 7
for name in set(re.findall(r"pynvml\.(\w+)", inspect.getsource(power))):
    checked.append(getattr(pynvml, name))

sys.modules["tensorrt"], backend.ob.gpu = tensorrt_bindings, lambda: ("a GPU", "GPU-0")
assert not backend.platform(True, "auto").stand_in
print(len(checked))
