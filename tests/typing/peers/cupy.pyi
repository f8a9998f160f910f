from typing import Generic, TypeVar

import numpy as np

_S = TypeVar("_S", bound=np.generic[object])

class ndarray(Generic[_S]):
    shape: tuple[int, ...]
    @property
    def __cuda_array_interface__(self) -> dict[str, object]: ...
    @property
    def dtype(self) -> np.dtype[_S]: ...

class cuda:
    class Stream:
        def __cuda_stream__(self) -> tuple[int, int]: ...
        def __enter__(self) -> cuda.Stream: ...
        def __exit__(self, *args: object) -> None: ...

def empty(shape: int, dtype: type[_S]) -> ndarray[_S]: ...
