import gzip
import json
import random
import subprocess
import sys
import time

import pytest

import mrcudapy as mr
from mrcudapy import cluster
from support import SANITIZED, command_json, read_data, run_command, run_python

HEALTHY = mr.Machine.example("hgx_h100").to_json()
RATES = {
    "upload_gb_s": 52,
    "download_gb_s": 53,
    "memory_gb_s": 2980,
    "fp32_tflops": 66,
    "fp64_tflops": 33,
    "launch_latency_us": 6,
}


def node(name, plant=None, text=HEALTHY):
    """A healthy node has noisy figures, a PCIe generation that idles, and one x8 slot."""
    rng, document = random.Random(name), json.loads(text)
    document["name"] = name
    for gpu in document["gpus"]:
        gpu.update(
            compute_mode="default", total_memory=(80 << 30) - rng.randrange(1 << 29), free_memory=0
        )
        gpu["last_status"] = {
            "pcie_width": 8 if gpu["index"] == 7 else 16,
            "pcie_max_width": 16,
            "power_limit_w": 700,
            "pcie_max_generation": 5,
            "pcie_generation": rng.choice([1, 5]),
            "ecc_corrected": rng.randrange(3),
        }
        figures = {
            key: dict.fromkeys(["median", "low", "high"], rate * rng.uniform(0.95, 1.03))
            for key, rate in RATES.items()
        }
        gpu["measurement"] = {"uuid": gpu["uuid"], "notes": [], **figures}
    if plant:
        plant(document, document["gpus"][3])
    return mr.Machine.from_json(json.dumps(document))


def lose_a_gpu(document, _):
    document["gpus"].pop()
    document["peers"] = {"ordinals": list(range(7)), "access": [[1] * 7] * 7}


def add_a_gpu(document, gpu):
    uuid = "GPU-00000000-0000-0000-0000-000000000008"
    measurement = gpu["measurement"] | {"uuid": uuid}
    document["gpus"].append(
        gpu | {"uuid": uuid, "index": 8, "ordinal": 8, "measurement": measurement}
    )
    document["peers"] = {"ordinals": list(range(9)), "access": [[1] * 9] * 9}


def corrupt_a_link(document, _):
    report = read_data("snapshot_1.0.json")["peer_report"]
    report["checks"][2]["kernel_write"] = "corrupt"
    document["peer_report"] = report | {"uuids": [gpu["uuid"] for gpu in document["gpus"][:2]]}


PLANTS = {
    "missing_gpu": lose_a_gpu,
    "extra_gpu": add_a_gpu,
    "peer_fault": corrupt_a_link,
    "old_pcie": lambda _, gpu: gpu["last_status"].update(pcie_max_generation=3),
    "thermal_throttling": lambda _, gpu: gpu["last_status"].update(throttling=["hardware_thermal"]),
    "power_brake": lambda _, gpu: gpu["last_status"].update(throttling=["power_brake"]),
    "other_driver": lambda document, _: document.update(driver_version="570.86.10"),
    "narrow_pcie": lambda _, gpu: gpu["last_status"].update(pcie_width=8),
    "nvlink_down": lambda _, gpu: gpu.update(nvlink_count=17),
    "ecc_errors": lambda _, gpu: gpu["last_status"].update(ecc_uncorrected=2),
    "slow": lambda _, gpu: gpu["measurement"]["memory_gb_s"].update(median=2200),
    "less_memory": lambda _, gpu: gpu.update(total_memory=40 << 30, free_memory=0),
    "low_power_limit": lambda _, gpu: gpu["last_status"].update(power_limit_w=350),
    "prohibited": lambda _, gpu: gpu.update(compute_mode="prohibited"),
    "unmeasured": lambda _, gpu: gpu.update(measurement=None),
    "other_model": lambda _, gpu: gpu.update(name="NVIDIA H800"),
}


def ids(comparison):
    return {name: [each.id for each in found] for name, found in comparison.odd.items()}


