"""Two hosts on this machine: network namespaces whose only link is a veth pair. It needs root.

Run as a script, this stands in for ssh: `hosts.py FOLDER [OPTIONS] HOST COMMAND...`.
"""

import contextlib
import itertools
import os
import shlex
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

ADDRESSES = {"alder": "10.9.0.1", "birch": "10.9.0.2"}


def ip(*arguments):
    done = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, f"ip {shlex.join(arguments)}: {done.stderr}"
    return done.stdout


class Hosts:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.ssh = self.folder / "ssh"

    def namespace(self, host):
        return (self.folder / f"{host}.namespace").read_text()

    def on(self, host, command):
        """MPIs tell hosts apart by name and boot id, and would otherwise share memory."""
        script = (
            'echo "$1" >/proc/sys/kernel/hostname && mount --bind "$0/hosts" /etc/hosts && '
            'mount --bind "$0/$1.boot_id" /proc/sys/kernel/random/boot_id && '
            'mount -t tmpfs tmpfs /dev/shm && shift && exec "$@"'
        )
        enter = ["ip", "netns", "exec", self.namespace(host), "unshare", "--uts", "--ipc"]
        return [*enter, "sh", "-c", script, str(self.folder), host, *map(str, command)]

    def set_up(self, undo):
        lines = [f"{address} {host}\n" for host, address in ADDRESSES.items()]
        (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        command = shlex.join([sys.executable, "-I", "-S", __file__, str(self.folder)])
        self.ssh.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.ssh.chmod(0o755)
        for host in ADDRESSES:
            identity = uuid.uuid4()
            (self.folder / f"{host}.boot_id").write_text(f"{identity}\n")
            (self.folder / f"{host}.namespace").write_text(f"tallow-{host}-{identity.hex[:8]}")
            ip("netns", "add", self.namespace(host))
            undo.callback(self._remove, host)
        first, second = map(self.namespace, ADDRESSES)
        ip("-n", first, "link", "add", "eth0", "type", "veth", "peer", "eth0", "netns", second)
        for host, address in ADDRESSES.items():
            ip("-n", self.namespace(host), "address", "add", f"{address}/24", "dev", "eth0")
            for link in "lo", "eth0":
                ip("-n", self.namespace(host), "link", "set", link, "up")
        for namespace in first, second:  # UCX passes over a link until the kernel reports it up
            while "state UP" not in ip("-n", namespace, "link", "show", "eth0"):
                time.sleep(0.05)

    def _remove(self, host):
        for process in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        ip("netns", "delete", self.namespace(host))

    def processes(self, *hosts):
        lists = [ip("netns", "pids", self.namespace(host)) for host in hosts or ADDRESSES]
        return [int(each) for each in " ".join(lists).split()]

    def bytes_sent(self, host):
        counter = "/sys/class/net/eth0/statistics/tx_bytes"
        return int(ip("netns", "exec", self.namespace(host), "cat", counter))

    def cut(self):
        """Drops every packet from now on. As when a switch fails, neither host is told."""
        (self.folder / "cut").touch()
        for host in ADDRESSES:
            nowhere = ["lladdr", "02:00:00:00:00:00", "dev", "eth0", "nud", "permanent"]
            for other in ADDRESSES.keys() - {host}:
                ip("-n", self.namespace(host), "neighbour", "replace", ADDRESSES[other], *nowhere)


def ssh(folder, *words):
    """As with ssh, no signal reaches the command, and its end is not seen over a dead link."""
    host, *command = itertools.dropwhile(lambda word: word.startswith("-"), words)
    remote = Hosts(folder).on(host, ["sh", "-c", " ".join(command)])
    status = subprocess.run(remote, start_new_session=True).returncode
    while Path(folder, "cut").exists():
        time.sleep(1)
    return status


if __name__ == "__main__":
    sys.exit(ssh(*sys.argv[1:]))
