"""The suites that time the shell on one machine. Each yields the rows of one table as they finish."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import jobs
from data import DAYS, SCALE, SHARD_ROWS, SHARDS, WIDTHS
from harness import BLANK, Bench, Row, seconds_cell, target_cell, usage_cells, versus_cells
from jobs import Job, quoted
from measure import Run, run_rocql, timed
from peers import PEERS
from race import agree


def _measure(bench: Bench, job: Job) -> tuple[Run, Row]:
    path = bench.data[job.file]
    run = run_rocql(bench.binary, job.sql(path))
    return run, {**usage_cells(run), "bare scan s": seconds_cell(bench.reference(job.scan_sql(path)))}


def _against_peers(bench: Bench, job: Job, beside: str | None = None) -> Row:
    path = bench.data[job.file]
    heats = bench.race(job, run_rocql(bench.binary, job.sql(path), repeats=1))
    finalists = {name: partial(PEERS[name], job, path) for name in sorted(heats, key=heats.__getitem__)[:1]}
    run, gain, peers = bench.contest(["--format", "json", "-c", job.sql(path)], dict(finalists))
    row = {**usage_cells(run), **gain}
    target = BLANK
    if job.speedup:
        target = target_cell(
            f"{job.speedup:g}x", not peers or min(peers.values()) >= job.speedup * run.seconds
        )
    elif job.seconds:
        target = target_cell(f"{job.seconds:g} s", run.seconds <= job.seconds)
    if beside:
        row[f"{beside} s"] = seconds_cell(heats.get(beside))
    return {**row, **versus_cells(run.seconds, peers), "target": target}


def main(bench: Bench) -> Iterator[Row]:
    """The everyday jobs."""
    return bench.rows((job.name, partial(_against_peers, bench, job)) for job in jobs.MAIN)


def light(bench: Bench) -> Iterator[Row]:
    """Metrics that the peers compute as plain sums."""
    return bench.rows((job.name, partial(_against_peers, bench, job)) for job in jobs.LIGHT)


def clauses(bench: Bench) -> Iterator[Row]:
    """AUC by segment with one thing added."""

    def varied(select: str, rest: str) -> Row:
        groups = f"SELECT {select} FROM {quoted(bench.data['preds.parquet'])} {rest}"
        run, gain, _ = bench.contest(["--format", "json", "-c", groups], {})
        return {**usage_cells(run), **gain}

    return bench.rows((name, partial(varied, *parts)) for name, parts in jobs.CLAUSES.items())


def shapes(bench: Bench) -> Iterator[Row]:
    """Awkward data: AUC in 20 segments unless stated."""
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
            "target": target_cell(f"{job.cost:g}x", cost <= job.cost) if job.cost else BLANK,
            "scikit-learn s": seconds_cell(peers.get("scikit-learn")),
            **versus_cells(run.seconds, peers),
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
        blanks = dict.fromkeys([*(["baseline s", "gain"] if bench.baseline else []), "DuckDB s"], BLANK)
        return {
            **usage_cells(run),
            **blanks,
            **versus_cells(run.seconds, {}),
            "target": target_cell("1 s", run.seconds <= 1),
        }

    texts = [(job.name, partial(_against_peers, bench, job, beside="DuckDB")) for job in jobs.FILES]
    return bench.rows([*texts, (folder, open_folder)])


def planning(bench: Bench) -> Iterator[Row]:
    """What a table's other files and columns cost, against a table that has fewer."""

    def compared(larger: Run, smaller: Run, target: str, limit: float) -> Row:
        return {
            "rocql s": seconds_cell(larger.seconds),
            "with fewer s": seconds_cell(smaller.seconds),
            "target": target_cell(target, larger.seconds <= limit),
        }

    def one_day(name: str, folder: str) -> Row:
        select, day = "SELECT count(*) AS n, auc(y, p) AS m FROM", "2024-03-01"
        pruned = run_rocql(bench.binary, f"{select} {quoted(bench.data[folder])} WHERE day = '{day}'")
        alone = run_rocql(bench.binary, f"{select} {quoted(bench.data[folder] / f'day={day}')}")
        if pruned.rows != alone.rows:
            bench.fail(name, f"the filter gives {pruned.rows}, and the folder alone {alone.rows}")
        return compared(pruned, alone, "2x + 0.05 s", 2 * alone.seconds + 0.05)

    def all_columns() -> Row:
        paths = (bench.data[f"wide-{width}.parquet"] for width in WIDTHS)
        narrow, wide = (run_rocql(bench.binary, f"SELECT * FROM {quoted(path)}") for path in paths)
        return compared(wide, narrow, "10x", 10 * narrow.seconds)

    days = {f"one of {DAYS:,} day folders, {kind}": f"days-{kind.lower()}" for kind in ("Parquet", "CSV")}
    pruned = [(name, partial(one_day, name, folder)) for name, folder in days.items()]
    return bench.rows([*pruned, (f"SELECT * of {WIDTHS[1]:,} columns, against {WIDTHS[0]}", all_columns)])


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
            "1x rows s": seconds_cell(tenth.seconds),
            "10x rows s": seconds_cell(free.seconds),
            "growth (target 12x)": target_cell(f"{growth:.1f}x", growth <= 12),
            "peak MiB (target in few groups 16 B a row + 150)": target_cell(f"{free.peak_mib:.0f}", lean),
            "limited s": seconds_cell(limited.seconds),
            "slowdown (target 3x)": target_cell(f"{slowdown:.1f}x", slowdown <= 3),
            "limited peak MiB (target 512)": target_cell(f"{limited.peak_mib:.0f}", limited.peak_mib <= 512),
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
        return usage_cells(run)

    return bench.rows([(name, rolling)])


def output(bench: Bench) -> Iterator[Row]:
    """Saving five columns of a quarter of the rows, and the report and the ROC plot of them all."""
    path = bench.data["preds.parquet"]
    rows = bench.data["quarter.parquet"]
    sinks = {"csv": "sink_csv", "jsonl": "sink_ndjson", "parquet": "sink_parquet"}

    def saved(extension: str, arguments: list[str]) -> Row:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"result.{extension}")
            run, gain, peers = bench.contest([*arguments, "-o", str(file)], copies(file.with_stem("copy")))
            size = f"{file.stat().st_size / 2**20:.1f}"
            return {**usage_cells(run), **gain, "file MiB": size, **versus_cells(run.seconds, peers)}

    def copies(file: Path) -> dict[str, Callable[[], object]]:
        if bench.no_peers or (sink := sinks.get(file.suffix[1:])) is None:
            return {}
        return {
            "DuckDB": lambda: duckdb.execute(f"COPY (FROM {quoted(rows)}) TO {quoted(file)}"),
            "Polars": lambda: getattr(pl.scan_parquet(rows), sink)(file),
        }

    report = ["report", str(path), "--label", "y", "--score", "p", "--score", "p_new", "--by", "segment"]
    commands = {
        **{kind: ["-c", f"FROM {quoted(rows)}"] for kind in (*sinks, "tsv", "json", "md")},
        "svg": ["-c", f"SELECT segment, roc_curve(y, p) FROM {quoted(path)} GROUP BY segment"],
        "html": report,
    }
    return bench.rows((f".{kind}", partial(saved, kind, line)) for kind, line in commands.items())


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
        yield dict(zip(columns, ("NumPy", str(bits), seconds_cell(seconds)), strict=True))
