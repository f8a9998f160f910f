"""The pytest plugin, as a user's project sees it."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import PACKAGE, SIMULATOR_DIR, TESTS, wait_until

pytestmark = pytest.mark.skipif(SIMULATOR_DIR is not None, reason="starts from the real library")
PRELUDE = "import os, pytest, mrcudapy as mr\nfrom mrcudapy import testing\n"


@pytest.fixture
def project(tmp_path):
    """Runs pytest on some tests. Gives each one's outcome and text, and all that it printed."""

    def run(code, *options, prelude=PRELUDE, **environment):
        (tmp_path / "test_it.py").write_text(prelude + textwrap.dedent(code))
        command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *options]
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=variables | environment,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert "INTERNALERROR" not in done.stdout + done.stderr
        outcomes = {
            case.get("name"): " ".join(
                f"{each.tag} {each.get('message')} {each.text}" for each in case
            )
            or "passed"
            for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")
        }
        return outcomes, done.stdout + done.stderr

    return run


def all_passed(outcomes, count):
    assert list(outcomes.values()) == ["passed"] * count, outcomes
    return True


@pytest.mark.parametrize("options", [[], ["-n", "2"], ["-s", "--strict-markers", "-Werror"]])
def test_marked_tests_run_beside_unmarked_ones(project, options):
    outcomes, _ = project(
        """
        @pytest.fixture(scope="module")
        def simulated():
            return mr.scan().simulated

        def test_real(simulated):
            assert not simulated

        @pytest.mark.machine("hgx_h100", lost=[7])
        def test_lost(simulated, tmp_path):
            assert (simulated, mr.device_count(), len(mr.scan().failed)) == (True, 7, 1)
            assert list(tmp_path.iterdir()) == []

        @testing.machine("h100", "dgx2", None)
        @pytest.mark.parametrize("twice", [1, 2])
        def test_each(request, twice):
            name = request.node.name
            assert mr.scan().simulated == ("real" not in name)
            assert "real" in name or mr.device_count() == (16 if "dgx2" in name else 1)

        @pytest.mark.machine("h100")
        class TestInherited:
            @pytest.mark.parametrize(
                "count", [1, pytest.param(3, marks=pytest.mark.machine("a100", gpus=3))]
            )
            def test_leases_are_its_own(self, count):
                global held
                held = mr.lease(mr.Requirements(count))

        def test_real_again(simulated):
            assert not (simulated or mr.scan().simulated or "MRCUDAPY_MACHINE" in os.environ)
        """,
        *options,
        CUDA_VISIBLE_DEVICES="",
    )
    assert all_passed(outcomes, 11)


def test_the_collector_sees_what_was_imported(project):
    """Hypothesis asks it who holds an object."""
    code = """
        import gc
        holder = [[]]
        @pytest.mark.machine("h100", "a100")
        def test_it(): assert any(each is holder for each in gc.get_referrers(holder[0]))
    """
    assert all_passed(project(code)[0], 2)


def test_every_ending_is_reported(project):
    outcomes, printed = project(
        """
        pytestmark = pytest.mark.machine("h100")

        @pytest.fixture
        def broken():
            raise KeyError("in the fixture")

        def test_fails():
            print("what it printed")
            assert mr.device_count() == 2

        def test_errs(broken): ...

        def test_skips():
            pytest.skip("not today")

        @pytest.mark.xfail(strict=True)
        def test_xfails():
            assert False

        def test_crashes():
            print("its last words")
            os.kill(os.getpid(), 9)

        def test_exits():
            os._exit(0)

        @pytest.mark.timeout(1)
        @pytest.mark.machine("h100", hung=True)
        def test_hangs():
            mr.scan()

        def test_warns():
            __import__("warnings").warn("take care", RuntimeWarning)

        def test_stops():
            pytest.exit("enough")

        def test_never_runs(): ...
        """,
        "-rs",
    )
    expected = {
        "test_fails": "failure assert 1 == 2",
        "test_errs": "in the fixture",
        "test_skips": "skipped not today",
        "test_xfails": "skipped",
        "test_crashes": "killed by signal 9",
        "test_exits": "ended early, with status 0",
        "test_hangs": "Timeout",
        "test_warns": "passed",
    }
    assert [name for name, text in expected.items() if text not in outcomes[name]] == []
    assert "test_never_runs" not in outcomes
    for text in ("what it printed", "RuntimeWarning: take care", "Exit: enough", "not today"):
        assert printed.count(text) >= 1
    assert (printed.count("\nits last words"), printed.count("test session starts")) == (1, 1)


