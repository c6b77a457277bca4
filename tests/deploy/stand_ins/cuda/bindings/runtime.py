"""Stands in for NVIDIA's CUDA runtime bindings. Work on a stream happens only when it is synchronised."""

import ctypes
import enum
from types import SimpleNamespace

_memory, _handles = {}, {}
_launches = []


class cudaError_t(enum.IntEnum):
    cudaSuccess = 0
    cudaErrorStreamCaptureInvalidated = 901


class cudaMemcpyKind(enum.IntEnum):
    cudaMemcpyHostToDevice = 1
    cudaMemcpyDeviceToHost = 2


class cudaStreamCaptureMode(enum.IntEnum):
    cudaStreamCaptureModeThreadLocal = 1


_OK = cudaError_t.cudaSuccess


class _Handle:
    """A stream or a graph: a list of work."""

    def __init__(self, work=()):
        self.work, self.capturing, self.spoilt = list(work), False, False
        _handles[id(self)] = self

    def __int__(self):
        return id(self)


def _allocate(size, place):
    block = ctypes.create_string_buffer(b"\xff" * size, size)  # Not a number, until something writes to it.
    _memory[ctypes.addressof(block)] = place, block
    return _OK, ctypes.addressof(block)


def _free(address, place):
    assert _memory.pop(address)[0] == place
    return (_OK,)


def _destroy(handle):
    del _handles[int(handle)]
    return (_OK,)


def cudaGetDeviceProperties(device):
    return _OK, SimpleNamespace(name=b"Stand-in GPU", uuid=SimpleNamespace(bytes=bytes(range(16))))


def cudaMalloc(size):
    return _allocate(size, "device")


def cudaMallocHost(size):
    return _allocate(size, "host")


def cudaFree(devPtr):
    return _free(devPtr, "device")


def cudaFreeHost(ptr):
    return _free(ptr, "host")


def cudaStreamCreate():
    return _OK, _Handle()


def cudaStreamDestroy(stream):
    return _destroy(stream)


def cudaMemcpyAsync(dst, src, count, kind, stream):
    way = ("host", "device") if kind is cudaMemcpyKind.cudaMemcpyHostToDevice else ("device", "host")
    assert (_memory[src][0], _memory[dst][0]) == way
    assert count == len(_memory[src][1]) == len(_memory[dst][1])
    stream.work.append(lambda: ctypes.memmove(dst, src, count))
    return (_OK,)


def cudaStreamSynchronize(stream):
    assert not stream.capturing
    while stream.work:
        stream.work.pop(0)()
    return (_OK,)


def cudaStreamBeginCapture(stream, mode):
    assert not stream.work
    stream.capturing = True
    return (_OK,)


def cudaStreamEndCapture(stream):
    work, stream.work, stream.capturing = stream.work, [], False
    return (cudaError_t.cudaErrorStreamCaptureInvalidated, None) if stream.spoilt else (_OK, _Handle(work))


def cudaGraphInstantiate(graph, flags):
    return _OK, _Handle(graph.work)


def cudaGraphLaunch(graphExec, stream):
    _launches.append(int(graphExec))
    stream.work += graphExec.work
    return (_OK,)


def cudaGraphDestroy(graph):
    return _destroy(graph)


def cudaGraphExecDestroy(graphExec):
    return _destroy(graphExec)
