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


def run_command(command: list[str], repeats: int) -> Run:
    """The median time and the highest peak of a command that prints JSON or nothing."""
    runs = []
    for _ in range(repeats):
        done = subprocess.run([*SPAWN, *command], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise RocqlError(f"rocql exited with {done.returncode}: {done.stderr.strip()}\n  {command}")
        output, usage = done.stdout.rstrip().rsplit("\n", 1)
        seconds, peak_mib = map(float, usage.split())
        runs.append(Run(seconds, peak_mib, json.loads(output or "[]")))
    return Run(statistics.median(r.seconds for r in runs), max(r.peak_mib for r in runs), runs[0].rows)


def run_rocql(binary: Path, sql: str, *options: str, repeats: int = 5) -> Run:
    return run_command([str(binary), *options, "--format", "json", "-c", sql], repeats)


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
