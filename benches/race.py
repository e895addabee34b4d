"""One job put to the peers: who is fastest, and whether they all agree with rocql."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from jobs import Job
from measure import timed
from peers import PEERS, far_behind

TOLERANCE = 1e-9
# For peers that work in float32, and for ClickHouse's KS, which strays from scikit-learn's by up to 6e-6.
LOOSE_TOLERANCE = 1e-5


def agree(ours: float | None, theirs: float, tolerance: float = TOLERANCE) -> bool:
    return ours is not None and math.isclose(ours, theirs, rel_tol=tolerance)


@cache
def warm_up(path: Path) -> None:
    """Keeps each peer's start-up out of its first timing."""
    for peer in PEERS.values():
        peer(Job("warm-up"), path)


@dataclass
class Race:
    job: Job
    path: Path
    answer: float | None
    seconds: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def run(self, all_peers: bool, always: Iterable[str] = ()) -> None:
        skipped = set() if all_peers else far_behind(self.job) - set(always)
        for name in PEERS:
            if name not in skipped:
                self._enter(name, once=name in always)

    def _enter(self, name: str, once: bool) -> None:
        repeat_under = 0 if once else 3 * min(self.seconds.values(), default=math.inf)
        try:
            seconds, theirs = timed(partial(PEERS[name], self.job, self.path), repeat_under)
        except Exception as error:  # one peer's failure should not cost the rest of a long run
            self.problems.append(f"{name} failed: {error}")
            return
        if theirs is None:
            return
        self.seconds[name] = seconds
        is_loose = (
            not {"p32", "points"}.isdisjoint(self.job.columns)
            or self.job.file in ("rounded32.parquet", "heavy.parquet")
            or (name == "ClickHouse" and "ks" in self.job.metric)
        )
        if not agree(self.answer, theirs, LOOSE_TOLERANCE if is_loose else TOLERANCE):
            self.problems.append(f"rocql says {self.answer}, {name} says {theirs}")
