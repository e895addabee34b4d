"""Timing: rocql as a whole process, anything else warm and in this one."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
SPAWN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("spawn.py"))]


class RocqlError(Exception):
    pass


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    rows: list[dict[str, Any]]


def summary(runs: list[Run]) -> Run:
    """The median time and the highest peak."""
    return Run(statistics.median(r.seconds for r in runs), max(r.peak_mib for r in runs), runs[0].rows)


def run_once(command: list[str]) -> Run:
    """Of a command that prints JSON or nothing."""
    done = subprocess.run([*SPAWN, *command], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RocqlError(f"rocql exited with {done.returncode}: {done.stderr.strip()}\n  {command}")
    output, usage = done.stdout.rstrip().rsplit("\n", 1)
    seconds, peak_mib = map(float, usage.split())
    return Run(seconds, peak_mib, json.loads(output or "[]"))


def run_warm(command: list[str]) -> Run:
    """The second of two runs. In a virtual machine, the first after a peer pays to get memory back."""
    run_once(command)
    return run_once(command)


def call_once(call: Callable[[], object]) -> Run:
    seconds = timed(call, repeat_under=0)[0]
    # A peer's threads go on freeing its memory, which would slow whatever runs next.
    time.sleep(1)
    return Run(seconds, 0, [])


def interleaved(entrants: dict[str, Callable[[], Run]], rounds: int = 5) -> dict[str, Run]:
    """Runs each in turn, so that a change in the machine's load falls on all alike."""
    runs = [{name: run() for name, run in entrants.items()} for _ in range(rounds)]
    return {name: summary([each[name] for each in runs]) for name in entrants}


def run_rocql(binary: Path, sql: str, *options: str, repeats: int = 5) -> Run:
    return summary([run_once([str(binary), *options, "--format", "json", "-c", sql]) for _ in range(repeats)])


def timed(call: Callable[[], T], repeat_under: float = float("inf")) -> tuple[float, T]:
    """The median of three calls, or the first alone if it takes over `repeat_under` seconds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if times[0] > repeat_under:
            break
    return statistics.median(times), answer
