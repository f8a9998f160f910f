"""Many machines at once: gather their snapshots, and find the odd ones.

`gather`, `LeaseGpu` and `worker_gpu` need the `[dask]` extra.
"""

from typing import TYPE_CHECKING

from mrcudapy.cluster.comparison import compare
from mrcudapy.cluster.results import Change, Comparison, Difference, Group, NodeError, Totals
from mrcudapy.cluster.sources import expand_hosts, load_all

if TYPE_CHECKING:
    from mrcudapy.cluster.on_dask import LeaseGpu as LeaseGpu
    from mrcudapy.cluster.on_dask import gather as gather
    from mrcudapy.cluster.on_dask import worker_gpu as worker_gpu
else:

    def __getattr__(name: str) -> object:
        if name not in ("LeaseGpu", "gather", "worker_gpu"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            from mrcudapy.cluster import on_dask
        except ModuleNotFoundError as error:
            raise ImportError(f'{name} needs Dask: pip install "mrcudapy[dask]"') from error
        return getattr(on_dask, name)


__all__ = [
    "Change",
    "Comparison",
    "Difference",
    "Group",
    "NodeError",
    "Totals",
    "compare",
    "expand_hosts",
    "load_all",
]
