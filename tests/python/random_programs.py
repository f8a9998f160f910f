"""Random programs of threads, streams, launches, exports and drops, beside a sequential model."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from neighbours import ours, step, value_of

PER_THREAD = 2


class Cell:
    """An array, and the value that it would hold if every call ran at once."""

    def __init__(self, value):
        self.array, self.value, self.exported = ours(value), value, False
        self.lock = threading.Lock()


def stepped(value, times, plus):
    return (value * times + plus + 2**31) % 2**32 - 2**31


class Actor:
    """One thread. It does only what the manual says is ordered, and never waits but to check."""

    def __init__(self, seed, cells, libraries, cycles):
        self.rng, self.cells, self.libraries = random.Random(seed), cells, libraries
        self.cycles = cycles
        self.streams = {library: [library.stream() for _ in range(2)] for library in libraries}
        self.stale, self.receipts = [], []

    def check(self, what, found, expected):
        if found != expected:
            self.stale.append((what, found, expected))

    def terms(self):
        return self.rng.choice([3, 5, 7]), self.rng.randrange(1000), self.rng.choice(self.cycles)

    def our_stream(self, *cells):
        """To name a stream is to vouch for it, which after an export we cannot."""
        if any(cell.exported for cell in cells):
            return None
        streams = self.streams[self.rng.choice(self.libraries)]
        return self.rng.choice([None, PER_THREAD, *streams])

    def launch(self, out, source, library):
        times, plus, cycles = self.terms()
        step(out.array, source.array, times, plus, cycles, self.our_stream(out, source))
        out.value = stepped(source.value, times, plus)

    def download(self, cell, _, library):
        self.check("download", value_of(cell.array), cell.value)

    def replace(self, cell, _, library):
        cell.array, cell.exported = None, False
        cell.value = self.rng.randrange(1000)
        cell.array = ours(cell.value)

    def export(self, cell, _, library):
        """They write it, keep a copy that is checked at the end, and drop it."""
        theirs, cell.exported = library.take(cell.array), True
        times, plus, cycles = self.terms()
        library.step(theirs, theirs, times, plus, cycles)
        cell.value = stepped(cell.value, times, plus)
        receipt = library.array()
        library.step(receipt, theirs, cycles=cycles)
        self.receipts.append((library, receipt, cell.value))

    def borrow(self, cell, _, library):
        """We write their array between two of their own steps, and then read it into ours."""
        theirs = library.array()
        library.step(theirs, theirs, 1, 1000, self.terms()[2])
        times, plus, cycles = self.terms()
        step(theirs, cell.array, times, plus, cycles, self.our_stream(cell))
        library.step(theirs, theirs, 3, 1)
        step(cell.array, theirs, 1, 0, cycles, self.our_stream(cell))
        cell.value = stepped(stepped(cell.value, times, plus), 3, 1)

    def run(self, count):
        actions = [self.launch, self.export, self.borrow, self.replace, self.download]
        for action in self.rng.choices(actions, [8, 3, 4, 3, 1], k=count):
            pair = self.rng.sample(range(len(self.cells)), 2)
            library = self.rng.choice(self.libraries)
            with (
                self.cells[min(pair)].lock,
                self.cells[max(pair)].lock,
                library.use(self.rng.choice(self.streams[library])),
            ):
                action(self.cells[pair[0]], self.cells[pair[1]], library)
        return self


def stale_reads(seed, libraries, count, threads=4, cycles=(0,)):
    """Run `count` hand-offs, and return each read that differed from the model."""
    cells = [Cell(value) for value in range(6)]
    actors = [Actor(f"{seed} {n}", cells, libraries, cycles) for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda actor: actor.run(count // threads), actors))
    for cell in cells:
        actors[0].download(cell, None, None)
    libraries[0].finish()
    for actor in actors:
        for library, receipt, expected in actor.receipts:
            actor.check("export", library.read(receipt), expected)
    return [each for actor in actors for each in actor.stale]
