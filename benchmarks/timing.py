"""Wall times and peak memory."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

T = TypeVar("T")
#: A header, then rows.
Table: TypeAlias = list[list[str]]

#: Long enough for the threads of a peer's BLAS to stop spinning.
PAUSE = 0.15


def timed(work: Callable[[], T]) -> tuple[T, float]:
    time.sleep(PAUSE)
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def race(*works: Callable[[], object], rounds: int = 5, repeats: int = 1) -> list[float]:
    """The median seconds of each work. They take turns, and each turn warms up first."""

    def turn(work: Callable[[], object]) -> float:
        timed(work)
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats

    turns = [[turn(work) for work in works] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def compared(ours: float, theirs: float) -> list[str]:
    """The cells for our time, the peer's and their ratio."""
    return [duration(ours), duration(theirs), f"{theirs / ours:.1f}×"]


def duration(seconds: float) -> str:
    units = [(1, "s"), (1e3, "ms"), (1e6, "µs")]
    factor, unit = next((own for own in units if seconds * own[0] >= 0.9995), units[-1])
    return f"{seconds * factor:.3g} {unit}"


def run_command(*arguments: str | Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of the wheel's command."""
    return run_process(Path(sys.executable).with_name("homolog"), *arguments)[:2]


def run_process(*arguments: str | Path) -> tuple[float, float, list[float]]:
    """The seconds and the peak megabytes of a program, and the numbers on its last line."""
    # A child inherits the peak of the process that starts it, so a small one does that.
    launcher = (
        "import os, sys, time; start = time.perf_counter();"
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0);"
        "print(time.perf_counter() - start, usage.ru_maxrss); sys.exit(status > 0)"
    )
    command = [sys.executable, "-Sc", launcher, *map(str, arguments)]
    *lines, last = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    seconds, peak = map(float, last.split())
    numbers = [float(word) for word in b"".join(lines[-1:]).split() if b"," not in word]
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), numbers
