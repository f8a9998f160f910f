"""Values arrive as they were, or the call is refused."""

import collections
import ctypes
import operator
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import mrcudapy as mr
from neighbours import ours, step, value_of
from simulated_libraries import Managed, python_api

BIG = 2**60 + 1
COPIED = 2


def round_trip(values, dtype=None):
    return mr.upload(values, dtype=dtype).download().tolist()


def test_int64_stays_int64(gpu):
    assert (mr.upload(np.array([BIG])).dtype, round_trip([BIG])) == (np.int64, [BIG])


def test_the_error_for_an_int_pointer_gives_the_step(gpu):
    kernel = mr.Kernel("__global__ void k(int*) {}", "k")
    with pytest.raises(TypeError, match=r'int64.* set_options\(default_int="int"\)'):
        kernel(1, mr.upload([1]))
    mr.set_options(default_int="int")
    kernel(1, mr.upload([1]))


@pytest.mark.parametrize(
    "ask",
    [
        bool,
        any,
        max,
        lambda a: bool(a[0]),
        lambda a: a[0] in (0, 1),
        *(lambda a, op=op: op(a[0], 0) for op in (operator.eq, operator.ne, operator.lt)),
        *(lambda a, op=op: op(0, a[0]) for op in (operator.eq, operator.ne, operator.le)),
        lambda a: a == a,
        lambda a: np.zeros(2) == a,
        lambda a: np.array_equal(a, a.download()),
        lambda a: np.array_equal(a.download(), a),
        lambda a: np.array_equiv(a, 0),
        lambda a: np.allclose(a, 0),
        np.any,
        np.count_nonzero,
    ],
)
@pytest.mark.filterwarnings("ignore:elementwise comparison failed")  # NumPy 1.23, on its way to us
def test_no_answer_is_made_up(gpu, ask):
    with pytest.raises(TypeError, match="download"):
        ask(mr.upload([0, 0]))


def test_what_needs_no_values_is_still_answered(gpu):
    array = mr.upload([[0, 0]])
    assert (np.shape(array), np.ndim(array), np.zeros(3, like=array).size) == ((1, 2), 2, 3)
    with pytest.raises(TypeError, match="unhashable"):
        assert array[0][0] in {0}


def test_an_integer_is_not_rounded_unasked(gpu):
    with pytest.raises(OverflowError, match=f"{BIG} at index 1 does not fit in float64"):
        mr.upload([0.5, BIG])


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([np.array([BIG], "u8"), [0]], "u8", [[BIG], [0]]),
        ([np.array([BIG], "u8"), [-1]], None, [[BIG], [-1]]),
        ([np.uint64(BIG), np.int8(-1), np.True_], "i8", [BIG, -1, 1]),
        ([-BIG, 2.5], "i8", [-BIG, 2]),
        ([BIG, 0.5], "f8", [2.0**60, 0.5]),
        ([2**60, 0.5], None, [2.0**60, 0.5]),
        (np.array([2**64 - 1, True], "O"), "u8", [2**64 - 1, 1]),
    ],
)
def test_no_integer_passes_through_a_float(gpu, values, dtype, expected):
    assert round_trip(values, dtype) == expected


def test_a_mask_is_never_dropped(gpu):
    row = np.ma.array([1, 2], mask=[0, 1])
    offered = type("Variable", (), {"__array__": lambda *_, **__: row})()
    for values in (
        [row, row],
        ([[1, 2], row],),
        [1, np.ma.masked],
        collections.deque([row]),
        offered,
        [offered],
        row.astype("O"),
    ):
        with pytest.raises(TypeError, match="mask"):
            mr.upload(values)


@pytest.mark.parametrize("size", [3, 300_001])
@pytest.mark.parametrize(
    ("source", "target", "fits", "too_much"),
    [
        ("f8", "f4", 3.4028235e38, 3.4028236e38),
        ("f8", "c8", -3.4028235e38, -1e300),
        ("c16", "c8", 3e38j, 1e300j),
        ("f8", "f2", 65519.999, 65520),
        ("f4", "f2", -65519, -65520),
        ("i8", "f2", 65519, 65520),
        ("u2", "f2", 65519, 65535),
        ("f8", "bfloat16", 3.396e38, 3.397e38),
        ("f4", "bfloat16", 3.396e38, 3.397e38),
    ],
)
def test_a_finite_value_never_becomes_infinite(gpu, size, source, target, fits, too_much):
    pytest.importorskip("ml_dtypes")
    values = np.full(size, fits, source)
    if values.dtype.kind in "fc":
        values[:2] = np.inf, np.nan
    assert np.isfinite(mr.upload(values, dtype=target).download()[2:].astype("c16")).all()
    for index in {size // 2, size - 1}:
        wrong = values.copy()
        wrong[index] = too_much
        with pytest.raises(OverflowError, match=f"at index {index} does not fit"):
            mr.upload(wrong, dtype=target)


def test_nor_under_the_options(gpu):
    with (
        mr.Options(default_float="float"),
        pytest.raises(OverflowError, match=r"1e\+300 at index 1"),
    ):
        mr.upload([0, 1e300])


def test_tables_are_converted_as_numpy_does(gpu):
    pandas = pytest.importorskip("pandas")
    mixed = pandas.DataFrame({"x": [0.5, 1.5], "ok": [True, False]})
    assert round_trip(mixed, "f4") == [[0.5, 1], [1.5, 0]]
    nullable = pandas.DataFrame(
        {"n": pandas.array([1, BIG], "Int64"), "x": pandas.array([0.5, 2], "Float64")}
    )
    assert round_trip(nullable, "i8") == [[1, 0], [BIG, 2]]
    assert round_trip(pandas.DataFrame({"id": [BIG], "x": [2.0]}), "i8") == [[BIG, 2]]
    ids = pandas.DataFrame({"id": [BIG], "x": [0.5]})
    assert round_trip([ids], "i8") == [[[BIG, 0]]]
    with pytest.raises(OverflowError, match="does not fit in float64"):
        mr.upload(ids)
    assert mr.upload(pandas.DataFrame([[True, False]], dtype="boolean")).dtype == bool
    assert np.isnan(round_trip(pandas.DataFrame({"n": [1], "x": [np.nan]}))[0][1])
    nullable.loc[0, "n"] = None
    for table in (nullable, nullable["n"], mixed.assign(name=["1", "2"])):
        with pytest.raises(TypeError, match="an object or a gap"):
            mr.upload(table, dtype="f4")


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (8, 0), (8, 2), (-4, 4)])
def test_an_out_whose_elements_overlap_is_refused(gpu, strides):
    memory = np.zeros(8, "i4")
    with pytest.raises(ValueError, match="overlap"):
        mr.upload(np.ones((2, 2), "i4")).download(as_strided(memory[2:], (2, 2), strides))
    assert not memory.any()


