"""What a DeviceSpan parameter costs. Needs a GPU, and examples/consumer installed."""

import cupy
import torch

import mrcudapy as mr
from smooth import blur, length
from timing import interleaved, statement, table, target


def main() -> None:
    tensor = torch.ones(8, device="cuda")
    pairs = {
        "mrcudapy": [mr.DeviceArray.empty(8, "f4") for _ in range(2)],
        "PyTorch": [tensor, tensor.clone()],
        "CuPy": [cupy.ones(8, "f4") for _ in range(2)],
    }
    runs = {
        f"{name}: {what}": statement(code, {"blur": blur, "take": length, "a": a, "b": b}, 10_000)
        for name, (a, b) in pairs.items()
        for what, code in [
            ("a call with one span", "take(a)"),
            ("with two, and a launch", "blur(a, b)"),
        ]
    }
    names = {"tensor": tensor, "side": torch.cuda.Stream(), "current": torch.cuda.current_stream()}
    for code in [
        "tensor.__dlpack__()",
        "tensor.__dlpack__(stream=side.cuda_stream)",  # What gives a consumer any order.
        # What a span asks of PyTorch, so that the memory outlives the work.
        "tensor.is_neg(); tensor.untyped_storage().resizable(); tensor.record_stream(current)",
    ]:
        runs[code] = statement(code, names, 10_000)
    times = interleaved(runs, 5)
    table("The whole call, ordering included", times, "us")
    target("our span, in us,", times["mrcudapy: a call with one span"] * 1e6, at_most=1.5)
    share = times["PyTorch: a call with one span"] / times["tensor.__dlpack__()"]
    target("PyTorch's over its __dlpack__()", share, at_most=1 / 3)


if __name__ == "__main__":
    main()