def test_each_planted_fault_is_found_with_no_false_alarm():
    nodes = [node(f"good{i}") for i in range(60)] + [
        node(kind, plant) for kind, plant in PLANTS.items()
    ]
    comparison = cluster.compare(nodes)
    assert ids(comparison) == {kind: [kind] for kind in PLANTS}
    assert comparison.odd["nvlink_down"][0].detail == "GPU 3 has 17 active NVLinks, not 18"
    assert (len(comparison.groups[0].nodes), comparison.ok) == (60, False)


@pytest.mark.parametrize(
    ("kind", "detail"),
    [
        ("missing_gpu", "it has 7 working GPUs, not 8"),
        ("extra_gpu", "it has 9 working GPUs, not 8"),
        ("old_pcie", "GPU 3 is limited to PCIe gen 3, not 5"),
        ("narrow_pcie", "GPU 3 has a PCIe link of x8, not x16"),
        ("peer_fault", "peer verification failed: 1 to 0"),
    ],
)
def test_a_difference_names_what_is_at_fault(kind, detail):
    comparison = cluster.compare([node("odd", PLANTS[kind]), node("a"), node("b")])
    assert comparison.odd == {"odd": [cluster.Difference(kind, detail)]}


@pytest.mark.parametrize("position", [0, 6])
def test_a_slot_that_is_always_narrow_hides_no_other(position):
    def widths(changes):
        def plant(document, _):
            for index, width in changes.items():
                document["gpus"][index]["last_status"]["pcie_width"] = width

        return plant

    usual = {3: 4, 7: 16}
    odd = node("odd", widths(usual | {position: 8}))
    (difference,) = cluster.compare([odd], baseline=node("good", widths(usual))).odd["odd"]
    assert difference.detail == f"GPU {position} has a PCIe link of x8, not x16"


def test_a_passed_verification_and_a_moved_narrow_slot_are_no_faults():
    def verify(document, gpu):
        corrupt_a_link(document, gpu)
        document["peer_report"]["checks"][2]["kernel_write"] = "ok"

    def move(document, gpu):
        gpu["last_status"]["pcie_width"] = 8
        document["gpus"][7]["last_status"]["pcie_width"] = 16

    assert cluster.compare([node("a"), node("b", verify), node("c", move)]).odd == {}
    assert ids(cluster.compare([node("a")], baseline=node("b", verify))) == {"a": ["unmeasured"]}


def test_mixed_models_are_not_slow_beside_each_other():
    def mix(document, gpu):
        PLANTS["other_model"](document, gpu)
        PLANTS["slow"](document, gpu)

    assert cluster.compare([node("a", mix), node("b", mix)]).odd == {}


def test_a_second_kind_of_node_has_its_own_norm():
    other = mr.Machine.example("v100_cube_mesh")
    comparison = cluster.compare(
        [node("a"), node("b"), node("c"), other.renamed("x"), other.renamed("y")]
    )
    assert (comparison.ok, [group.nodes for group in comparison.groups]) == (
        True,
        [["a", "b", "c"], ["x", "y"]],
    )
    assert cluster.compare([]).groups == []


def test_a_baseline_catches_what_all_nodes_share():
    nodes = [node(name, PLANTS["nvlink_down"]) for name in "ab"]
    assert cluster.compare(nodes).ok
    assert ids(cluster.compare(nodes, baseline=node("good"))) == {
        "a": ["nvlink_down"],
        "b": ["nvlink_down"],
    }


def test_the_command_takes_a_baseline(tmp_path):
    good, folder = tmp_path / "good.json", tmp_path / "nodes"
    node("good").save(good)
    folder.mkdir()
    for name in "abcdefgh":
        node(name, PLANTS["old_pcie"]).save(folder / f"{name}.json")
    assert command_json("fleet", folder)["ok"] is True
    assert run_command("fleet", folder, "--baseline", good, status=1).stdout.splitlines()[:4] == [
        f"8 nodes  8 x NVIDIA H100 80GB HBM3, driver {json.loads(HEALTHY)['driver_version']}",
        "  a, b, c, d, e, f and 2 more",
        "  GPU 3 is limited to PCIe gen 3, not 5",
        "",
    ]
    refused = run_command("fleet", folder, "--baseline", tmp_path / "absent", status=2)
    assert refused.stderr == f"mrcudapy: {tmp_path}/absent: No such file or directory\n"


