"""Every job through Rust, Python and the command, at three sizes, beside its fastest peer."""

import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from timing import PAUSE, Table, duration, run_command

Work: TypeAlias = Callable[[], Any]
Arguments: TypeAlias = Sequence[Any]
TIMER = Path(__file__).parents[1] / "target" / "release" / "examples" / "timed"


@dataclass
class Case:
    name: str
    #: Absent if Python has no such call.
    ours: Work | None
    peers: Mapping[str, Work]
    #: The arguments of the Rust timer, and those of the command if they differ.
    rust: Arguments = ()
    command: Arguments | None = None
    #: Says how good our result and the fastest peer's are.
    judge: Callable[[Any, Any], str] | None = None
    #: Evens out the machine's changes of speed. It suits peers that leave no threads spinning.
    takes_turns: bool = False


def measured(work: Work) -> tuple[float, Any]:
    """The median seconds of the calls that fit in a fifth of a second, and the result."""
    time.sleep(PAUSE)
    times: list[float] = []
    while sum(times) < 0.2 or (len(times) < 4 and sum(times) < 2):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2], result


def in_turns(works: Sequence[Work], seconds: float) -> list[float]:
    """The median seconds of works that take about `seconds` together, in turns of a millisecond."""
    turns: list[list[float]] = [[] for _ in works]
    for _ in range(100):
        for work, own in zip(works, turns, strict=True):
            calls, start = range(1 + int(1e-3 / seconds)), time.perf_counter()
            for _ in calls:
                work()
            own.append((time.perf_counter() - start) / len(calls))
    return [statistics.median(own) for own in turns]


def row(case: Case) -> list[str]:
    ours, found = measured(case.ours) if case.ours else (math.inf, None)
    cells = [case.name, "", duration(ours) if case.ours else "", "", "", "", ""]
    if case.ours and case.peers:
        runs = {name: measured(work) for name, work in case.peers.items()}
        name, (seconds, theirs) = min(runs.items(), key=lambda run: run[1][0])
        if case.takes_turns and ours + seconds < 0.05:
            ours, seconds = in_turns([case.ours, case.peers[name]], ours + seconds)
        cells[2] = duration(ours)
        cells[4:6] = f"{name} {duration(seconds)}", f"{seconds / ours:,.1f}×"
        cells[6] = case.judge(found, theirs) if case.judge else ""
    time.sleep(PAUSE)
    if case.rust:
        cells[1] = duration(float(subprocess.check_output([TIMER, *map(str, case.rust)])))
    if command := case.rust if case.command is None else case.command:
        runs_of_command = (run_command(*command)[0] for _ in range(1 if ours > 1 else 3))
        cells[3] = duration(min(runs_of_command))
    print(*cells, sep=" | ", flush=True)
    return cells


def table(*makers: Callable[[Path], Iterable[Case]]) -> Table:
    """Each maker gets an empty folder for its files. HOMOLOG_CASES keeps the names that have it."""
    rows = [["work", "Rust", "Python", "command", "fastest peer", "ratio", "our result / its"]]
    for make in makers:
        with tempfile.TemporaryDirectory() as folder:
            cases = make(Path(folder))
            rows += [row(own) for own in cases if os.environ.get("HOMOLOG_CASES", "") in own.name]
    return rows
