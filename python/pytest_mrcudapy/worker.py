"""A second pytest, on the simulated library, which forks once for each marked test.

CUDA starts once in a process, so tests cannot share one. Forking after collection spares each test
the imports. If those imports ask about GPUs or start threads, neither of which survives a fork,
each test needs a whole worker of its own.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import pytest
from _pytest.config import create_terminal_writer

from mrcudapy.testing import library, machines
from pytest_mrcudapy.jobs import Job, Session

# These would start more processes, skip tests, or overwrite the first pytest's files.
OVERRIDES: dict[str, object] = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "lf": False,
    "stepwise": False,
    "cacheclear": False,
    "log_file": os.devnull,
    "report_log": None,
}


def end_with_parent() -> None:
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


def leave() -> NoReturn:
    """Without the session's end, at which plugins write their reports."""
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
        if "coverage" in sys.modules and (measuring := sys.modules["coverage"].Coverage.current()):
            measuring.stop()
            measuring.save()
    os._exit(0)


class Worker:
    def __init__(self, session: Session, connection: Connection) -> None:
        self.session, self.connection = session, connection
        self.items: dict[str, pytest.Item] = {}
        self.problems: list[str] = []
        self.job: Job | None = None
        self.refusal: str | None = None
        self.filled_in: str | None = None

    def enter_machine(self, job: Job) -> None:
        if job.machine is None:
            return
        try:
            description = machines.describe(job.machine, json.loads(job.options))
            machines.enter(description, job.folder, os.environ)
            self.filled_in = description.get("filled_in")
        except (ValueError, OSError) as error:
            self.refusal = f"pytest.mark.machine: {error}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(OVERRIDES, basetemp=str(self.session.basetemp))
        config.args = self.session.files
        config.option.pyargs = False
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        self.config = config = session.config
        if reporter := config.pluginmanager.get_plugin("terminalreporter"):
            reporter._tw = create_terminal_writer(config, Path(os.devnull).open("w"))  # noqa: SIM115
        return (yield)

    def pytest_internalerror(self, excrepr: object) -> None:
        if self.session.only is not None:
            self.session.only.record("problem", str(excrepr))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items[item.nodeid] = item

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.problems += [report.longreprtext] * (not report.passed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.refusal is not None:
            pytest.fail(self.refusal, pytrace=False)
        if self.filled_in:
            item.add_report_section("setup", "simulated machine", f"Filled in: {self.filled_in}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.job is not None:
            data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
            self.job.record("report", json.loads(json.dumps(data, default=str)))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if self.job is not None:
            kind, it = warning_message.category, warning_message
            self.job.record(
                "warning", (kind.__module__, kind.__name__, str(it.message), it.filename, it.lineno)
            )

    def run(self, job: Job) -> NoReturn:
        self.job = job
        job.record("started", None)
        self.config._tmp_path_factory._basetemp = job.basetemp  # type: ignore[attr-defined]
        if self.session.workerinput is not None:
            self.config.workerinput = self.session.workerinput  # type: ignore[attr-defined]
        item = self.items.get(job.nodeid)
        try:
            if item:
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            else:
                why = self.refusal or "\n".join(self.problems) or "Its id must be the same there."
                job.record("problem", f"the test was not collected on its machine. {why}")
        except pytest.exit.Exception as stop:
            job.record("exit", (stop.msg, stop.returncode))
        except BaseException:
            job.record("problem", traceback.format_exc())
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            if item:  # Its fixtures are still up if it was interrupted.
                item.session._setupstate.teardown_exact(None)
        finally:
            leave()

    def record_last_words(self, job: Job) -> None:
        """What a test printed before it crashed is still in the files that we share with it."""
        if capture := self.config.pluginmanager.get_plugin("capturemanager"):
            printed = zip(("stdout", "stderr"), capture.read_global_capture(), strict=True)
            job.record("output", [(f"Captured {name}", text) for name, text in printed if text])

    def asked_about_gpus(self) -> bool:
        if self.session.simulated:
            return library.in_use()
        return "/libcuda.so" in Path("/proc/self/maps").read_text(errors="replace")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> NoReturn:
        if self.session.only is not None:
            self.run(self.session.only)
        self.connection.send(not self.asked_about_gpus() and threading.active_count() == 1)
        on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_IGN)
        with contextlib.suppress(EOFError, OSError):
            while True:
                job = self.connection.recv()
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", DeprecationWarning)  # About libraries' threads.
                    pid = os.fork()
                if pid == 0:
                    end_with_parent()
                    signal.signal(signal.SIGINT, on_ctrl_c)
                    self.connection.close()
                    self.enter_machine(job)
                    self.run(job)
                self.connection.send(pid)
                status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                self.record_last_words(job)
                self.connection.send(status)
        leave()


def main(descriptor: int) -> None:
    end_with_parent()
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    worker = Worker(connection.recv(), connection)
    if worker.session.only is not None:
        worker.enter_machine(worker.session.only)
    sys.exit(pytest.main(worker.session.arguments, plugins=[worker]))
