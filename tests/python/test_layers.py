"""The rules on who may include what."""

import re

import pytest

from support import TESTS

CPP = TESTS.parent / "cpp"
LAYERS = ["system", "device", "machine", "placement", "compute", "probe"]


def includes(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


def layer_of(header):
    """A public header belongs to the lowest folder with a source file of its name."""
    folder, name = header.split("/", 1)
    if folder != "mrcudapy":
        return LAYERS.index(folder)
    stem = name.split(".")[0]
    owners = [i for i, layer in enumerate(LAYERS) if (CPP / "src" / layer / f"{stem}.cpp").exists()]
    used = [layer_of(other) for other in includes(CPP / "include" / header) if "/" in other]
    return max([*owners[:1], *used], default=0)


@pytest.mark.parametrize("folder", sorted(path.name for path in (CPP / "src").iterdir()))
def test_a_folder_uses_only_those_above_it(folder):
    upward = [
        (path.name, header)
        for path in (CPP / "src" / folder).rglob("*.[ch]pp")
        for header in includes(path)
        if header.split("/")[0] in [*LAYERS, "mrcudapy"] and layer_of(header) > LAYERS.index(folder)
    ]
    assert upward == []


def test_public_headers_need_only_the_standard_library():
    headers = list((CPP / "include" / "mrcudapy").glob("*.hpp"))
    used = {name for header in headers for name in includes(header)}
    assert [name for name in used if "." in name and not name.startswith("mrcudapy/")] == []
    assert {f"mrcudapy/{header.name}" for header in headers} - used == {"mrcudapy/mrcudapy.hpp"}