POINTS = "struct Point { float x, y, z; }; __global__ void k(Point*) {}"


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 3), "f4"), (3, "f4"), ((4, 1, 3), "f4"), (48, "u1"), ((0, 3), "f4")]
)
def test_the_last_axes_may_make_up_a_struct(gpu, shape, dtype):
    mr.Kernel(POINTS, "k")(1, mr.DeviceArray.empty(shape, dtype))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 3), "f8"), ((3, 4), "f4"), ((4, 3), "f2"), ((8, 3), "u1"), (12, "f4")]
)
def test_and_they_must(gpu, shape, dtype):
    with pytest.raises(TypeError, match="last axes must make up the struct"):
        mr.Kernel(POINTS, "k")(1, mr.DeviceArray.empty(shape, dtype))


@pytest.mark.parametrize(
    ("declaration", "right", "wrong"),
    [
        ("struct P { float x, y; }", ((4, 2), "f4"), (4, "f8")),
        ("struct P { int a, b; }", ((4, 2), "i4"), ((4, 2), "i8")),
        ("struct P { float x[2], y; }", ((4, 3), "f4"), ((4, 3), "i4")),
        ("struct __align__(8) P { float x, y; }", (4, "c8"), ((4, 2), "f8")),
        ("struct __align__(8) P { float x, y; __device__ P(float, float); }", (4, "c8"), (4, "i8")),
        ("struct P { int id; float x; }", ((4, 2), "f4"), (4, "f8")),
        ("typedef long2 P", ((4, 2), "i8"), ((4, 2), "f8")),
        ("typedef float3 P", (12, "f4"), ((3, 4), "f4")),
        ("typedef float4 P", ((4, 7), "f4"), ((4, 3), "f4")),
    ],
)
def test_the_numbers_must_be_the_structs_own(gpu, declaration, right, wrong):
    kernel = mr.Kernel(f"{declaration}; __global__ void k(const P*) {{}}", "k")
    kernel(1, mr.DeviceArray.empty(*right))
    with pytest.raises(TypeError, match="must make up the struct"):
        kernel(1, mr.DeviceArray.empty(*wrong))


@pytest.mark.parametrize(
    "source",
    ["struct P { int id; float x, y; }; __global__ void k(P*) {}", "__global__ void k(void*) {}"],
)
def test_a_declared_dtype_holds_where_the_parameter_has_none(gpu, source):
    kernel = mr.Kernel[mr.DeviceArray[np.float32] | None](source, "k")
    kernel(1, mr.DeviceArray.empty((4, 3), "f4"))
    with pytest.raises(TypeError, match=r"declared as .*float32.* an array of int32"):
        kernel(1, mr.DeviceArray.empty((4, 3), "i4"))


def flags_of(capsule):
    pointer = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return Managed.from_address(pointer(capsule, b"dltensor_versioned")).flags


@pytest.mark.parametrize("manner", ["flags its copy", "refuses not to copy", "copies if allowed"])
def test_a_write_to_a_copy_is_never_lost(gpu, manner):
    array = ours(7)

    def export(*, stream, max_version=None, copy=None):
        if copy is False and manner == "refuses not to copy":
            raise BufferError("only a copy")
        copies = manner != "copies if allowed" or copy is not False
        version = max_version if manner == "flags its copy" else None
        return array.__dlpack__(stream=stream, max_version=version, copy=copies)

    theirs = types.SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__)
    step(out := ours(), theirs)
    assert value_of(out) == 7
    if manner == "copies if allowed":
        step(theirs, theirs, 2, 0)
        assert value_of(array) == 14
        return
    for write in (lambda: step(theirs, theirs), lambda: mr.upload([1], out=theirs)):
        with pytest.raises((TypeError, ValueError), match="as a copy"):
            write()


def test_each_copy_that_we_export_says_so(gpu):
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("needs NumPy 2.1")
    ways = [{}, {"copy": True}, {"dl_device": (1, 0)}]
    flags = [flags_of(ours().__dlpack__(max_version=(1, 0), **way)) for way in ways]
    assert flags == [0, COPIED, COPIED]
