"""The suites. Each yields the rows of one table as they finish."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import jobs
from data import SCALE, SHARD_ROWS, SHARDS, Data
from jobs import Job, quoted
from measure import RocqlError, Run, run_rocql, timed
from race import Race, agree, warm_up

Row = dict[str, str]
BLANK = "-"


@dataclass
class Bench:
    binary: Path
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

    def race(self, job: Job, run: Run, always: Iterable[str] = ()) -> dict[str, float]:
        race = Race(job, self.data[job.file], run.rows[0]["m"])
        if not self.no_peers:
            warm_up(self.data["small.parquet"])
            race.run(self.all_peers, always)
        for problem in race.problems:
            self.fail(job.name, problem)
        return race.seconds


def _seconds(seconds: float | None) -> str:
    return BLANK if seconds is None else f"{seconds:.3f}"


def _target(text: str, met: bool) -> str:
    return text if met else f"{text} (missed)"


def _usage(run: Run) -> Row:
    return {"rocql s": _seconds(run.seconds), "peak MiB": f"{run.peak_mib:.0f}"}


def _versus(run: Run, peers: dict[str, float]) -> Row:
    if not peers:
        return dict.fromkeys(["fastest peer", "peer s", "ratio"], BLANK)
    seconds, name = min((seconds, name) for name, seconds in peers.items())
    return {"fastest peer": name, "peer s": _seconds(seconds), "ratio": f"{seconds / run.seconds:.1f}x"}


def _measure(bench: Bench, job: Job) -> tuple[Run, Row]:
    path = bench.data[job.file]
    run = run_rocql(bench.binary, job.sql(path))
    return run, {**_usage(run), "bare scan s": _seconds(bench.reference(job.scan_sql(path)))}


def _against_peers(bench: Bench, job: Job, beside: str | None = None) -> Row:
    run, row = _measure(bench, job)
    peers = bench.race(job, run)
    target = BLANK
    if job.speedup:
        target = _target(f"{job.speedup:g}x", not peers or min(peers.values()) >= job.speedup * run.seconds)
    elif job.seconds:
        target = _target(f"{job.seconds:g} s", run.seconds <= job.seconds)
    if beside:
        row[f"{beside} s"] = _seconds(peers.get(beside))
    return {**row, **_versus(run, peers), "target": target}


def main(bench: Bench) -> Iterator[Row]:
    """The everyday jobs."""
    return bench.rows((job.name, partial(_against_peers, bench, job)) for job in jobs.MAIN)


def shapes(bench: Bench) -> Iterator[Row]:
    """AUC on awkward data, in 20 segments unless stated."""
    return bench.rows((job.name, partial(_against_peers, bench, job)) for job in jobs.SHAPES)


def functions(bench: Bench) -> Iterator[Row]:
    """Every function with a small result, against rocql's own auc."""

    def against_auc(job: Job) -> Row:
        auc = bench.reference(Job("auc", by=job.by).sql(bench.data[job.file]))
        run, row = _measure(bench, job)
        peers = bench.race(job, run, always=["scikit-learn"] if job.by == "segment" else [])
        cost = run.seconds / auc
        return {
            **row,
            "time / auc": f"{cost:.2f}x",
            "target": _target(f"{job.cost:g}x", cost <= job.cost) if job.cost else BLANK,
            "scikit-learn s": _seconds(peers.get("scikit-learn")),
            **_versus(run, peers),
        }

    return bench.rows((job.name, partial(against_auc, job)) for job in jobs.FUNCTIONS)


def files(bench: Bench) -> Iterator[Row]:
    """AUC by segment on a quarter of the rows as text, and a folder of many files."""
    folder = f"count(*), {SHARDS:,} Parquet files"

    def open_folder() -> Row:
        path = bench.data["shards"]
        run = run_rocql(bench.binary, f"SELECT count(*) AS n FROM {quoted(path)}")
        if run.rows != [{"n": SHARDS * SHARD_ROWS}]:
            bench.fail(folder, f"rocql says {run.rows}, not {SHARDS * SHARD_ROWS}")
        blanks = dict.fromkeys(["bare scan s", "DuckDB s"], BLANK)
        return {**_usage(run), **blanks, **_versus(run, {}), "target": _target("1 s", run.seconds <= 1)}

    texts = [(job.name, partial(_against_peers, bench, job, beside="DuckDB")) for job in jobs.FILES]
    return bench.rows([*texts, (folder, open_folder)])


