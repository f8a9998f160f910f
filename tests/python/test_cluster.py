import json
import random

import pytest

import mrcudapy as mr
from mrcudapy import cluster
from support import command_json, read_data, run_command, run_python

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
        gpu["last_status"] = {
            "pcie_width": 8 if gpu["index"] == 7 else 16,
            "pcie_max_width": 16,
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
    assert run_command("fleet", folder, "--baseline", good, status=1).stdout.splitlines() == [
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
