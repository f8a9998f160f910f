from __future__ import annotations
import mrcudapy
import numpy
import typing
__all__: list[str] = ['blur', 'length']
def blur(values: mrcudapy.CudaArray[numpy.float32], out: mrcudapy.CudaArray[numpy.float32], radius: typing.SupportsInt | typing.SupportsIndex = 1, *, stream: mrcudapy.StreamLike | None = None) -> None:
    """
    Fill `out` with the mean of each value and `radius` neighbours on either side.
    """
def length(values: mrcudapy.CudaArray[numpy.float32]) -> int:
    """
    The number of elements.
    """
