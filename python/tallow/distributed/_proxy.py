"""Lets processes that MPI did not start be ranks.

A process is a rank by virtue of the variables that mpirun gave it. So mpirun starts this file as a
script, once for each child of `spawn`. Each copy hands its variables to its child over a local
socket, and lives as long as that child. It imports nothing of tallow's.
"""

import json
import os
import socket
import struct
import sys
import time

_POLL_SECONDS = 0.02


def _address(parent: int, rank: int) -> str:
    """In Linux's abstract namespace, which leaves no file behind."""
    return f"\0tallow-{parent}-{rank}"


def _is_own_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def borrow_identity(parent: int, rank: int, timeout: float) -> dict[str, str]:
    """The variables of the proxy for `rank`. The connection stays open until this process ends."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(_address(parent, rank)) == 0 and _is_own_user(connection):
                with connection.makefile("rb") as stream:
                    line = stream.readline()
                if line:
                    connection.detach()
                    return dict(json.loads(line))
        time.sleep(_POLL_SECONDS)
    raise TimeoutError(
        f"init_process_group: rank {rank} waited {timeout:g} s, but rank 0 has not started the job"
    )


def lend_identity(parent: int) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(parent, int(os.environ["OMPI_COMM_WORLD_RANK"])))
        listener.listen()
        listener.settimeout(1)
        while True:
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                if not os.path.exists(f"/proc/{parent}"):
                    sys.exit(1)
                continue
            if _is_own_user(connection):
                break
            connection.close()
    identity = {k: v for k, v in os.environ.items() if k.startswith(("OMPI_", "PMIX_", "ORTE_"))}
    with connection:
        connection.sendall(json.dumps(identity).encode() + b"\n")
        connection.recv(1)


if __name__ == "__main__":
    lend_identity(int(sys.argv[1]))
