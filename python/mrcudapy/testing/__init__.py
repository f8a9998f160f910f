"""Any machine on a laptop. docs/testing.md is the guide. Importing this loads no simulator."""

from mrcudapy.testing.kernels import stand_in
from mrcudapy.testing.machines import Faults, MachineLike, Options, inject, machine

__all__ = ["Faults", "MachineLike", "Options", "inject", "machine", "stand_in"]
