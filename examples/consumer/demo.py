"""One function, called with three libraries' arrays."""

import cupy
import numpy as np
import torch

import mrcudapy as mr
from smooth import blur

values = np.array([0, 0, 3, 0, 0], np.float32)

ours = mr.DeviceArray.empty(values.shape, np.float32)
blur(mr.upload(values), ours)
print(*ours.download())

tensor = torch.empty(5, device="cuda")
blur(torch.tensor(values, device="cuda") * 2, tensor)
print(*mr.download(tensor))

with cupy.cuda.Stream():
    array = cupy.empty(5, np.float32)
    blur(ours, array, radius=0)
    print(*mr.download(array))
