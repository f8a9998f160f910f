"""The rules of docs/streams.md, on the simulator and on a real GPU."""

import gc
import os
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mrcudapy as mr
from neighbours import (
    LIBRARIES,
    MILLISECOND,
    SLOW,
    STEP,
    Stranger,
    Torch,
    ours,
    step,
    value_of,
    warmed_up,
)
from random_programs import stale_reads
from simulated_libraries import Simulated, SimulatedStream, fork
from support import SIMULATOR_DIR, Simulator, wait_until

pytestmark = pytest.mark.filterwarnings("default")
MIB = 1 << 20


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_four_threads_add_to_one_array(gpu, request):
    if SIMULATOR_DIR:
        request.getfixturevalue("simulate")(
            "h100", seed=1, faults=[{"call": "cudaLaunchKernel", "sleep": 1e-4}]
        )
    array, streams = (
        ours(),
        [(SimulatedStream if SIMULATOR_DIR else mr.CudaStream)() for _ in range(4)],
    )

    def add(stream):
        for _ in range(500):
            step(array, array, 1, 1, SLOW // 1000, stream)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, streams))
    assert value_of(array) == 2000


def test_two_threads_streams_share_the_handle_2(other):
    array = ours()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        second.submit(step, ours(), ours(), stream=2).result()
        first.submit(step, array, array, 0, 1, SLOW, stream=2).result()
        second.submit(step, array, array, 0, 2, stream=2).result()
        assert value_of(array) == 2


def test_a_new_stream_gets_a_destroyed_ones_handle(other):
    array, handles = ours(), []
    for value, cycles in [(1, SLOW), (2, 0)]:
        stream = mr.CudaStream()
        handles.append(stream.handle)
        step(array, array, 0, value, cycles, stream)
        del stream
    assert value_of(array) == 2
    assert handles[0] == handles[1] or not SIMULATOR_DIR


class AtAddress:
    def __init__(self, address):
        self.__cuda_array_interface__ = {"shape": (1,), "typestr": "<i4", "data": (address, False)}


def test_a_new_array_is_safe_from_a_dropped_ones_kernel(other):
    side, source = other.stream(), ours(7)
    mr.release_cached_memory()
    step(ours(), source, 0, -1, SLOW)
    new = mr.DeviceArray.empty(1, "i4")
    step(AtAddress(new.ptr), AtAddress(new.ptr), 0, 5, stream=side)
    with other.use(side):
        other.read(other.array())
    assert value_of(new) == 5


@pytest.mark.parametrize("named", [False, True])
def test_their_array_follows_their_current_stream(other, named):
    stream = mr.CudaStream() if named else None
    with other.use(other.stream()):
        theirs = other.array()
        other.step(theirs, theirs, 0, 3, SLOW)
        step(theirs, theirs, 10, 0, SLOW, stream)
        other.step(theirs, theirs, 1, 4)
        assert other.read(theirs) == 34


def test_a_launch_with_no_stream_keeps_its_place_on_the_legacy_stream(other):
    theirs = other.array()
    other.step(theirs, theirs, 0, 3, SLOW)
    with other.use(other.stream()):
        step(theirs, theirs, 10, 0, SLOW)
    other.step(theirs, theirs, 1, 4)
    assert other.read(theirs) == 34


def test_their_array_lives_until_the_kernel_has_finished(other):
    theirs, array = other.array(6), ours()
    gone = weakref.ref(theirs)
    other.finish()
    with other.use(other.stream()):
        step(array, theirs, 7, 0, 10 * SLOW, mr.CudaStream())
    del theirs
    time.sleep(0.05)
    if not isinstance(other, Torch):  # Its allocator keeps the memory instead.
        assert gone() is not None
    successors = [other.array(-1) for _ in range(4)]
    assert (value_of(array), other.read(successors[0])) == (42, -1)
    wait_until(lambda: gone() is None)


@pytest.mark.parametrize("wait", ["download", "synchronize"])
def test_their_array_is_let_go_by_the_time_that_our_wait_returns(other, wait):
    array, stream = ours(), mr.CudaStream()
    for _ in range(20):
        theirs = other.array()
        gone = weakref.ref(theirs)
        step(array, theirs, stream=stream)
        del theirs
        array.download() if wait == "download" else stream.synchronize()
        assert gone() is None


def test_two_threads_keep_one_array_until_the_later_kernel(simulate):
    simulator, other = simulate("h100"), warmed_up(Simulated())
    side, stream, held = other.stream(), mr.CudaStream(), [other.array()]
    gone = weakref.ref(held[0])

    def launch():
        with other.use(side):
            step(held[0], held[0], 1, 1, stream=stream)

    # The first stalls between recording its event and handing the array over.
    simulator.control(faults=[{"call": "cudaStreamWaitEvent", "nth": 2, "sleep": 0.3}])
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(launch)
        time.sleep(0.1)
        stream.synchronize()
        launch()
        first.result()
    held.clear()
    time.sleep(0.1)
    assert gone() is not None


def second_export(other, array):
    with other.use(other.stream()):
        return other.read(other.take(array))


def by_kernel(_, array):
    out = ours()
    STEP(1, out, array, 1, 0, 0)
    return value_of(out)


@pytest.mark.parametrize("dropped", [False, True])
@pytest.mark.parametrize(
    "read", [by_kernel, second_export, lambda _, a: value_of(a), lambda _, a: value_of(a.to(0))]
)
def test_we_follow_whatever_was_done_to_an_export(other, read, dropped):
    array = ours()
    with other.use(other.stream()):
        held = [other.take(array)]
        other.step(held[0], held[0], 0, 9, SLOW)
    if dropped:
        held.clear()
    assert read(other, array) == 9


def test_an_export_follows_our_kernel(other):
    array = ours()
    step(array, array, 0, 9, SLOW, mr.CudaStream())
    assert second_export(other, array) == 9


def test_a_dropped_export_is_not_reused_while_it_is_read(other):
    mr.set_memory_cache_limit(2048)
    receipts = []
    with other.use(other.stream()):
        for value in range(12):
            receipts.append(other.array())
            other.step(receipts[-1], other.take(ours(value)), cycles=SLOW // 10)
        assert [other.read(each) for each in receipts] == list(range(12))


@pytest.fixture
def unrelated_work(other):
    """Starts long work on a stream, and gives a way to ask whether it is still running."""

    def start():
        stream, theirs = other.stream(), other.array()
        with other.use(stream):
            other.step(theirs, theirs, cycles=0 if SIMULATOR_DIR else 3000 * MILLISECOND)
        began = time.monotonic()
        if SIMULATOR_DIR:
            return lambda: Simulator().queued > 0
        return lambda: (stream, theirs) and time.monotonic() - began < 2.5

    return start


def test_nothing_waits_for_unrelated_work(other, unrelated_work):
    values, stream, exported = np.ones(MIB // 4, "i4"), mr.CudaStream(), ours(5)
    held = other.take(exported)
    mr.upload(values)
    still_running = unrelated_work()
    for _ in range(20):
        assert other.read(other.take(mr.upload(values))) == 1
    array = ours(1)
    step(array, array, 2, 0)
    step(array, array, 2, 0, stream=stream)
    step(exported, array, 2, 0, stream=stream)
    assert (value_of(array.to(0)), exported.download(stream=stream).item()) == (4, 8)
    assert other.read(held) == 8
    assert still_running()


def test_a_download_follows_the_stream_that_it_names(other):
    array, side = ours(), other.stream()
    with other.use(side):
        theirs = other.take(array)
        other.step(theirs, theirs, 0, 9, SLOW)
    assert array.download(stream=side).item() == 9


@pytest.mark.parametrize("warm_up", ["none", "same stream", "other stream"])
def test_a_launch_on_a_capturing_stream_is_captured(other, warm_up):
    array, stream = ours(), other.stream()
    if warm_up != "none":
        step(array, array, 0, 100, SLOW, stream if warm_up == "same stream" else other.stream())
    with other.capture(stream) as replay:
        step(array, array, 1, 1, SLOW // 10, stream)
    with other.use(other.stream()):
        for _ in range(5):
            replay()
    assert value_of(array) == (5 if warm_up == "none" else 105)


def test_their_capture_takes_a_launch_that_names_no_stream(other):
    theirs, array = other.array(), ours(2)
    other.finish()
    with other.capture(other.stream()) as replay:
        other.step(theirs, theirs, 1, 1)
        step(array, theirs, 10, 0)
        step(theirs, array, 1, 0)
    for _ in range(3):
        replay()
    assert (other.read(theirs), value_of(array)) == (1110, 1110)


def test_a_first_launch_may_compile_inside_a_capture(other):
    array, stream = ours(), other.stream()
    fresh = mr.Kernel(STEP.source + "\n// Not compiled yet.", STEP.name)
    with other.capture(stream) as replay:
        fresh.launch([array, array, 1, 1, 0], grid=1, stream=stream, shared_memory=60_000)
    replay()
    assert value_of(array) == 1


def test_a_graph_keeps_its_arrays_alive(other):
    theirs, out, stream = other.array(4), ours(), other.stream()
    gone = weakref.ref(theirs.untyped_storage() if isinstance(other, Torch) else theirs)
    held = [ours(3)]
    other.finish()
    with other.capture(stream) as replay, other.use(other.stream()):
        step(held[0], theirs, 10, 0, stream=stream)
        step(out, held.pop(), 1, 2, stream=stream)
    del theirs
    mr.release_cached_memory()
    bystanders = [ours(-1) for _ in range(4)]
    replay()
    assert (value_of(out), list(map(value_of, bystanders))) == (42, [-1] * 4)
    assert gone() is not None
    del replay
    gc.collect()
    wait_until(lambda: gone() is None)


def test_an_export_made_inside_a_capture_lasts_as_long_as_the_graph(other):
    array, stream, seen = ours(), other.stream(), []
    with other.capture(stream) as replay:
        taken = other.take(array)
        other.step(taken, taken, 1, 1, SLOW)
        del taken
    for _ in range(4):
        with other.use(stream):
            replay()
        seen.append(value_of(array))
    assert seen == [1, 2, 3, 4]


def test_a_capture_survives_a_loader_thread(other):
    theirs, huge = other.array(), [mr.DeviceArray.empty(5 << 30, "u1") for _ in range(2)]
    assert huge[0].ptr
    own, side, values = mr.CudaStream(), other.stream(), np.arange(MIB, dtype="u1")
    mr.set_memory_cache_limit(16 * MIB)
    other.finish()

    def load():
        np.testing.assert_array_equal(mr.upload(values, dtype="f4").download(), values)
        with other.use(side):
            for _ in range(12):
                array = mr.upload(values, dtype="i4", stream=own)
                step(array, array, 0, 8, stream=own)
                taken = other.take(array)
                step(taken, taken, 1, 1, stream=own)
                assert array.download(stream=own)[0] == 9
        huge.clear()
        mr.release_cached_memory()
        mr.CudaStream().synchronize()

    with other.capture(other.stream()) as replay:
        other.step(theirs, theirs, 1, 1)
        in_thread(load)
        other.step(theirs, theirs, 1, 1)
    replay()
    assert other.read(theirs) == 2


def test_a_call_that_cannot_be_captured_says_so_and_spoils_nothing(other):
    theirs, array, stream, elsewhere = other.array(), ours(), other.stream(), mr.CudaStream()
    other.finish()
    with other.capture(stream) as replay:
        other.step(theirs, theirs, 1, 1)
        for call in (
            lambda: array.download(stream=stream),
            lambda: mr.upload([1], stream=stream),
            lambda: step(theirs, theirs, stream=elsewhere),
        ):
            with pytest.raises(mr.CudaError, match="being captured into a graph"):
                call()
    replay()
    assert other.read(theirs) == 1


def test_a_wait_for_the_whole_device_names_the_capture_that_it_ends(simulate):
    simulate("h100")
    other, array = warmed_up(LIBRARIES["interface"]()), ours()
    assert array.ptr
    with (
        pytest.raises(AssertionError, match="cudaStreamEndCapture gave error 901"),
        other.capture(other.stream()),
        pytest.raises(mr.CudaError, match=r"being captured into a graph.*stream="),
    ):
        in_thread(array.download)


def test_the_legacy_stream_is_refused_beside_a_blocking_capture(simulate):
    simulate("h100")
    other, array, stream = warmed_up(LIBRARIES["interface"]()), ours(), SimulatedStream(flags=0)
    with other.capture(stream) as replay:
        with pytest.raises(mr.CudaError, match="legacy default stream"):
            in_thread(lambda: step(array, array, 1, 1))
        step(other.take(array), array, 1, 1, stream=stream)
    replay()
    assert value_of(array) == 1


def test_two_streams_of_one_capture_keep_our_order(simulate):
    simulate("h100")
    other, array = warmed_up(LIBRARIES["interface"]()), ours(1)
    theirs, forked = other.array(), other.stream()
    with other.capture(stream := other.stream()) as replay:
        fork(stream, forked)
        step(array, array, 1, 1, stream=stream)
        step(array, array, 10, 0, stream=forked)
        step(theirs, array, stream=forked)
        other.step(theirs, theirs, 1, 1)
    replay()
    assert other.read(theirs) == 21


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("machine", ["h100", "driver_525"])
def test_random_programs_in_a_random_order(simulate, machine, seed):
    simulate(machine, seed=seed)
    mr.set_memory_cache_limit([None, 4096, 0][seed % 3])
    mr.set_pinned_memory_limit(64 << 10)
    assert stale_reads(seed, [make() for make in LIBRARIES.values()], Stranger(), 600) == []


@pytest.mark.parametrize("limit", [None, 64 << 10])
@pytest.mark.parametrize("graphs", [True, False], ids=["graphs", "jax"])
def test_ten_thousand_random_hand_offs(real_gpu, limit, graphs):
    """A thread of JAX's polls its streams, which no capture in the global mode allows."""
    for name in [*LIBRARIES, "jax"]:
        pytest.importorskip(name)
    libraries = [warmed_up(make()) for make in LIBRARIES.values()]
    mr.set_memory_cache_limit(limit)
    cycles = (0, MILLISECOND // 20, MILLISECOND)
    mr.set_pinned_memory_limit(limit)
    seed, stranger = os.environ.get("SEED", 0), None if graphs else Stranger()
    assert stale_reads(seed, libraries, stranger, 10_000, cycles=cycles, graphs=graphs) == []
