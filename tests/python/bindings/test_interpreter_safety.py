"""Nothing that Python can do may crash it."""

import contextlib
import inspect
import itertools
import pickle

import pytest

import mrcudapy as mr
from support import pickled_copies, run_python

PUBLIC = [getattr(mr, name) for name in mr.__all__]
ERRORS = [item for item in PUBLIC if inspect.isclass(item) and issubclass(item, Exception)]
CLASSES = [item for item in PUBLIC if type(item) is type(mr.Device)]
JUNK = [None, -1, 2**200, 10**5000, 1.5, "\udcff", b"", [None], [[None]], (), ({}, {}), object()]


def callables_of(cls):
    for member in vars(cls).values():
        if isinstance(member, property):
            yield from filter(None, [member.fget, member.fset])
        elif callable(member):
            yield member


def try_junk(function, *leading):
    for count in range(3):
        for arguments in itertools.product(JUNK, repeat=count):
            with contextlib.suppress(Exception):
                function(*leading, *arguments)


@pytest.mark.parametrize("cls", CLASSES)
def test_an_object_that_skipped_init_raises(cls):
    class Lazy(cls):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match="__init__"):
        Lazy()
    for member in vars(cls).values():
        if type(member) is property:
            with pytest.raises(TypeError, match="__init__ has not run"):
                member.fget(cls.__new__(cls))
    for function in callables_of(cls):
        try_junk(function)
        try_junk(function, cls.__new__(cls))
    for protocol in (0, 2):
        with pytest.raises(TypeError):
            pickle.dumps(cls.__new__(cls), protocol)


def test_junk_arguments_leave_objects_usable(simulate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate("h100")
    for value in (mr.Device(0), mr.PeerMatrix(), mr.getDeviceInfo()):
        for function in callables_of(type(value)):
            try_junk(function, value)
    for function in filter(inspect.isbuiltin, PUBLIC):
        if function is not mr.self_test_all:  # It would take some of the junk, and run for long.
            try_junk(function)
    assert mr.Device(0).memory_info().free > 0


class Labelled(mr.DeviceInfo):
    pass


def test_a_subclass_pickles_whole():
    value = Labelled(1, 2, 3, 4, 5, "six")
    value.label = "mine"
    assert [(type(c), c.name, c.label) for c in pickled_copies(value)] == [
        (Labelled, "six", "mine")
    ] * 6


@pytest.mark.parametrize("cls", ERRORS)
def test_errors_pickle(cls):
    error = cls("message")
    error.code = 7
    assert [(type(c), c.args, c.code) for c in pickled_copies(error)] == [
        (cls, ("message",), 7)
    ] * 6


def test_errors_are_also_the_standard_ones():
    assert issubclass(mr.CudaError, RuntimeError)
    assert {mr.CudaError, LookupError} < set(mr.DeviceNotFoundError.__mro__)
    assert {mr.CudaError, MemoryError} < set(mr.OutOfMemoryError.__mro__)


def test_exit_with_objects_and_daemon_threads_alive(driver):
    code = """
        import threading, mrcudapy
        device = mrcudapy.Device(0)
        device.__enter__()
        busy = threading.Semaphore(0)
        def spin():
            with device:
                while True:
                    device.memory_info()
                    mrcudapy.PeerMatrix().best_group(1)
                    busy.release()
        for _ in range(3):
            threading.Thread(target=spin, daemon=True).start()
        for _ in range(20):
            busy.acquire()
        print("leaving")
    """
    assert [run_python(code) for _ in range(5)] == ["leaving"] * 5


def test_after_an_illegal_access_uses_raise_and_the_rest_works(real_gpu):
    code = """
        import mrcudapy as mr
        array, stream = mr.upload([1], dtype="i4"), mr.CudaStream()
        mr.Kernel("__global__ void wild(int* x) { x[1LL << 40] = 1; }", "wild")(1, array)
        for use in (array.download, lambda: mr.upload([2]), mr.Device(0).synchronize):
            try:
                use()
            except mr.CudaError as error:
                print(error.code, end=" ")
        del array, stream
        print(bool(mr.scan().visible))
    """
    assert run_python(code) == "700 700 700 True"
