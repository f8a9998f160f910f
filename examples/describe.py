"""Look at the machine without starting CUDA, then open its roomiest GPU."""

import mrcudapy as mr

machine = mr.scan()
for gpu in machine.visible:
    print(gpu.ordinal, gpu.name, gpu.compute_capability, gpu.free_memory)
print("groups with peer access:", machine.peers.cliques())

if machine.visible:
    device = max(machine.visible, key=lambda gpu: gpu.free_memory or 0).device()
    with device:
        print(device.name, "has", device.cuda_cores, "cores and", device.memory_info())
else:
    for finding in mr.diagnose().findings:
        print(finding.cause, "-", finding.remedy)
