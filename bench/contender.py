"""Processes that take turns at being timed.

Each is stopped outside its own short turns. So idle threads cannot spin against another's, and a
change in the machine's speed reaches all of them. A speed-up is the median of the ratios within a
round.
"""

import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import time

HOARDING_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30)}


def serve(first_report, work):
    """A contender's side: for each line that it reads, works for that many seconds."""
    print(json.dumps(first_report), flush=True)
    for seconds in map(float, sys.stdin):
        count, started = 0, time.perf_counter()
        while not count or time.perf_counter() - started < seconds:
            work()
            count += 1
        ms = 1000 * (time.perf_counter() - started) / count
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"ms": ms, "peak_mb": peak_mb}), flush=True)


class Contender:
    """A process that runs `command`, which calls serve()."""

    def __init__(self, name, command, settings):
        self.name, self.times, self.peak_mb = name, [], 0
        self.process = subprocess.Popen(
            command,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def await_report(self):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} ended without a result")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def take_turn(self, seconds):
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        report = self.await_report()
        self.times.append(report["ms"])
        self.peak_mb = report["peak_mb"]

    @property
    def ms(self):
        return statistics.median(self.times)

    def speed_up_over(self, other):
        return statistics.median(
            theirs / ours for ours, theirs in zip(self.times, other.times, strict=True)
        )


def parse_arguments(parser):
    """Adds the options of every race."""
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn-seconds", type=float, default=0.3)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, but got {args.rounds}")
    return args


def print_row(label, cells):
    print(f"| {label:28} | " + " | ".join(f"{cell:>10}" for cell in cells) + " |", flush=True)