def test_an_import_that_asks_about_gpus_sees_each_tests_machine(project):
    outcomes, _ = project("""
        COUNT = mr.device_count()

        @pytest.mark.machine("hgx_h100")
        @pytest.mark.skipif(COUNT == 0, reason="no GPU")
        def test_eight():
            assert COUNT == 8
            assert mr.upload([1], 7).download().tolist() == [1]

        @pytest.mark.machine("no_driver")
        def test_none():
            assert COUNT == 0
    """)
    assert all_passed(outcomes, 2)


def test_fixtures_of_unmarked_tests_end_when_they_should(project, tmp_path):
    (tmp_path / "test_later.py").write_text(
        "import os\ndef test_later(): assert os.path.exists('ended')"
    )
    outcomes, _ = project("""
        @pytest.fixture(scope="module")
        def kept():
            yield
            open("ended", "w").close()

        def test_unmarked(kept): ...

        @pytest.mark.machine("h100")
        def test_last_of_its_module(): ...
    """)
    assert all_passed(outcomes, 3)


def test_a_machine_may_be_given_in_any_form(project, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "pair.json").write_text('{"gpus": [{"model": "t4"}, {"model": "t4"}]}')
    outcomes, _ = project("""
        from pathlib import Path
        PAIR = "GPU0 GPU1\\nGPU0 X PIX\\nGPU1 PIX X"

        @testing.machine(
            "data/pair.json", Path("data/pair.json"), PAIR, {"base": "driver_525"},
            mr.Machine.example("hgx_h100"), gpus=2, busy=range(1),
        )
        def test_two():
            assert (mr.device_count(), mr.select()[0].index) == (2, 1)
    """)
    assert all_passed(outcomes, 5)


def test_a_bad_marker_fails_its_own_test_and_says_why(project):
    markers = {
        '"hgx_h1000"': "there is no machine 'hgx_h1000'. Did you mean 'hgx_h100'?",
        '"h100", lots=[0]': "there is no fault 'lots'. Did you mean 'lost'?",
        '"h100", lost=[7]': "lost: there is no GPU 7",
        '"h100", lost=0': "lost: it must be a list, not 0",
        '"gone.json"': "No such file or directory: 'gone.json'",
        "": "name a machine",
        "8": "a machine is a name",
        "None, lost=[0]": "the real machine takes no faults",
        '"h100"': "passed",
    }
    tests = [
        f"@pytest.mark.machine({each})\ndef test_{i}(): ...\n" for i, each in enumerate(markers)
    ]
    outcomes, _ = project("".join(tests))
    assert [
        (text, seen)
        for text, seen in zip(markers.values(), outcomes.values(), strict=True)
        if text not in seen
    ] == []


def test_no_machine_is_dropped_in_silence(project):
    outcomes, _ = project("""
        import unittest

        @testing.machine("t4", "h100")
        class TestOld(unittest.TestCase):
            def test_method(self): ...

        @pytest.mark.parametrize("n", [pytest.param(1, marks=testing.machine("t4", "h100"))])
        def test_parameter(n): ...

        @testing.machine("t4")
        @testing.machine("h100")
        def test_stacked(): ...
    """)
    assert "only one machine" in outcomes["test_method"]
    assert "only one machine" in outcomes["test_parameter[1]"]
    assert "in one marker" in outcomes["test_stacked"]


SLEEPER = """
    import time

    @pytest.fixture
    def server():
        yield
        open("stopped", "w").close()

    @testing.machine("t4")
    def test_sleeps(server):
        print("so far, so good")
        with open("starting", "w") as file:
            file.write(str(os.getpid()))
        os.rename("starting", "started")
        time.sleep(100)
"""


