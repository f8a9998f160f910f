"""A moving average on the GPU."""

import mrcudapy as mrcudapy  # First, so that its library is loaded when ours asks for it.

# isort: split
from smooth._native import blur as blur
from smooth._native import length as length
