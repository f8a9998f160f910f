"""`mrcudapy metrics`, and the alerts that ship."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

import mrcudapy as mr
from mrcudapy.testing import inject
from support import TESTS, changed_gpus, run_command, wait_until

ALERTS = TESTS.parent / "examples" / "prometheus" / "alerts.yml"
AWKWARD = 'a "name"\\ with\na newline'


def samples(text=None):
    found = {}
    for family in text_string_to_metric_families(text or run_command("metrics").stdout):
        for each in family.samples:
            found.setdefault(each.name.removeprefix("mrcudapy_"), []).append(each)
    return found


def by_index(series):
    return {int(each.labels["index"]): each.value for each in series}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture
def sick(simulate):
    changes = {
        1: {"status": {"ecc_uncorrected": 2, "ecc_corrected": 7, "serial": AWKWARD}},
        2: {"status": {"throttling": 0x40}},
        7: {"lost": True},
    }
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", changes))
    mr.quarantine(mr.scan().gpus[3], "it rattles")


def test_health_findings_quarantines_leases_and_counters(sick):
    with mr.lease() as held:
        found = samples(run_command("metrics", CUDA_VISIBLE_DEVICES="").stdout)
    assert [i for i, healthy in by_index(found["gpu_healthy"]).items() if not healthy] == [1, 3, 7]
    assert {(each.labels["id"], each.labels["severity"]) for each in found["finding"]} >= {
        ("ecc_errors", "error"),
        ("thermal_throttling", "warning"),
    }
    assert by_index(found["gpu_quarantined"]) == {i: i == 3 for i in range(7)}
    assert by_index(found["gpu_leases"]) == {i: i == held.gpus[0].index for i in range(7)}
    assert by_index(found["gpu_ecc_corrected_errors_total"])[1] == 7
    assert found["gpu_info"][1].labels["serial"] == AWKWARD
    assert found["last_run_timestamp_seconds"][0].value == pytest.approx(time.time(), abs=300)


def test_the_manual_and_the_alerts_name_what_is_written(sick, simulate):
    written = set(samples())
    simulate("v100_cube_mesh")
    written |= set(samples())
    table = re.findall(r"^\| (`.*?) \|", (TESTS.parent / "docs/monitoring.md").read_text(), re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(table))) == written
    assert set(re.findall(r"mrcudapy_(\w+)", ALERTS.read_text())) <= written


@pytest.mark.parametrize(
    ("name", "healthy"),
    [
        ("mig", {1}),
        ("fabric_in_progress", {0}),
        ("sxid_fatal_nvswitch_a100", {0}),
        ("jetson_thor", set()),
        ("no_driver", set()),
    ],
)
def test_other_machines(simulate, name, healthy):
    simulate(name)
    assert {each.value for each in samples().get("gpu_healthy", [])} == healthy


def test_a_gpu_that_may_not_be_opened_is_not_sick(simulate):
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", {1: {"closed": 4}}))
    assert [each.value for each in samples()["gpu_healthy"]] == [1] * 7


def test_a_slice_is_as_sick_as_its_card(simulate):
    simulate("mig")
    inject(ecc_errors=[0])
    found = samples()
    assert {e.value for e in found["gpu_healthy"] if e.labels["index"] == "0"} == {0}
    assert sum(each.value for each in found["gpu_ecc_uncorrected_errors_total"]) == 2


def test_a_driver_that_hangs_replaces_the_old_file(simulate, tmp_path):
    simulate("h100")
    run_command("metrics", path := tmp_path / "gpus.prom")
    assert samples(path.read_text())["driver_answered"][0].value == 1
    inject(hung=True)
    run_command("metrics", path, "--timeout", "1s", MRCUDAPY_LOCK_DIR="/no/such/folder")
    found = samples(path.read_text())
    assert (found["driver_answered"][0].value, "gpu_healthy" in found) == (0, False)
    assert list(tmp_path.iterdir()) == [path]


def test_it_replaces_nothing_else(simulate, tmp_path):
    simulate("h100")
    (notes := tmp_path / "notes").write_text("mine")
    os.mkfifo(tmp_path / "pipe")
    for path in notes, tmp_path, tmp_path / "pipe", tmp_path / "no" / "gpus.prom":
        assert str(path) in run_command("metrics", path, status=2).stderr
    assert notes.read_text() == "mine"


@needs("promtool")
def test_promtool_accepts_it_and_the_alerts_fire(sick, tmp_path):
    text = run_command("metrics").stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    series = [{"series": name, "values": f"{float(value):.0f}+0x40"} for name, value in lines]
    firing = {"GpuUnhealthy": 3, "GpuNodeUnhealthy": 1, "GpuWarning": 1}
    expected = [{"labels": f'{{alertname="{name}"}}', "value": n} for name, n in firing.items()]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    check = {"expr": query, "eval_time": "35m", "exp_samples": expected}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "t.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "t.yml"], check=True)


@needs("prometheus-node-exporter")
def test_the_node_exporter_serves_it(sick, tmp_path):
    run_command("metrics", tmp_path / "gpus.prom")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["disable-defaults", "textfile", f"textfile.directory={tmp_path}"]
    command = ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}"]

    def served():
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://127.0.0.1:{port}/metrics") as reply:
                return reply.read().decode()
        except OSError:
            return None

    with subprocess.Popen([*command, *(f"--collector.{each}" for each in flags)]) as exporter:
        try:
            found = samples(wait_until(served))
        finally:
            exporter.kill()
    assert (found["node_textfile_scrape_error"][0].value, len(found["gpu_healthy"])) == (0, 8)