def test_a_timeout_counts_the_test_alone_and_ends_it_in_order(project, tmp_path):
    slow_import = "\n    time.sleep(2.5)\n    @testing.machine('t4')\n    def test_quick(): ...\n"
    outcomes, printed = project(SLEEPER + slow_import, "--timeout=2")
    assert (outcomes["test_quick"], "time.sleep(100)" in outcomes["test_sleeps"]) == (
        "passed",
        True,
    )
    assert "\nso far, so good" in printed
    assert (tmp_path / "stopped").exists()


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)],
)
def test_a_signal_ends_the_test_and_ctrl_c_ends_its_fixtures(tmp_path, send, number):
    (tmp_path / "test_it.py").write_text(PRELUDE + textwrap.dedent(SLEEPER))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    command = [sys.executable, "-m", "pytest"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as run:
        wait_until((tmp_path / "started").exists)
        send(run.pid, number)
    test = Path("/proc", (tmp_path / "started").read_text(), "exe")
    wait_until(lambda: not test.exists())
    assert (tmp_path / "stopped").exists() == (number == signal.SIGINT)


def test_marked_tests_inherit_nothing_from_earlier_ones(project):
    code = """
        from concurrent.futures import ThreadPoolExecutor

        class TestFirst:
            @pytest.fixture(scope="class", autouse=True)
            def on_cpu(self):
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv("FORCE_CPU", "1")
                    yield
            def test_unmarked(self): ...
            @testing.machine("t4")
            def test_marked(self): assert "FORCE_CPU" in os.environ

        @testing.machine("t4", "h100")
        def test_later(tmp_path_factory, worker_id):
            assert (worker_id, "FORCE_CPU" in os.environ) == ("gw0", False)
            tmp_path_factory.mktemp("data", numbered=False)
            __import__("warnings").warn("mine", type("Local", (Warning,), {}))
    """
    assert all_passed(project(code, "-n1")[0], 4)


def test_a_thread_that_an_import_started_is_alive(project):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        POOL = ThreadPoolExecutor(1)
        POOL.submit(int).result()

        @testing.machine("t4")
        def test_it():
            assert POOL.submit(mr.device_count).result(5) == 1
    """
    assert all_passed(project(code)[0], 1)


def test_coverage_counts_marked_tests(project, tmp_path):
    if "COVERAGE_PROCESS_START" in os.environ:
        pytest.skip("our own coverage is being measured")
    pytest.importorskip("pytest_cov")
    (tmp_path / "app.py").write_text(
        "def many(n):\n    if n > 1:\n        return 1\n    return 0\n"
    )
    code = """
        import app

        @pytest.mark.machine("h100", "dgx2")
        def test_it():
            app.many(mr.device_count())
    """
    outcomes, printed = project(code, "--cov=app", "--cov-fail-under=100")
    assert all_passed(outcomes, 2)
    assert "Total coverage: 100.00%" in printed


def test_unused_it_imports_nothing_and_starts_nothing(project):
    code = """
        def test_it():
            assert "pytest_mrcudapy" in sys.modules
            assert [name for name in sys.modules if name.startswith("mrcudapy")] == []
    """
    assert all_passed(project(code, prelude="import sys\n")[0], 1)


def test_the_manuals_tests_pass(project):
    blocks = (TESTS.parent / "docs" / "testing.md").read_text().split("```python\n")[1:]
    code = "".join(block.split("```")[0] for block in blocks)
    outcomes, _ = project(code, prelude="")
    assert set(outcomes.values()) == {"passed"}, outcomes
    assert len(outcomes) > len(blocks) > 2


@pytest.mark.parametrize(
    ("ini", "prelude", "arguments"),
    [
        ("", "import pytest\n", '"x86_64", "arm"'),
        ("", "import pytest\n", "cores=4"),
        ("markers = machine: ours", "import pytest\n", '"a100"'),
        ("markers = machine(kind): ours", PRELUDE, '"lathe"'),
    ],
)
def test_another_projects_marker_is_left_alone(project, tmp_path, ini, prelude, arguments):
    (tmp_path / "pytest.ini").write_text(f"[pytest]\n{ini}\n")
    code = f"""
        seen = []
        @pytest.mark.machine({arguments})
        def test_first(): seen.append(1)
        def test_second(): assert seen == [1]
    """
    assert all_passed(project(code, prelude=prelude)[0], 2)


def test_an_old_pytest_does_not_notice_us(project):
    old = TESTS.parent / ".venv" / "old-pytest"
    if not old.exists():
        pytest.skip("needs the pytest 6 that scripts/setup installs")
    code = """
        def test_plain(): assert pytest.__version__.startswith("6.")
        @pytest.mark.machine("x86_64")
        def test_theirs(): pass
        @pytest.mark.machine("h100")
        def test_ours(): pass
    """
    options = ["-p", "pytest_mrcudapy", "--assert=plain"]
    variables = {"PYTHONPATH": f"{old}:{PACKAGE.parent}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    outcomes, _ = project(code, *options, prelude="import pytest\n", **variables)
    assert "needs pytest 8" in outcomes.pop("test_ours")
    assert all_passed(outcomes, 2)
