"""Sphinx's settings. scripts/manual runs it."""

from typing import Protocol

from jinja2 import Environment
from sphinx.application import Sphinx

project = "mrcudapy"
extensions = ["myst_parser", "sphinx.ext.napoleon", "autoapi.extension"]
root_doc = "contents"
default_role = "literal"
myst_heading_anchors = 3
exclude_patterns = ["templates"]
html_show_copyright = False

autoapi_dirs = ["../build/manual/package/mrcudapy"]
# The copied modules import private ones, which are not documented.
suppress_warnings = ["autoapi.python_import_resolution"]
autoapi_root = "api"
autoapi_add_toctree_entry = False
autoapi_template_dir = "templates"
autoapi_member_order = "groupwise"
autoapi_options = [
    "members",
    "undoc-members",
    "imported-members",
    "special-members",
    "show-inheritance",
]
autoapi_python_class_content = "both"

SPECIAL = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__")
# The reference's sections, which follow the manual's pages.
TASKS = {
    "List the GPUs": """scan capture default_timeout
        Machine Gpu GpuStatus GpuProcess FailedGpu Nic PeerMatrix
        PeerLink LinkPath parse_visible_devices Visibility""",
    "Describe a device": """Device DeviceLike devices device_count current_device MemoryInfo
        Attribute ComputeMode CacheConfig fp32_lanes_per_sm fp64_lanes_per_sm""",
    "Find what is wrong": """diagnose Diagnosis Finding FindingId Severity Unchecked CheckId
        Evidence GpuHealth Xid quarantine clear_quarantine Quarantine""",
    "Ask whether code will run": """GpuCode CodeFit Coverage GenerationFit CodeFile CodeUnits
        CodeImage Linkage""",
    "Choose and share GPUs": """Requirements check Verdict select lease Lease lease_holders
        LeaseHolder lease_waiters LeaseWaiter bind_rank visible_devices_value
        visible_devices_indices drawbacks unleased_processes unleased_memory""",
    "Move data": """upload download DeviceArray CudaArray pinned_empty CudaStream StreamLike
        memory_cache_info MemoryCacheInfo release_cached_memory set_memory_cache_limit
        set_pinned_memory_limit""",
    "Run work": "Module Kernel Options get_options set_options DevicePool Worker",
    "Watch a job": "watch Watch WatchReport Blame WatchedGpu GpuEvent",
    "Measure and test GPUs": """measure Measurement Figure self_test self_test_all SelfTest
        UnitResult Mismatch HeldBack verify_peers
        PeerReport PeerCheck PeerVerdict""",
    "Errors": """CudaError DeviceNotFoundError OutOfMemoryError SnapshotError CompileError
        SelectionError RetryTile""",
    "Names from other libraries": """DeviceInfo getDeviceInfo isCudaAvailable getCudaAvailableMemory
        getCudaSafeMemoryLimit maxBufferSize maxBufferSizeAlignedByBlock cudaDeviceCanAccessPeer
        cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess ECudaDeviceParam CUDAAccel
        AccelWorker SkippedDevice""",
}


class Member(Protocol):
    """What we use of AutoAPI's objects."""

    name: str
    short_name: str
    type: str
    display: bool
    children: list["Member"]
    overloads: list[tuple[str, str]]


def by_task(module: Member) -> dict[str, list[Member]]:
    shown = {each.short_name: each for each in module.children if each.display}
    shown = {name: each for name, each in shown.items() if each.type != "package"}
    if module.name != project:
        return {"Contents": list(shown.values())}
    tasks = {task: [shown.pop(name) for name in names.split()] for task, names in TASKS.items()}
    if shown:
        raise ValueError(f"give these a place in TASKS: {', '.join(shown)}")
    return tasks


def autoapi_prepare_jinja_env(environment: Environment) -> None:
    environment.globals["by_task"] = by_task


def skip(app: Sphinx, kind: str, name: str, member: Member, *_: object) -> bool | None:
    """Only the packages are public, because their modules' names may change."""
    if kind in ("function", "method"):
        # The overloads for each dtype's name tell a reader nothing that typing.md does not.
        member.overloads = [each for each in member.overloads if "dtype: Literal" not in each[0]]
    last = name.rpartition(".")[2]
    if kind == "module":
        return True
    return True if last.startswith("__") and last not in SPECIAL else None


def setup(app: Sphinx) -> None:
    app.connect("autoapi-skip-member", skip)