def test_expected_hosts_come_from_a_file(tmp_path):
    node("n1").save(tmp_path / "n1.json")
    (tmp_path / "hosts").write_text("N1.example\r\nn[2-3]\r\n", "utf-8-sig")
    result = command_json(
        "fleet", tmp_path, "--expect", f"@{tmp_path}/hosts", "--expect", "n3", status=1
    )
    assert result["errors"] == [{"name": n, "error": "it gave no snapshot"} for n in ("n2", "n3")]


def test_an_empty_folder_is_not_a_healthy_fleet(tmp_path):
    comparison = cluster.compare(cluster.load_all([tmp_path]))
    assert comparison.errors == [cluster.NodeError(str(tmp_path), "holds no .json file")]
    assert not comparison.ok


def test_one_string_is_not_a_list_of_hosts():
    with pytest.raises(TypeError, match="expand_hosts"):
        cluster.compare([], expect="node[1-2]")


def test_host_lists():
    assert cluster.expand_hosts("a, r[1-2]n[09-10,7]\r\nb") == [
        "a",
        "r1n09",
        "r1n10",
        "r1n7",
        "r2n09",
        "r2n10",
        "r2n7",
        "b",
    ]
    for bad in ("n[1-", "n[3-1]", "n[a]", "n[0-99999999999999999999]"):
        with pytest.raises(ValueError, match=r"hosts|range"):
            cluster.expand_hosts(bad)
    with pytest.raises(ValueError, match="names more than 1,000,000 hosts"):
        cluster.expand_hosts("r[1-1001]n[1-1000]")


def test_the_command_reports_bad_and_absent_files_and_goes_on(tmp_path):
    for name in ("n1.example", "n2", "n3"):
        node(name, PLANTS["slow"] if name == "n3" else None).save(tmp_path / f"{name}.json")
    assert (
        "No node is odd"
        in run_command("fleet", tmp_path / "n2.json", "--expect", "n2.example").stdout
    )
    (tmp_path / "n4.json").write_text(HEALTHY[:900])
    result = command_json(
        "fleet", tmp_path, tmp_path / "absent.json", "--expect", "n[1-3],n9", status=1
    )
    assert [(group["nodes"], len(group["differences"])) for group in result["groups"]] == [
        (["n1.example", "n2"], 0),
        (["n3"], 1),
    ]
    assert [error["name"].split("/")[-1] for error in result["errors"]] == [
        "n4.json",
        "absent.json",
        "n9",
    ]
    output = run_command("fleet", tmp_path, status=1).stdout
    assert "GPU 3 has memory_gb_s 2200" in output
    assert "no data" in output


def test_without_dask_the_error_gives_the_command():
    code = """
        import sys
        sys.modules["distributed"] = None
        try:
            from mrcudapy.cluster import compare, gather
        except ImportError as error:
            print(error)
    """
    assert run_python(code) == 'gather needs Dask: pip install "mrcudapy[dask]"'


def test_a_narrow_slot_that_narrows_is_compared_with_itself():
    def plant(document, gpu):
        gpu["last_status"]["pcie_width"] = 8
        document["gpus"][7]["last_status"]["pcie_width"] = 4

    assert [
        each.detail
        for each in cluster.compare([node("odd", plant)], baseline=node("good")).odd["odd"]
    ] == [
        "GPU 3 has a PCIe link of x8, not x16",
        "GPU 7 has a PCIe link of x4, not x8",
    ]


def test_links_that_are_gone_altogether():
    def no_access(document, _):
        document["peers"] = {"ordinals": list(range(8)), "access": [[0] * 8] * 8}

    def no_nvlinks(document, _):
        for gpu in document["gpus"]:
            gpu["nvlink_count"] = None

    comparison = cluster.compare(
        [node("a", no_access), node("b", no_nvlinks)], baseline=node("good")
    )
    assert ids(comparison) == {"a": ["no_peer_access"] * 8, "b": ["nvlink_down"] * 8}
    assert comparison.odd["a"][0].detail == "GPU 0 lacks peer access to 7 of the others, not 0"


