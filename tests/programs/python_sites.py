"""MPI calls from Python, for their call sites: python_sites.py SCENE [ARGUMENT...]"""

import atexit
import ctypes
import gc
import json
import os
import random
import signal
import sys
import threading
import time

import mpi4py

# MPI_Finalize may not run beside the calls of other threads.
mpi4py.rc.finalize = False if sys.argv[1] == "daemons" else None

from mpi4py import MPI  # noqa: E402  # site: import

WORLD = MPI.COMM_WORLD
SELF = MPI.COMM_SELF


class Solver:
    def __init__(self):
        SELF.Barrier()  # site: init

    def step(self):
        WORLD.Barrier()  # site: step


def steps():
    while True:
        SELF.Barrier()  # site: generator
        yield


def lines():
    generator = steps()
    # Often enough for the interpreter to specialise the calls.
    for _ in range(200):
        SELF.Barrier()  # site: first
        SELF.Barrier()  # site: second
        Solver().step()
        next(generator)
        WORLD.allgather("pickled")  # site: pickled


def inner():
    SELF.Barrier()  # site: inner


def middle(_):
    inner()  # site: middle


class Outer:
    def __init__(self):
        list(map(middle, [0]))  # site: outer


def deep():
    for _ in range(200):
        Outer()  # site: deep


def even(comm):
    for _ in range(500):
        comm.Barrier()  # site: even


def odd(comm):
    for _ in range(500):
        comm.Barrier()  # site: odd


def threads():
    sys.setswitchinterval(1e-5)
    workers = [threading.Thread(target=work, args=[SELF.Dup()]) for work in [even, odd] * 2]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        gc.collect()
    for worker in workers:
        worker.join()


def generated():
    """Prints the sites as Python itself sees them, and how often a code's address was reused."""
    expected = []
    addresses = []

    def note():
        frame = sys._getframe(1)
        expected.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        addresses.append(id(frame.f_code))

    def run(name, file, body):
        space = {"note": note, "meet": SELF.Barrier}
        exec(compile(f"def {name}():\n{body}", file, "exec"), space)
        space.pop(name)()

    call = " meet(); note()\n"
    for i in range(20):
        run("same", "same.py", " x = 1\n" + "\n" * (3 + i % 5) + call)
    for i in range(20):
        run(f"name{i % 7}", "same.py", call)
    for i in range(20):
        run("same", f"file{i % 7}.py", call)
    pieces = [call, "\n", "\n" * 300, " x = [\n  note,\n  meet]\n", " x = 1" + " + len('')" * 90]
    pieces += [" for _ in 'ab':\n " + call, " try:\n  1 / 0\n except Exception:\n " + call]
    pieces += [" try:\n  pass\n finally:\n " + call]
    chooser = random.Random(1)
    for _ in range(50):
        run("mixed", "mixed.py", "\n".join([call, *chooser.choices(pieces, k=30)]))
    print(json.dumps([expected, len(addresses[:60]) - len(set(addresses[:60]))]))


def names():
    class Subclass(str):
        pass

    for name, file in [
        ("größe", "größe.py"),
        ("交换", "数据/交换.py"),
        ("𠀀", "🚢.py"),
        ("undecoded", "caf\udce9.py"),
        ("tabbed", "a\tb.py"),
        ("subclass", Subclass("süb.py")),
        ("é" * 3000, "é" * 3000),
    ]:
        space = {"meet": SELF.Barrier}
        exec(f"def {name}():\n meet()", space)
        space[name].__code__ = space[name].__code__.replace(co_filename=file)
        space[name]()


def library(path, function):
    assert ctypes.CDLL(path)[function]() == 1  # site: library


def utilities():
    from mpi4py.util import pkl5

    pkl5.Intracomm(WORLD).bcast("pickled")  # site: utilities


def hdf5():
    import h5py

    with h5py.File("data.h5", "w", driver="mpio", comm=WORLD) as file:  # site: open
        numbers = file.create_dataset("numbers", [WORLD.size], "i")
        numbers[WORLD.rank] = 1  # site: write


class Lingering:
    def __init__(self):
        self.meet = SELF.Barrier

    def __del__(self):
        self.meet()  # site: destructor


def farewell():
    SELF.Barrier()  # site: farewell


def finalize():
    MPI.Finalize()  # site: finalize


def shutdown(who_finalizes):
    if who_finalizes == "script":
        atexit.register(finalize)
    else:
        vars(sys)["lingering"] = Lingering()
    atexit.register(farewell)


def poll():
    while True:
        SELF.Iprobe()


def daemons():
    # The C library prints this after the interpreter's end.
    libc = ctypes.CDLL(None)
    libc.strdup.restype = ctypes.c_void_p
    libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(b"exited")), None)
    for _ in range(4):
        threading.Thread(target=poll, daemon=True).start()
    time.sleep(0.05)


def dies():
    WORLD.Irecv(bytearray(4), source=0, tag=8)  # site: pending
    WORLD.Barrier()  # site: last
    os.kill(os.getpid(), signal.SIGKILL)


globals()[sys.argv[1]](*sys.argv[2:])  # site: scene
