"""Every function, size, grouping and interface, to find the cases that lag."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path

from harness import Bench, Row, seconds_cell
from jobs import CLASS_METRICS, SCORE_METRICS, Job
from measure import RocqlError, run_rocql, timed
from race import agree

FILES = {"1,000 rows": "foreign-small.parquet", "a tenth": "foreign-tenth.parquet", "all": "foreign.parquet"}
GROUPS = {"1 group": None, "20 groups": "segment", "5,000 groups": "campaign", "1M groups": "user_id"}
WORST = 10
# A case that takes so many times its scan is run again, in case that was noise.
DOUBTFUL = 3

# From a statement to its seconds and its answer.
Interface = Callable[[str], tuple[float, float | None]]


def _jobs() -> Iterator[Job]:
    columns: dict[str, tuple[str, ...]] = {
        **dict.fromkeys([*SCORE_METRICS, "roc_curve", "pr_curve"], ("y", "p")),
        **dict.fromkeys(CLASS_METRICS, ("y", "pred")),
        "auc_compare": ("y", "p", "p_new"),
    }
    for (groups, by), (metric, own) in product(GROUPS.items(), columns.items()):
        yield Job(f"{metric}, {groups}", metric, own, by)
        if metric not in ("auc_ci", "auc_compare"):
            yield Job(f"{metric}, weighted, {groups}", metric, (*own, "w"), by)


def _interfaces(binary: Path) -> dict[str, Interface]:
    def shell(sql: str) -> tuple[float, float | None]:
        run = run_rocql(binary, sql, repeats=1)
        return run.seconds, run.rows[0]["m"]

    def library(kind: str) -> Interface:
        def run(sql: str) -> tuple[float, float | None]:
            command = [str(binary.parent / "examples" / "timer"), kind, sql]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise RocqlError(done.stderr.strip())
            seconds, answer = json.loads(done.stdout)
            return seconds, answer

        return run

    def python(sql: str) -> tuple[float, float | None]:
        import rocql

        return timed(lambda: rocql.sql(sql).to_list()[0]["m"], repeat_under=0)

    return {
        "shell": shell,
        "library": library("session"),
        "stock context": library("stock"),
        "Python": python,
    }


def sweep(bench: Bench) -> Iterator[Row]:
    """Each interface's ten worst ratios to its bare scan. Standard error has them all."""
    answers: dict[str, float | None] = {}
    for interface, run in _interfaces(bench.binary).items():
        scan = cache(lambda sql, run=run: min(run(sql)[0] for _ in range(2)))
        cases = []
        for (size, file), job in product(FILES.items(), _jobs()):
            name = f"{interface}, {size}, {job.name}"
            if bench.only.lower() not in name.lower():
                continue
            sql = job.sql(bench.data[file])
            try:
                (seconds, answer), floor = run(sql), scan(job.scan_sql(bench.data[file]))
                if seconds > DOUBTFUL * floor:
                    seconds = min(seconds, run(sql)[0])
            except RocqlError as error:
                bench.fail(name, str(error))
                continue
            first = answers.setdefault(sql, answer)
            if answer != first and not (first is not None and agree(answer, first)):
                bench.fail(name, f"it says {answer}, and another interface {first}")
            print(f"{name}\t{seconds:.3f}\t{floor:.3f}\t{seconds / floor:.1f}", file=sys.stderr)
            cases.append((seconds / floor, name, seconds, floor))
        for ratio, name, seconds, floor in sorted(cases, reverse=True)[:WORST]:
            times = {"rocql s": seconds_cell(seconds), "bare scan s": seconds_cell(floor)}
            yield {"job": name, **times, "time / scan": f"{ratio:.1f}x"}