def dated(name, hours_ago):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3600 * hours_ago))
    return node(name, lambda document, _: document.update(taken_at=stamp))


def test_a_dead_nodes_old_file_is_stale(tmp_path):
    nodes = [dated("new", 20), dated("dead", 55), dated("ahead", -999), node("undated")]
    assert ids(cluster.compare(nodes, expect=["dead"])) == {"dead": ["stale"]}
    assert set(cluster.compare(nodes, max_age=3600).odd) == {"new", "dead", "undated"}
    assert cluster.compare(nodes, max_age=float("inf")).ok
    with pytest.raises(ValueError, match="max_age"):
        cluster.compare(nodes, max_age=-1)
    nodes[0].save(tmp_path / "new.json")
    run_command("fleet", tmp_path, "--max-age", "2d")
    assert "older than" in run_command("fleet", tmp_path, "--max-age", "10h", status=1).stdout


def test_nodes_with_one_name_are_told_apart_by_file(tmp_path):
    for file in "abc":
        node("vm", PLANTS["slow"] if file == "b" else None).save(tmp_path / f"{file}.json")
    comparison = cluster.compare(cluster.load_all(str(tmp_path)), expect=["vm"])
    assert (list(comparison.odd), comparison.errors) == ([f"vm ({tmp_path}/b.json)"], [])


def test_no_file_in_the_folder_is_passed_over_in_silence(tmp_path):
    node("n1").save(tmp_path / "N1.JSON")
    (tmp_path / "n2.json").write_text("Loading module cuda/12\n" + HEALTHY)
    (tmp_path / "n3.json.gz").write_bytes(gzip.compress(HEALTHY.encode()))
    (tmp_path / "n4.json").write_text(HEALTHY + HEALTHY)
    result = command_json("fleet", tmp_path, "-", stdin=node("piped").to_json(), status=1)
    assert result["groups"][0]["nodes"] == ["n1", "piped"]
    causes = ["no other text before", "uncompressed", "one whole document"]
    assert [
        cause in error["error"] for cause, error in zip(causes, result["errors"], strict=True)
    ] == [True] * 3


def test_the_fleet_says_what_was_not_checked():
    plain = mr.Machine.example("hgx_h100")
    unchecked = cluster.compare([plain, plain, node("measured")]).unchecked
    assert (unchecked["measurement"], unchecked["self_test"]) == (2, 3)
    assert "measurement" in run_command("fleet", "-", stdin=HEALTHY).stdout.split("unchecked")[1]


def test_large_junk_gives_rows_within_2_gb(tmp_path):
    if SANITIZED:
        pytest.skip("ASan needs more address space")
    for number, item in enumerate(["{}", "[]", "0", '""']):
        (tmp_path / f"{number}.json").write_text(
            f"[{','.join([item] * (16_000_000 // (len(item) + 1)))}]"
        )
    command = [
        "prlimit",
        f"--as={2 << 30}",
        sys.executable,
        "-m",
        "mrcudapy",
        "fleet",
        "--json",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["errors"])) == (1, "", 4)


def test_a_huge_machine_is_summarised():
    document, count = json.loads(HEALTHY), 576
    document["gpus"] = [
        document["gpus"][0] | {"uuid": f"GPU-{n:032x}", "index": n, "ordinal": n}
        for n in range(count)
    ]
    document["peers"] = {"ordinals": list(range(count)), "access": [[1] * count] * count}
    shown = run_command("topo", "--from", "-", stdin=json.dumps(document)).stdout
    assert ("165600 of 165600 pairs" in shown, len(shown.splitlines()) < 9) == (True, True)


def test_saving_every_node_to_one_file_gives_a_hint(tmp_path):
    def save(example, target, name):
        return run_command(
            "snapshot", "--example", example, "--name", name, target
        ).stderr.splitlines()[1:]

    assert save("h100", tmp_path / "nodes", "a") == [
        "For one file from each node, name a folder, with a / at its end."
    ]
    assert save("h100", tmp_path, "vm") == save("h100", tmp_path, "vm") == []
    assert (
        "replaced another machine's snapshot. If nodes share" in save("hgx_h100", tmp_path, "vm")[0]
    )
