"""Dask does the distribution."""

import asyncio
import os
from typing import ClassVar

from distributed import Client, Worker, WorkerPlugin
from distributed.comm.addressing import get_address_host

from mrcudapy import Gpu, Lease, Machine, Requirements, capture, lease, scan
from mrcudapy.cluster.results import NodeError

MASK = "CUDA_VISIBLE_DEVICES"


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

    Args:
        client: A client of the cluster.
        timeout: Seconds for each host. One that fails, or takes longer, gives a `NodeError`.

    Raises:
        ValueError: If `timeout` is not above 0.
    """
    if not timeout > 0:
        raise ValueError(f"timeout must be above 0, not {timeout}")

    async def ask_all() -> list[Machine | NodeError]:
        workers = {get_address_host(worker): worker for worker in sorted(await client.nthreads())}  # type: ignore[no-untyped-call]
        return await asyncio.gather(*(ask_host(client, *each, timeout) for each in workers.items()))

    results: list[Machine | NodeError] = client.sync(ask_all)  # type: ignore[no-untyped-call]
    return results


def visible_uuids() -> list[str]:
    return [gpu.uuid for gpu in scan().visible]


class LeaseGpu(WorkerPlugin):
    """Leases each worker process a GPU of its own: `client.register_plugin(LeaseGpu())`.

    Register it before any task uses CUDA, and that GPU is the worker's device 0. A worker that
    gets none sees none.

    Args:
        need: What each worker's GPU must offer.
        timeout: Seconds for which a worker waits for one.
        share: How many workers may hold the same GPU.

    Raises:
        ValueError: If `need` asks for several GPUs.
    """

    name = "mrcudapy-lease"
    held: ClassVar[Lease | None] = None
    failure: ClassVar[str | None] = None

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
        self.replaced = {name: os.environ.get(name) for name in (MASK, "MRCUDAPY_LEASE")}
        try:
            LeaseGpu.held = await asyncio.to_thread(self.take_gpu)
        except Exception as error:
            LeaseGpu.failure = str(error)
            os.environ[MASK] = ""
            # Nobody hears the error of a worker that is still joining, so it must not go on.
            joining = not worker.periodic_callbacks["heartbeat"].is_running()
            visible = await asyncio.to_thread(visible_uuids) if joining else []
            if visible:
                worker.loop.add_callback(worker.close, reason="mrcudapy-no-gpu-of-its-own")
            raise

    def take_gpu(self) -> Lease:
        held = lease(self.need, self.timeout, self.share, label="Dask worker")
        os.environ.update(held.environ)
        if visible_uuids() != [held.gpus[0].uuid]:
            held.release()
            raise RuntimeError(
                "CUDA has already started in this worker, so it cannot be kept to one GPU. "
                "Register LeaseGpu before any task or preload script uses CUDA"
            )
        return held

    def teardown(self, worker: Worker) -> None:
        if not self.replaced:
            return
        if LeaseGpu.held is not None:
            LeaseGpu.held.release()
        LeaseGpu.held = LeaseGpu.failure = None
        for name, value in self.replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.replaced = {}


def worker_gpu() -> Gpu:
    """In a task, the GPU that `LeaseGpu` gave this worker.

    Raises:
        RuntimeError: If the worker has none.
    """
    if LeaseGpu.held is None:
        why = LeaseGpu.failure or "register the LeaseGpu plugin first"
        raise RuntimeError(f"this process holds no GPU; {why}")
    return scan().find(LeaseGpu.held.gpus[0].uuid)  # With its ordinal under the worker's mask.
