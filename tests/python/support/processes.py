"""Starting a job of several processes on this machine."""

import os

# They talk through shared memory, and mpirun listens on the loopback interface alone.
OPTIONS = {
    "btl": "self,vader",
    "pml": "ob1",
    "oob_tcp_if_include": "lo",
    "mpi_yield_when_idle": "1",
}


def mpirun(count, *command):
    options = [word for pair in OPTIONS.items() for word in ("--mca", *pair)]
    as_root = ["--allow-run-as-root"] * (os.getuid() == 0)
    return ["mpirun", "-n", str(count), "--oversubscribe", *as_root, *options, *map(str, command)]
