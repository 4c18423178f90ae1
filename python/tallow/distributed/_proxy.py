"""Lets processes that MPI did not start be ranks.

A process is a rank by virtue of the variables that mpirun gave it. So mpirun starts this file as a
script, once for each such process. Each copy hands its variables to its process over a local
socket, and lives as long as that process. It imports nothing of tallow's.
"""

import json
import os
import socket
import struct
import sys

_PREFIXES = ("OMPI_", "PMIX_", "ORTE_", "PMI_", "MPI_LOCAL", "MPIR_", "HYDRA_", "I_MPI_")


def _address(job: str, rank: int) -> str:
    """In Linux's abstract namespace, which leaves no file behind."""
    return f"\0tallow-{job}-{rank}"


def _is_own_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def borrow_identity(job: str, rank: int) -> dict[str, str] | None:
    """The variables of the proxy for `rank`, if it is up. It stays until this process ends."""
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(_address(job, rank)) or not _is_own_user(connection):
            return None
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        with connection.makefile("rb") as stream:
            line = stream.readline()
        if not line:
            return None
        connection.detach()
    return dict(json.loads(line)) | ({"PMI_FD": str(descriptors[0])} if descriptors else {})


def lend_identity(job: str, starter: int) -> None:
    """Gives up if the process `starter` ends before the rank has come."""
    with socket.socket(socket.AF_UNIX) as listener:
        rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]
        listener.bind(_address(job, int(rank)))
        listener.listen()
        listener.settimeout(1)
        while True:
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                if not os.path.exists(f"/proc/{starter}"):
                    sys.exit(1)
                continue
            if _is_own_user(connection):
                break
            connection.close()
    identity = {k: v for k, v in os.environ.items() if k.startswith(_PREFIXES)}
    hydra = [int(identity["PMI_FD"])] if "MPI_LOCALRANKID" in identity else []  # its open socket
    with connection:
        socket.send_fds(connection, [b"\n"], hydra)
        connection.sendall(json.dumps(identity).encode() + b"\n")
        connection.recv(1)


if __name__ == "__main__":
    lend_identity(sys.argv[1], int(sys.argv[2]))
