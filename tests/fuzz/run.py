"""Runs a libFuzzer target from its seeds: run.py TARGET FOLDER [SECONDS].

Without SECONDS the run is short, and the same each time. With them it goes on from the corpus that
earlier runs left in FOLDER. An input that fails is saved there, and TARGET replays it.
"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds

# Which programs mutation reaches depends on the CPU's kernels, so those are only replayed.
SHORT_RUNS = {
    "calls": 0,
    "checkpoint": 10_000,
    "descriptions": 10_000,
    "idx": 30_000,
    "npy": 30_000,
    "onnx": 5_000,
    "safetensors": 20_000,
}

# The seeds are single calls, and libFuzzer would be slow to lengthen them.
LONG_OPTIONS = {"calls": ["-max_len=256", "-len_control=0"]}


def main(target: Path, folder: Path, seconds: str | None = None) -> int:
    name = target.stem.removeprefix("fuzz_")
    is_python = target.suffix == ".py"
    generate = importlib.import_module(target.stem).seeds if is_python else getattr(seeds, name)
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    command = [sys.executable] * is_python + [str(target), f"-artifact_prefix={corpus}-"]
    # The targets count the library's allocations, which finds leaks sooner than the sanitizer.
    command += ["-detect_leaks=0", "-timeout=60", "-verbosity=0", "-print_final_stats=1"]
    if seconds:
        command += [f"-max_total_time={seconds}", *LONG_OPTIONS.get(name, []), str(corpus)]
    else:
        command += ["-seed=1", f"-runs={SHORT_RUNS[name]}"]
    with tempfile.TemporaryDirectory() as seeded:
        for number, contents in enumerate(generate()):
            Path(seeded, str(number)).write_bytes(contents)
        return subprocess.run([*command, seeded], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), *sys.argv[3:]))
