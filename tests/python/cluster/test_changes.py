"""`fleet --since`, its totals, and its inventory."""

import csv
import io
import json

import pytest

import mrcudapy as mr
from mrcudapy import cluster
from support import command_json, run_command


def node(name, change=lambda document: None):
    """Two cards, whose UUIDs and serial numbers hold the node's name."""
    document = json.loads(mr.Machine.example("hgx_h100").to_json())
    del document["gpus"][2:]
    document.update(name=name, peers={"ordinals": [0, 1], "access": [[1, 1], [1, 1]]})
    health = {
        "lost": False,
        "unread": [],
        "ecc_uncorrected": 0,
        "pcie_replays": 5,
        "vbios_version": "1",
    }
    for gpu in document["gpus"]:
        gpu.update(
            uuid=f"GPU-{name}{gpu['index']}", health=health | {"serial": f"0{name}{gpu['index']}"}
        )
    change(document)
    return mr.Machine.from_json(json.dumps(document))


def second(**changes):
    return lambda document: document["gpus"][1].update(changes)


def its_health(**changes):
    return lambda document: document["gpus"][1]["health"].update(changes)


def lose_second(document):
    document["gpus"].pop()
    document["peers"] = {"ordinals": [0], "access": [[1]]}
    document["failed"] = [{"position": 1, "error": "it has fallen off the bus"}]


def saved(folder, *machines):
    folder.mkdir()
    for position, machine in enumerate(machines):
        machine.save(folder / f"{position}.json")
    return folder


@pytest.mark.parametrize(
    ("change", "ids", "words"),
    [
        (lambda document: None, [], ""),
        (lambda document: document.update(driver_version="999"), ["driver_changed"], "to 999"),
        (second(uuid="GPU-b0"), ["card_swapped"], "was GPU-a1 (serial 0a1), and is GPU-b0"),
        (second(uuid="GPU-b0", pci_bus_id="0000:ff:00.0"), ["card_added", "card_gone"], "was in b"),
        (second(pci_bus_id="0000:ff:00.0", index=5), [], ""),
        (its_health(vbios_version="2"), ["firmware_changed"], "from 1 to 2"),
        (its_health(pcie_replays=9), ["counter_grew"], "PCIe replays grew from 5 to 9"),
        (its_health(pcie_replays=2), ["counter_grew"], "were reset"),
        (its_health(pcie_replays=0), [], ""),
        (its_health(pcie_replays=None, vbios_version=None), [], ""),
        (its_health(ecc_uncorrected=1), ["counter_grew", "new_fault"], "faulty memory"),
        (lose_second, ["card_gone", "new_fault"], "serial 0a1"),
    ],
)
def test_what_changed(change, ids, words):
    changes = cluster.compare([node("a", change), node("b")], since=[node("b"), node("a")]).changes
    assert [(each.node, each.id) for each in changes] == [("a", each) for each in ids]
    assert words in " ".join(each.detail for each in changes)


def test_nodes_and_faults_come_and_go():
    sick = node("a", its_health(remap_failed=True))
    changes = cluster.compare([node("a"), node("c")], since=[sick, node("b")]).changes
    assert [each.id for each in changes] == ["fault_gone", "node_gone", "node_added"]
    assert cluster.compare([sick], since=[sick]).changes == []
    assert cluster.compare([sick]).changes is None


def test_a_fault_that_was_not_looked_for_is_not_gone():
    sick = node("a", its_health(ecc_uncorrected=1))
    for change in its_health(ecc_uncorrected=None), lose_second:
        ids = [each.id for each in cluster.compare([node("a", change)], since=[sick]).changes]
        assert ("fault_unchecked" in ids, "fault_gone" in ids) == (True, False)


def test_old_snapshots_are_not_ok_and_their_order_is_checked():
    early, late = (
        node("a", lambda d, y=year: d.update(taken_at=f"{y}-01-01T00:00:00Z"))
        for year in (2020, 2021)
    )
    comparison = cluster.compare([early], since=[late])
    assert [each.id for each in (*comparison.odd["a"], *comparison.changes)] == [
        "stale",
        "out_of_order",
    ]


def test_the_command(tmp_path):
    def upgraded(document):
        document["driver_version"] = "999"

    old = saved(tmp_path / "old", node("a"), node("b"), node("c"))
    new = saved(tmp_path / "new", node("a", upgraded), node("b", upgraded), node("c", lose_second))
    said = run_command("fleet", new, "--since", old, status=1, COLUMNS="200").stdout
    assert "changed  a, b: its driver went from " in said
    assert said.endswith("total  3 nodes with 6 GPUs: 1 odd node, 1 faulty GPU\n")
    assert command_json("fleet", old, old / "0.json", "--since", old)["changes"] == []
    assert "no data" in run_command("fleet", old, "--since", tmp_path / "none", status=1).stdout


def test_the_inventory(tmp_path):
    folder = saved(
        tmp_path / "all", node("a", its_health(ecc_uncorrected=3)), node("b", lose_second)
    )
    rows = list(csv.DictReader(io.StringIO(run_command("fleet", folder, "--csv").stdout)))
    assert [(r["node"], r["serial"], r["healthy"], r["faults"]) for r in rows] == [
        ("a", "0a0", "true", ""),
        ("a", "0a1", "false", "ecc_errors"),
        ("b", "0b0", "true", ""),
        ("b", "", "false", "gpu_failed"),
    ]
    done = run_command("fleet", folder, "--csv", "--expect", "a,z", status=1)
    assert (done.stdout.count("\n"), "left out z" in done.stderr) == (5, True)
    node("dead", lambda d: d.update(gpus=[], peers={"ordinals": [], "access": []})).save(
        folder / "dead.json"
    )
    assert "left out dead" in run_command("fleet", folder, "--csv", status=1).stderr
    run_command("fleet", folder, "--csv", "--json", status=2)


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\r=1", "a;=1", '"=1', "a\n=1"]
)
def test_no_cell_becomes_a_formula(tmp_path, text):
    def change(document):
        document.update(name=text, driver_version=text)
        document["gpus"][1].update(name=text, health={"lost": False, "unread": [], "serial": text})

    said = run_command("fleet", saved(tmp_path / "all", node("a", change)), "--csv").stdout
    for separator in ",;\t":
        rows = list(csv.reader(io.StringIO(said), delimiter=separator))
        assert len(rows) == 3
        assert [cell for row in rows for cell in row if cell.strip()[:1] in tuple("=+-@")] == []
