"""Random programs of threads, streams, views, exports and graphs, beside a sequential model."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import mrcudapy as mr
from neighbours import ours, pinned, step, value_of

PER_THREAD = 2
# JAX copies an array that is not aligned.
SPACING = 64


class Cell:
    """An array, and the value that it would hold if every call ran at once."""

    def __init__(self, array):
        self.lock = threading.Lock()
        self.renew(array, 0)

    def renew(self, array, value):
        self.array, self.value = array, value
        # What each library holds of it.
        self.names = {}
        # The libraries' streams that come after all of its uses.
        self.up_to_date = {}
        # The library and the stream that have used it since our last write.
        self.theirs = None


def stepped(value, times, plus):
    return (value * times + plus + 2**31) % 2**32 - 2**31


class Actor:
    """One thread. It counts on the manual's rules alone, and never waits but to check."""

    def __init__(self, seed, cells, libraries, stranger, cycles):
        self.rng, self.cells, self.libraries = random.Random(seed), cells, libraries
        self.stranger, self.cycles = stranger, cycles
        self.streams = {library: [library.stream() for _ in range(2)] for library in libraries}
        self.own = [mr.CudaStream() for _ in range(2)]
        self.current, self.stale, self.receipts = {}, [], []

    def check(self, what, found, expected):
        if found != expected:
            self.stale.append((what, found, expected))

    def terms(self):
        return self.rng.choice([3, 5, 7]), self.rng.randrange(1000), self.rng.choice(self.cycles)

    def stream_for(self, *cells):
        """Only a call that names no stream follows a library's streams that are not current."""
        if any(cell.theirs and cell.theirs not in self.current.items() for cell in cells):
            return None
        others = self.streams[self.rng.choice(self.libraries)]
        return self.rng.choice([None, PER_THREAD, *self.own, *others])

    def name_of(self, cell):
        return self.rng.choice([cell.array, cell.array.reshape(1), *cell.names.values()])

    def we_read(self, cell):
        cell.up_to_date = dict(cell.up_to_date.items() & self.current.items()) if cell.names else {}

    def we_wrote(self, cell, value):
        cell.value, cell.theirs = value, None
        cell.up_to_date = dict(self.current) if cell.names else {}

    def they_use(self, cell, library):
        stream = self.current[library]
        if library not in cell.names or cell.up_to_date.get(library) is not stream:
            cell.names[library] = library.take(cell.array)
        cell.up_to_date, cell.theirs = {library: stream}, (library, stream)
        return cell.names[library]

    def launch(self, out, source, library):
        times, plus, cycles = self.terms()
        stream = self.stream_for(out, source)
        step(self.name_of(out), self.name_of(source), times, plus, cycles, stream)
        self.we_read(source)
        self.we_wrote(out, stepped(source.value, times, plus))

    def read_twice(self, cell, _, library):
        for _ in range(2):
            receipt = ours()
            step(receipt, self.name_of(cell), 1, 0, self.terms()[2], self.stream_for(cell))
            self.receipts.append(("reader", value_of, receipt, cell.value))
        self.we_read(cell)

    def download(self, cell, _, library):
        found = mr.download(self.name_of(cell), stream=self.stream_for(cell))
        self.check("download", found.item(), cell.value)

    def upload(self, cell, _, library):
        value = self.rng.randrange(1000)
        mr.upload([value], out=self.name_of(cell), stream=self.stream_for(cell))
        self.we_wrote(cell, value)

    def through_pinned(self, out, source, library):
        host, down, up = pinned(-1), self.stream_for(source), self.stream_for(out)
        mr.download(self.name_of(source), host, stream=down, wait=down is None)
        mr.upload(host, out=self.name_of(out), stream=up, wait=up is None)
        self.we_read(source)
        self.we_wrote(out, source.value)

    def drop_pinned(self, _, __, library):
        """They copy from a pinned array, which is dropped at once."""
        value, receipt = self.rng.randrange(1000), library.array()
        library.fetch(receipt, pinned(value), self.terms()[2])
        self.receipts.append(("pinned", library.read, receipt, value))

    def replace(self, cell, _, library):
        value = self.rng.randrange(1000)
        cell.renew(None, None)
        cell.renew(mr.upload(np.int32([value]), stream=self.stream_for()), value)

    def export(self, cell, _, library):
        """They write it, and keep a copy that is checked at the end."""
        theirs, (times, plus, cycles) = self.they_use(cell, library), self.terms()
        library.step(theirs, theirs, times, plus, cycles)
        cell.value, receipt = stepped(cell.value, times, plus), library.array()
        library.step(receipt, theirs, cycles=cycles)
        self.receipts.append(("export", library.read, receipt, cell.value))

    def give_back(self, cell, _, library):
        cell.names.clear()

    def borrow(self, cell, _, library):
        """We write their array between two of their own steps, and then read it into ours."""
        theirs, (times, plus, cycles) = library.array(), self.terms()
        library.step(theirs, theirs, 1, 1000, self.terms()[2])
        step(theirs, cell.array, times, plus, cycles, self.stream_for(cell))
        library.step(theirs, theirs, 3, 1)
        step(cell.array, theirs, 1, 0, cycles, self.stream_for(cell))
        self.we_wrote(cell, stepped(stepped(cell.value, times, plus), 3, 1))

    def share_with_a_stranger(self, out, source, library):
        theirs = self.stranger.take(out.array)
        self.launch(out, source, library)
        self.check("stranger", self.stranger.read(theirs), out.value)

    def graph(self, out, source, library):
        times, plus, cycles = self.terms()
        for cell in (out, source):
            if cell.theirs:
                self.they_use(cell, library)
        with library.capture(library.stream()) as replay:
            step(out.array, source.array, 1, plus, cycles)
            step(out.array, out.array, times, 0)
        replay()
        out.value = stepped(stepped(source.value, 1, plus), times, 0)
        for cell in (out, source):
            cell.up_to_date, cell.theirs = {}, (library, self.current[library])

    def act(self, action):
        pair = self.rng.sample(self.cells, 2)
        with contextlib.ExitStack() as stack:
            # Another thread's call that names no stream could end a capture.
            for cell in self.cells:
                if cell in pair or action == self.graph:
                    stack.enter_context(cell.lock)
            self.current = {each: self.rng.choice(self.streams[each]) for each in self.libraries}
            if self.rng.random() < 0.7:
                self.current |= pair[0].up_to_date | dict(filter(None, [pair[0].theirs]))
            for library, stream in self.current.items():
                stack.enter_context(library.use(stream))
            action(*pair, self.rng.choice(self.libraries))

    def run(self, count, graphs):
        weights = {
            self.launch: 16,
            self.export: 10,
            self.borrow: 4,
            self.read_twice: 4,
            self.through_pinned: 4,
            self.give_back: 3,
            self.drop_pinned: 3,
            self.download: 2,
            self.upload: 2,
            self.replace: 2,
            self.share_with_a_stranger: self.stranger is not None,
            self.graph: 0.5 * graphs,
        }
        for action in self.rng.choices(list(weights), weights.values(), k=count):
            self.act(action)
            # Cells become views of one array again, where `replace` has parted them.
            if self.rng.random() < 0.01:
                self.act(self.join)

    def join(self, first, second, library):
        whole = mr.upload(np.zeros(2 * SPACING, "i4"))
        first.renew(whole[:1], 0)
        second.renew(whole[SPACING : SPACING + 1], 0)


def stale_reads(seed, libraries, stranger, count, threads=4, cycles=(0,), graphs=True):
    """Run `count` hand-offs, and return each read that differed from the model."""
    whole = mr.upload(np.zeros(6 * SPACING, "i4"))
    cells = [Cell(whole[start : start + 1]) for start in range(0, whole.size, SPACING)]
    actors = [Actor(f"{seed} {n}", cells, libraries, stranger, cycles) for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda actor: actor.run(count // threads, graphs), actors))
    for cell in cells:
        actors[0].check("the end", value_of(cell.array), cell.value)
    libraries[0].finish()
    for actor in actors:
        for what, read, receipt, expected in actor.receipts:
            actor.check(what, read(receipt), expected)
    return [each for actor in actors for each in actor.stale]
