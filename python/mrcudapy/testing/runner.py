"""In pytest's own process: has a worker run each marked test, and reports what it did."""

import builtins
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from multiprocessing import Pipe
from pathlib import Path

import pytest

from mrcudapy.testing import library, machines
from mrcudapy.testing.jobs import Job, Session

START = """import json, sys
sys.path[:] = json.loads(sys.argv[1])
import pytest_mrcudapy, mrcudapy.testing.worker
pytest_mrcudapy.in_worker = True
mrcudapy.testing.worker.main(int(sys.argv[2]))"""


class WorkerProcess:
    def __init__(self, config: pytest.Config, session: Session) -> None:
        environ = dict(os.environ)
        if session.simulated:
            environ.pop("MRCUDAPY_MACHINE", None)
            folders = [str(library.FOLDER), environ.get("LD_LIBRARY_PATH")]
            environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    START,
                    json.dumps(sys.path, default=str),
                    str(theirs.fileno()),
                ],
                cwd=config.invocation_params.dir,
                env=environ,
                pass_fds=[theirs.fileno()],
            )
        self.connection.send(session)

    def can_fork(self) -> bool:
        with contextlib.suppress(EOFError):
            return bool(self.connection.recv())
        return False

    def run(self, job: Job) -> int:
        self.connection.send(job)
        pid = self.connection.recv()
        try:
            return int(self.connection.recv())
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise

    def close(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()


def machine_text(item: pytest.Item, given: object) -> str | None:
    """A relative path may start beside the test's file."""
    if given is None:
        return None
    if isinstance(given, os.PathLike) or (isinstance(given, str) and "." in given):
        for folder in (item.path.parent, item.config.invocation_params.dir):
            if os.path.isfile(folder / given):  # noqa: PTH113 (It takes text of any length.)
                return str(folder / given)
    return machines.as_text(given)


def failure(item: pytest.Item, problem: str) -> pytest.TestReport:
    keywords = dict.fromkeys(item.keywords, 1)
    return pytest.TestReport(item.nodeid, item.location, keywords, "failed", problem, "call")  # type: ignore[arg-type]


def fate(status: int) -> str:
    if status < 0:
        return f"the test's process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the test's process ended early, with status {status}"


class Runner:
    def __init__(self, session: pytest.Session) -> None:
        self.config = session.config
        self.files = list(
            dict.fromkeys(str(i.path) for i in session.items if i.get_closest_marker("machine"))
        )
        # By whether it is simulated. None if its imports ask about GPUs.
        self.forkers: dict[bool, WorkerProcess | None] = {}

    def close(self) -> None:
        while self.forkers:
            if worker := self.forkers.popitem()[1]:
                worker.close()

    def start(self, files: list[str], simulated: bool, only: Job | None = None) -> WorkerProcess:
        # pytest-cov would otherwise erase what earlier workers measured.
        extra = ["--cov-append"] * bool(self.config.getoption("cov_source", None))
        basetemp = self.config._tmp_path_factory.mktemp("machine")  # type: ignore[attr-defined]
        arguments = [*extra, *self.config.invocation_params.args]
        return WorkerProcess(self.config, Session(arguments, files, basetemp, simulated, only))

    def forker(self, simulated: bool) -> WorkerProcess | None:
        if simulated not in self.forkers:
            worker = self.forkers[simulated] = self.start(self.files, simulated)
            if not worker.can_fork():
                worker.close()
                self.forkers[simulated] = None
        return self.forkers[simulated]

    def execute(self, item: pytest.Item, job: Job) -> int:
        simulated = job.machine is not None
        if forker := self.forker(simulated):
            return forker.run(job)
        with contextlib.closing(self.start([str(item.path)], simulated, job)) as worker:
            return worker.process.wait()

    def reports_of(self, item: pytest.Item, job: Job, problem: str) -> list[pytest.TestReport]:
        """`problem` is what happened if the test did not reach its teardown."""
        reports: list[pytest.TestReport] = []
        for kind, value in job.results():
            if kind == "report":
                reports.append(
                    item.ihook.pytest_report_from_serializable(config=self.config, data=value)
                )
                if isinstance(reports[-1].longrepr, list):  # A skip's place and reason.
                    reports[-1].longrepr = tuple(reports[-1].longrepr)
            elif kind == "warning":
                name, text, file, line = value
                category = getattr(builtins, name, None) or type(name, (Warning,), {})
                message = warnings.WarningMessage(text, category, file, line)
                item.ihook.pytest_warning_recorded.call_historic(
                    kwargs={
                        "warning_message": message,
                        "when": "runtest",
                        "nodeid": item.nodeid,
                        "location": None,
                    }
                )
            elif kind == "exit":
                pytest.exit(*value)
            else:
                problem = value
        if not reports or reports[-1].when != "teardown":
            reports.append(failure(item, problem))
        return reports

    def attempt(self, item: pytest.Item, given: object, options: object) -> list[pytest.TestReport]:
        with tempfile.TemporaryDirectory(prefix="mrcudapy-") as folder:
            try:
                if given is ...:
                    raise TypeError('name a machine, as in machine("hgx_h100")')
                if given is None and options:
                    raise TypeError("the real machine takes no faults")
                job = Job(
                    item.nodeid,
                    machine_text(item, given),
                    json.dumps(options, default=list),
                    Path(folder),
                )
            except (TypeError, ValueError) as error:
                return [failure(item, f"pytest.mark.machine: {error}")]
            try:
                problem = fate(self.execute(item, job))
            except (EOFError, OSError, pytest.fail.Exception) as error:  # The last is a timeout.
                self.close()
                problem = str(error) or "the process that starts marked tests has died"
            return self.reports_of(item, job, problem)

    def run(
        self, item: pytest.Item, nextitem: pytest.Item | None, given: object, options: object
    ) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = self.attempt(item, given, options)
        # Fixtures of unmarked tests, which were kept for this one.
        state = item.session._setupstate
        ending = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown")
        if ending.excinfo is not None or reports[-1].when != "teardown":
            reports.append(pytest.TestReport.from_item_and_call(item, ending))
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
