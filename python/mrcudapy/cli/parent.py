"""Runs the user's command as a child, which should not notice that it has this parent."""

import contextlib
import ctypes
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TypeVar

from mrcudapy.cli.job import IGNORED_BY_PYTHON, Job, shell_status

T = TypeVar("T")

# Those of a crash are our own, and those of terminal access always go to the whole group.
HANDLED = signal.valid_signals() - {
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGKILL, signal.SIGSTOP),
    *(signal.SIGTTIN, signal.SIGTTOU, *IGNORED_BY_PYTHON),
}
ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
PATIENCE = 6
"""Seconds, which are enough for a self-test."""
PR_SET_CHILD_SUBREAPER = 36
# Linux's __WNOTHREAD. A watch's thread waits for its own helper.
OF_THIS_THREAD = 0x20000000


def living_parents() -> dict[int, int]:
    """Each process's parent."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z" or len(list((path / "task").iterdir())) > 1:
                found[int(path.name)] = int(parent)
    return found


class Witness:
    """An idle process in our group, at which signals stay pending.

    A terminal or a scheduler signals the job along with us, and it must not get that signal twice.
    A signal does not tell who else got it, but the witness shows whether it was for us alone.
    """

    def __init__(self, job: Job) -> None:
        # So that `pkill -f` finds it if it finds the job.
        title = f"(witness of signals to {' '.join(job.words)[:4096]})"
        reading, self.writing = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, reading, 0), (os.POSIX_SPAWN_DUP2, reading, 1)]
        self.pid = None
        with contextlib.suppress(OSError):
            self.pid = os.posix_spawn("/bin/cat", [title], {}, file_actions=actions)
        os.close(reading)

    def signals(self) -> set[int]:
        time.sleep(0.02)  # The sender goes from process to process.
        try:
            status = Path(f"/proc/{self.pid}/status").read_text()
        except OSError:
            return set()
        mask = int(status.partition("ShdPnd:")[2].partition("\n")[0] or "0", 16)
        return {number for number in HANDLED if mask >> (number - 1) & 1}

    def dismiss(self) -> None:
        os.close(self.writing)
        if self.pid is not None:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pid, 0)


class Parent:
    """Within its block, signals wait until it takes them, so none is lost or ends this process."""

    def __init__(self) -> None:
        self.status: int | None = None
        """The job's, or minus the signal that killed it."""
        self.interrupted = False
        """Whether somebody has asked the job to end."""
        self.pid = 0
        self.witness: Witness | None = None
        self.witnessed: set[int] = set()
        self.strangers: set[int] = set()
        self.thread = threading.get_ident()

    def __enter__(self) -> "Parent":
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)
        return self

    def __exit__(self, *_: object) -> None:
        if self.witness is not None:
            self.witness.dismiss()
        while received := signal.sigtimedwait(HANDLED, 0):
            self.note(received.si_signo)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def see_through(self, work: Callable[[], T]) -> T:
        """For work after the job's end. If asked to end meanwhile, we give it a little longer."""
        result = Future[T]()

        def run() -> None:
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)
            self.wake()

        threading.Thread(target=run, daemon=True).start()
        while not result.done():
            number = signal.sigwaitinfo(HANDLED).si_signo
            if self.note(number) and not wait([result], PATIENCE).done:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
                os._exit(end_like(-number))
        return result.result()

    def note(self, number: int) -> bool:
        """Whether it asks for an end."""
        is_ending = number in ENDING and signal.getsignal(number) != signal.SIG_IGN
        self.interrupted |= is_ending
        return is_ending

    def adopt_orphans(self) -> None:
        """So that `stop` finds the job's children even after their own parent has ended."""
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self.strangers = {pid for pid, parent in living_parents().items() if parent == os.getpid()}

    def start(self, job: Job, environ: Mapping[str, str]) -> None:
        self.job = job
        self.pid = os.posix_spawn(
            job.path, job.words, environ, setsigmask=self.mask, setsigdef=IGNORED_BY_PYTHON
        )
        self.witness = Witness(job)

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Returns when the job ends, or after `wake` if `until()` then holds."""
        while self.reap() is None and not until():
            self.pass_on(signal.sigwaitinfo(HANDLED).si_signo)

    def pass_on(self, number: int) -> None:
        self.note(number)
        if number == signal.SIGCHLD or self.witness is None or self.status is not None:
            return
        if seen := self.witness.signals():
            self.witnessed |= seen
            self.witness, old = Witness(self.job), self.witness
            old.dismiss()
        if number not in self.witnessed or os.getpgid(self.pid) != os.getpgrp():
            with contextlib.suppress(PermissionError):
                os.kill(self.pid, number)
        self.witnessed.discard(number)

    def wake(self) -> None:
        """For any thread."""
        signal.pthread_kill(self.thread, signal.SIGCHLD)

    def reap(self) -> int | None:
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | OF_THIS_THREAD))[0]:
                pid, status = change
                if pid == self.pid and not os.WIFSTOPPED(status):
                    self.status = os.waitstatus_to_exitcode(status)
                elif pid == self.pid and os.WSTOPSIG(status) == signal.SIGTSTP:
                    # The shell sees only us, so we stop with the job.
                    signal.raise_signal(signal.SIGTSTP)
                    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self.status

    def family(self) -> set[int]:
        """The job, and all that it has started."""
        parents, found, newest = living_parents(), set[int](), {os.getpid()}
        strangers = self.strangers | {self.witness and self.witness.pid}
        while newest:
            newest = {pid for pid, its in parents.items() if its in newest} - strangers - found
            found |= newest
        return found

    def stop(self, grace: float, timeout: float) -> bool:
        """Asks the whole family to end, and after `grace` makes it. False if some are stuck."""

        def send(pids: set[int], number: int) -> None:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)

        start, living = time.monotonic(), self.family()
        send(living, signal.SIGTERM)
        send(living, signal.SIGCONT)
        while (living := self.family()) and time.monotonic() < start + grace + timeout:
            if time.monotonic() >= start + grace:
                send(living, signal.SIGKILL)
            if received := signal.sigtimedwait(HANDLED, 0.05):
                self.pass_on(received.si_signo)
        self.reap()
        return not living


def end_like(status: int) -> int:
    """A job that a signal killed is followed by us, so that a shell sees what it would have."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    return shell_status(status)  # The first process of a container cannot be killed so.