def _digest_sql(path: Path, by: str | None) -> str:
    # A sum of doubles depends on the order of the groups; one of decimals does not.
    digests = (
        f"min({m}) AS min_{m}, max({m}) AS max_{m}, "
        f"CAST(sum(CAST({m} AS DECIMAL(28, 18))) AS VARCHAR) AS sum_{m}"
        for m in "ak"
    )
    group_by = f"GROUP BY {by}" if by else ""
    groups = f"SELECT auc(y, p) AS a, ks(y, p) AS k, count(*) AS n FROM {quoted(path)} {group_by}"
    return f"SELECT {', '.join(digests)}, count(*) AS n_groups, sum(n) AS n_rows FROM ({groups})"


def memory(bench: Bench) -> Iterator[Row]:
    """auc, ks and count(*) on ten times the rows, unlimited and under --memory-limit 256M (median of 3)."""
    rows = SCALE * bench.data.rows

    def under_limit(name: str, by: str | None) -> Row:
        folder = bench.data["large"]
        tenth = run_rocql(bench.binary, _digest_sql(folder / "part-0.parquet", by))
        sql = _digest_sql(folder, by)
        free = run_rocql(bench.binary, sql, repeats=3)
        limited = run_rocql(bench.binary, sql, "--memory-limit", "256M", repeats=3)
        if limited.rows != free.rows or free.rows[0]["n_rows"] != rows:
            bench.fail(name, f"{rows} rows give {free.rows}, and under the limit {limited.rows}")
        growth, slowdown = free.seconds / tenth.seconds, limited.seconds / free.seconds
        lean = by == "user_id" or free.peak_mib <= 16 * rows / 2**20 + 150
        return {
            "1x rows s": _seconds(tenth.seconds),
            "10x rows s": _seconds(free.seconds),
            "growth (target 12x)": _target(f"{growth:.1f}x", growth <= 12),
            "peak MiB (target in few groups 16 B a row + 150)": _target(f"{free.peak_mib:.0f}", lean),
            "limited s": _seconds(limited.seconds),
            "slowdown (target 3x)": _target(f"{slowdown:.1f}x", slowdown <= 3),
            "limited peak MiB (target 512)": _target(f"{limited.peak_mib:.0f}", limited.peak_mib <= 512),
        }

    groupings = {"no groups": None, "20 segments": "segment", "1M groups": "user_id"}
    return bench.rows((name, partial(under_limit, name, by)) for name, by in groupings.items())


def window(bench: Bench) -> Iterator[Row]:
    """A sliding frame over at most 1M rows and 90 days, with one day checked against scikit-learn."""
    name, day = "seven-day rolling auc", date(2025, 2, 14)

    def rolling() -> Row:
        path = bench.data["days.parquet"]
        frame = "ORDER BY day RANGE BETWEEN INTERVAL '6 days' PRECEDING AND CURRENT ROW"
        every_row = f"SELECT day, auc(y, p) OVER ({frame}) AS m FROM {quoted(path)}"
        run = run_rocql(bench.binary, f"SELECT day, max(m) AS m FROM ({every_row}) GROUP BY day")
        ours = {row["day"]: row["m"] for row in run.rows}.get(day.isoformat())
        week = pl.read_parquet(path).filter(pl.col("day").is_between(day - timedelta(days=6), day))
        theirs = roc_auc_score(week["y"], week["p"])
        if not agree(ours, theirs):
            bench.fail(name, f"on {day} rocql says {ours}, scikit-learn says {theirs}")
        return _usage(run)

    return bench.rows([(name, rolling)])


def sort(bench: Bench) -> Iterator[Row]:
    """The sort kernels beside NumPy's, on 20M random keys and one core."""
    columns = ("kernel", "key bits", "seconds")
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", "benches/sort/Cargo.toml"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        bench.fail("sort", f"cargo exited with {done.returncode}")
    for line in done.stdout.splitlines():
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if len(cells) == len(columns) and cells[1].isdigit():
            yield dict(zip(columns, cells, strict=True))
    for bits in (32, 64):
        keys = np.frombuffer(bench.data.rng().bytes(20_000_000 * bits // 8), dtype=f"uint{bits}")
        # In place and once a copy: the copy is not sorting, and a second call would find it sorted.
        seconds = median(timed(keys.copy().sort, repeat_under=0)[0] for _ in range(3))
        yield dict(zip(columns, ("NumPy", str(bits), _seconds(seconds)), strict=True))


SUITES = {suite.__name__: suite for suite in (main, shapes, functions, memory, files, window, sort)}
