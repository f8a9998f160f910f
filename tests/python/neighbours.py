"""Other CUDA libraries behind one face: PyTorch and CuPy on a GPU, and stand-ins on the simulator.

Their arrays hold one int32. `step` queues `out = source * times + plus` on the current stream.
"""

import contextlib
import ctypes
import gc
import threading
from ctypes import byref, c_int, c_longlong, c_uint, c_void_p

import numpy as np

import mrcudapy as mr
from support import SIMULATOR_DIR, TESTS

STEP_SOURCE = (TESTS.parent / "cpp" / "simulator" / "driver" / "slow_step.cu").read_text()
STEP = mr.Kernel(STEP_SOURCE, "slow_step")
MILLISECOND = 2_000_000  # In clock cycles, about.
SLOW = 0 if SIMULATOR_DIR else 50 * MILLISECOND


def ours(value=0):
    return mr.upload(np.array([value], "i4"))


def step(out, source, times=1, plus=0, cycles=0, stream=None):
    """The same with our kernel."""
    STEP.launch([out, source, times, plus, cycles], grid=1, block=1, stream=stream)


def value_of(array):
    return array.download().item(0)


class Torch:
    def __init__(self):
        import torch

        self.torch, self.take, self.use = torch, torch.from_dlpack, torch.cuda.stream
        self.stream, self.finish = torch.cuda.Stream, torch.cuda.synchronize

    def array(self, value=0):
        return self.torch.full((1,), value, dtype=self.torch.int32, device="cuda")

    def step(self, out, source, times=1, plus=0, cycles=0):
        self.torch.cuda._sleep(cycles)
        self.torch.mul(source[:1], times, out=out[:1]).add_(plus)

    def read(self, array):
        return array[0].item()

    @contextlib.contextmanager
    def capture(self, stream):
        graph = self.torch.cuda.CUDAGraph()
        with self.use(stream):
            graph.capture_begin()
            try:
                yield graph.replay
            finally:
                graph.capture_end()


class CuPy:
    def __init__(self):
        import cupy

        self.cupy, self.take, self.finish = cupy, cupy.from_dlpack, cupy.cuda.Device().synchronize
        self.kernel = cupy.RawKernel(STEP_SOURCE, "slow_step")

    def stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def use(self, stream):
        return stream

    def array(self, value=0):
        return self.cupy.full(1, value, "i4")

    def step(self, out, source, times=1, plus=0, cycles=0):
        self.kernel((1,), (1,), (out, source, np.int32(times), np.int32(plus), np.int64(cycles)))

    def read(self, array):
        return array[:1].get().item()

    @contextlib.contextmanager
    def capture(self, stream):
        graph = []
        with stream:
            stream.begin_capture(self.cupy.cuda.runtime.streamCaptureModeGlobal)
            try:
                yield lambda: graph[0].launch()
            finally:
                graph.append(stream.end_capture())


def runtime(name, *arguments):
    """A call to the simulated CUDA runtime."""
    code = getattr(ctypes.CDLL(str(SIMULATOR_DIR / "libmrcudapy-simulator.so")), name)(*arguments)
    assert code == 0, f"{name} gave error {code}"


def made_by(name, *arguments):
    handle = c_void_p()
    runtime(name, byref(handle), *arguments)
    return handle


class Dim3(ctypes.Structure):
    _fields_ = (("x", c_uint), ("y", c_uint), ("z", c_uint))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def python_api(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


CURRENT = threading.local()


def current_stream():
    return getattr(CURRENT, "stream", 1)


class SimulatedStream:
    def __init__(self, flags=1):
        self.ptr = made_by("cudaStreamCreateWithFlags", flags).value

    def destroy(self):
        runtime("cudaStreamDestroy", c_void_p(self.ptr))


def fork(stream, follower):
    """Make one simulated stream wait for another, which brings it into that one's capture."""
    event = made_by("cudaEventCreateWithFlags", 0)
    runtime("cudaEventRecord", event, c_void_p(stream.ptr))
    runtime("cudaStreamWaitEvent", c_void_p(follower.ptr), event, 0)


class SimulatedArray:
    def __init__(self, address, owner=None):
        self.address, self.owner = address, owner


class InterfaceArray(SimulatedArray):
    """Like CuPy's: its array interface names the current stream."""

    @property
    def __cuda_array_interface__(self):
        data, stream = (self.address, False), current_stream()
        return {"version": 3, "shape": (1,), "typestr": "<i4", "data": data, "stream": stream}


ONE = ctypes.c_int64(1)


DELETER = ctypes.PYFUNCTYPE(None, c_void_p)
LENT = {}


class Managed(ctypes.Structure):
    _fields_ = (
        ("version", c_uint * 2),
        ("manager_ctx", c_void_p),
        ("deleter", DELETER),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", DLTensor),
    )


@DELETER
def give_back(address):
    del LENT[address]


@ctypes.PYFUNCTYPE(c_int, ctypes.py_object, ctypes.POINTER(DLTensor))
def describe(array, out):
    out[0] = DLTensor(array.address, (2, 0), 1, (0, 32, 1, 0), ctypes.addressof(ONE))
    return 0


@ctypes.PYFUNCTYPE(c_int, ctypes.py_object, ctypes.POINTER(c_void_p))
def lend(array, out):
    managed = Managed((1, 3), None, give_back, getattr(array, "read_only", 0))
    describe(array, byref(managed.dl_tensor))
    out[0] = ctypes.addressof(managed)
    LENT[out[0]] = managed, array
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int, c_int, ctypes.POINTER(c_void_p))
def work_stream(_, __, out):
    out[0] = 0 if current_stream() == 1 else current_stream()
    return 0


