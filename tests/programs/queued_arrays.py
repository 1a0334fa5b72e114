"""Arrays go to mpi4py with work still queued on the default stream: queued_arrays.py driver|cupy"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from gpu_arrays import with_cupy, with_driver
from mpi4py import MPI

LENGTH = 4096
Clear = Callable[[Any], None]


def clear_by_driver(array: Any) -> None:
    address, size = ctypes.c_uint64(array.address), ctypes.c_size_t(8 * LENGTH)
    assert ctypes.CDLL("libcuda.so.1").cuMemsetD8Async(address, 0, size, None) == 0


def clear_by_cupy(array: Any) -> None:
    import cupy

    busy = cupy.ones((2048, 2048))
    busy @ busy
    array.fill(0)


def main(library: str) -> None:
    upload, download = with_cupy() if library == "cupy" else with_driver()
    clear: Clear = clear_by_cupy if library == "cupy" else clear_by_driver
    comm, ones = MPI.COMM_WORLD, [1.0] * LENGTH
    wrong = 0
    for _ in range(20):
        out, into = upload(ones), upload(ones)
        clear(into)
        comm.Sendrecv(out, 1 - comm.rank, recvbuf=into)
        wrong += download(into) != ones
        clear(out)
        comm.Allreduce(out, into)
        wrong += any(download(into))
    print(wrong, "wrong", os.getenv("MPI4JAX_USE_CUDA_MPI"), os.getenv("JULIA_MPI_HAS_CUDA"))


if __name__ == "__main__":
    main(sys.argv[1])
