"""What the suites share: the run's settings, its failures, and the cells of its tables."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from data import Data
from jobs import Job
from measure import RocqlError, Run, call_once, interleaved, run_rocql, run_warm
from race import Race, warm_up

Row = dict[str, str]
BLANK = "-"


@dataclass
class Bench:
    binary: Path
    baseline: Path | None
    data: Data
    only: str
    no_peers: bool
    all_peers: bool
    problems: list[str] = field(default_factory=list)
    _references: dict[str, float] = field(default_factory=dict)

    def rows(self, makers: Iterable[tuple[str, Callable[[], Row]]]) -> Iterator[Row]:
        for name, make in makers:
            if self.only.lower() in name.lower():
                try:
                    yield {"job": name, **make()}
                except RocqlError as error:
                    self.fail(name, str(error))

    def fail(self, name: str, problem: str) -> None:
        self.problems.append(name)
        print(f"error: {name}: {problem}", file=sys.stderr)

    def reference(self, sql: str) -> float:
        """The time of a query that many rows are compared with."""
        if sql not in self._references:
            self._references[sql] = run_rocql(self.binary, sql).seconds
        return self._references[sql]

    def contest(
        self, arguments: list[str], peers: dict[str, Callable[[], object]]
    ) -> tuple[Run, Row, dict[str, float]]:
        """rocql's run, the baseline's cells and the peers' times, all interleaved."""
        binaries = {"rocql": self.binary} | ({"baseline": self.baseline} if self.baseline else {})
        entrants: dict[str, Callable[[], Run]] = {
            name: partial(run_warm, [str(path), *arguments]) for name, path in binaries.items()
        }
        runs = interleaved(entrants | {name: partial(call_once, peer) for name, peer in peers.items()})
        ours, before = runs["rocql"], runs.get("baseline")
        cells = (
            {"baseline s": seconds_cell(before.seconds), "gain": f"{before.seconds / ours.seconds:.2f}x"}
            if before
            else {}
        )
        return ours, cells, {name: runs[name].seconds for name in peers}

    def race(self, job: Job, run: Run, always: Iterable[str] = ()) -> dict[str, float]:
        race = Race(job, self.data[job.file], run.rows[0]["m"])
        if not self.no_peers:
            warm_up(self.data["small.parquet"])
            race.run(self.all_peers, always)
        for problem in race.problems:
            self.fail(job.name, problem)
        return race.seconds


def seconds_cell(seconds: float | None) -> str:
    return BLANK if seconds is None else f"{seconds:.3f}"


def target_cell(text: str, met: bool) -> str:
    return text if met else f"{text} (missed)"


def usage_cells(run: Run) -> Row:
    return {"rocql s": seconds_cell(run.seconds), "peak MiB": f"{run.peak_mib:.0f}"}


def versus_cells(ours: float, peers: dict[str, float]) -> Row:
    if not peers:
        return dict.fromkeys(["fastest peer", "peer s", "ratio"], BLANK)
    seconds, name = min((seconds, name) for name, seconds in peers.items())
    return {"fastest peer": name, "peer s": seconds_cell(seconds), "ratio": f"{seconds / ours:.1f}x"}