VERSION_1_3 = 3 << 32 | 1
EXCHANGE = (c_void_p * 7)(
    VERSION_1_3, 0, *(ctypes.cast(f, c_void_p) for f in (None, lend, None, describe, work_stream))
)
EXCHANGE_NAME = b"dlpack_exchange_api"


class ExchangeArray(SimulatedArray):
    """Like PyTorch's: its type has DLPack's C exchange interface."""

    __dlpack_c_exchange_api__ = python_api(
        "PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p
    )(EXCHANGE, EXCHANGE_NAME, None)


class Simulated:
    stream = SimulatedStream

    def __init__(self, array_type=InterfaceArray):
        self.array_type = array_type
        self.image = ctypes.c_char_p(b".target sm_50")
        library = made_by("cudaLibraryLoadData", self.image, None, None, 0, None, None, 0)
        self.kernel = made_by("cudaLibraryGetKernel", library, b"slow_step")

    @contextlib.contextmanager
    def use(self, stream):
        before, CURRENT.stream = current_stream(), stream.ptr
        try:
            yield
        finally:
            CURRENT.stream = before

    def array(self, value=0):
        address = made_by("cudaMalloc", ctypes.c_size_t(4)).value
        c_int.from_address(address).value = value  # The simulated device's memory is the host's.
        return self.array_type(address)

    def take(self, array):
        capsule = array.__dlpack__(stream=current_stream())
        pointer = python_api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
        return self.array_type(DLTensor.from_address(pointer(capsule, b"dltensor")).data, capsule)

    def step(self, out, source, times=1, plus=0, cycles=0):
        values = [c_void_p(out.address), c_void_p(source.address), c_int(times), c_int(plus)]
        values.append(c_longlong(cycles))
        addresses = (c_void_p * 5)(*map(ctypes.addressof, values))
        shape, stream = Dim3(1, 1, 1), c_void_p(current_stream())
        runtime("cudaLaunchKernel", self.kernel, shape, shape, addresses, c_void_p(), stream)

    def read(self, array):
        runtime("cudaStreamSynchronize", c_void_p(current_stream()))
        return c_int.from_address(array.address).value

    def finish(self):
        runtime("cudaDeviceSynchronize")

    @contextlib.contextmanager
    def capture(self, stream):
        graph = SimulatedGraph()
        with self.use(stream):
            runtime("cudaStreamBeginCapture", c_void_p(stream.ptr), 0)
            try:
                yield graph.replay
            finally:
                captured = c_void_p()
                runtime("cudaStreamEndCapture", c_void_p(stream.ptr), byref(captured))
                graph.instance = made_by("cudaGraphInstantiate", captured, c_longlong())
                runtime("cudaGraphDestroy", captured)


class SimulatedGraph:
    instance = None

    def replay(self):
        runtime("cudaGraphLaunch", self.instance, c_void_p(current_stream()))

    def __del__(self):
        if self.instance:
            runtime("cudaGraphExecDestroy", self.instance)


LIBRARIES = (
    {"interface": Simulated, "exchange": lambda: Simulated(ExchangeArray)}
    if SIMULATOR_DIR
    else {"torch": Torch, "cupy": CuPy}
)


def warmed_up(library):
    """Loading a kernel waits for the device, which would hide a missing wait."""
    theirs, array = library.array(), ours()
    library.step(theirs, theirs, 1, 1, 1)
    library.read(theirs)
    step(array, array)
    value_of(array)
    gc.collect()
    return library
