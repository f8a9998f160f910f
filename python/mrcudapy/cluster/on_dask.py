"""Dask does the distribution."""

import asyncio
import os
from typing import ClassVar

from distributed import Client, Worker, WorkerPlugin
from distributed.comm.addressing import get_address_host

from mrcudapy import Gpu, Lease, Machine, Requirements, capture, lease
from mrcudapy.cluster.results import NodeError


async def capture_here(timeout: float) -> str:
    # As text, which another version of mrcudapy can read too.
    return (await asyncio.to_thread(capture, timeout)).to_json()


async def ask_host(client: Client, host: str, worker: str, timeout: float) -> Machine | NodeError:
    try:
        # `run` bypasses the task queue, so a busy worker answers too.
        asked = client.run(capture_here, 0.8 * timeout, workers=[worker])
        return Machine.from_json((await asyncio.wait_for(asked, timeout))[worker])
    except asyncio.TimeoutError:
        return NodeError(host, f"no answer in {timeout:g} s")
    except Exception as error:
        return NodeError(host, f"{type(error).__name__}: {error}")


def gather(client: Client, timeout: float = 60) -> list[Machine | NodeError]:
    """One snapshot for each host that has a worker, ready for `compare`.

    A host that fails, or takes longer than `timeout` seconds, gives a `NodeError`.
    """
    if not timeout > 0:
        raise ValueError(f"timeout must be above 0, not {timeout}")

    async def ask_all() -> list[Machine | NodeError]:
        workers = {get_address_host(worker): worker for worker in sorted(await client.nthreads())}  # type: ignore[no-untyped-call]
        return await asyncio.gather(*(ask_host(client, *each, timeout) for each in workers.items()))

    results: list[Machine | NodeError] = client.sync(ask_all)  # type: ignore[no-untyped-call]
    return results


class LeaseGpu(WorkerPlugin):
    """Leases each worker process a GPU of its own: `client.register_plugin(LeaseGpu())`.

    Register it before any task uses CUDA, and that GPU is the worker's device 0.
    """

    name = "mrcudapy-lease"
    held: ClassVar[Lease | None] = None

    def __init__(
        self, need: Requirements | None = None, timeout: float = 0, share: int = 1
    ) -> None:
        if need is not None and need.count != 1:
            raise ValueError(f"a worker leases one GPU, not {need.count}")
        self.need, self.timeout, self.share = need, timeout, share
        self.replaced: dict[str, str | None] = {}

    async def setup(self, worker: Worker) -> None:
        if LeaseGpu.held is not None:
            raise RuntimeError("LeaseGpu needs one worker in each process: use processes=True")
        LeaseGpu.held = held = await asyncio.to_thread(lease, self.need, self.timeout, self.share)
        self.replaced = {name: os.environ.get(name) for name in held.environ}
        os.environ.update(held.environ)

    def teardown(self, worker: Worker) -> None:
        if not self.replaced or LeaseGpu.held is None:
            return
        LeaseGpu.held.release()
        LeaseGpu.held = None
        for name, value in self.replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def worker_gpu() -> Gpu:
    """In a task: the GPU that `LeaseGpu` gave this worker."""
    if LeaseGpu.held is None:
        raise RuntimeError("this process holds no GPU; register the LeaseGpu plugin first")
    return LeaseGpu.held.gpus[0]
