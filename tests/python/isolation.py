"""A pytest plugin that runs each test in a forked process.

CUDA starts once in a process and reads its environment then, so tests cannot share one. The
parent only imports mrcudapy, which leaves it safe to fork. A crash or a hang fails one test.
"""

import faulthandler
import os
import pickle
import sys
import tempfile
import traceback
import warnings

import pytest
from _pytest.runner import runtestprotocol

from support import end_fork

TIME_LIMIT_S = 300


def run_in_child(item, results):
    try:
        faulthandler.dump_traceback_later(TIME_LIMIT_S, exit=True, file=sys.__stderr__)
        hook = item.config.hook.pytest_report_to_serializable
        reports = runtestprotocol(item, log=False)
        pickle.dump([hook(config=item.config, report=report) for report in reports], results)
        results.flush()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        end_fork()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    item.config._tmp_path_factory.getbasetemp()  # One folder for the run, not one for each child.
    with tempfile.TemporaryFile() as results:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About pytest-xdist's own thread.
            pid = os.fork()
        if pid == 0:
            run_in_child(item, results)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        results.seek(0)
        saved = results.read()
    if saved:
        hook = item.config.hook.pytest_report_from_serializable
        reports = [hook(config=item.config, data=data) for data in pickle.loads(saved)]
    else:
        problem = f"the test's process crashed or timed out (status {status})"
        reports = [pytest.TestReport(item.nodeid, item.location, {}, "failed", problem, "call")]
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
