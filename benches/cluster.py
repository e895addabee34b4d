"""Workers on loopback. Needs Linux, to pin them to cores and to count what they send."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import jobs
from harness import Bench, Row, seconds_cell
from jobs import Job
from measure import RocqlError, run_rocql
from race import agree

REPEATS = 3
JOBS = [job for job in jobs.MAIN if job.file == "preds.parquet" and len(job.columns) == 2]


@contextmanager
def _worker(binary: Path, core: int) -> Iterator[str]:
    command = ["taskset", "-c", str(core), str(binary), "worker", "--listen", "127.0.0.1:0", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if not line.startswith("Listening on "):
                raise RocqlError(f"a worker did not start: {line}")
            yield line.split()[-1]
        finally:
            process.kill()


def _loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def cluster(bench: Bench) -> Iterator[Row]:
    """One-thread workers, each on its own core, and all bytes sent between them and the shell."""
    os.environ["ROCQL_TOKEN"] = secrets.token_hex()
    cores = sorted(os.sched_getaffinity(0))

    def on_workers(job: Job) -> Row:
        sql = job.sql(bench.data[job.file])
        alone = run_rocql(bench.binary, sql, "--threads", "1", repeats=REPEATS)
        runs = []
        for count in (1, 2):
            with ExitStack() as stack:
                urls = [stack.enter_context(_worker(bench.binary, core)) for core in (2 * cores)[:count]]
                before = _loopback_bytes()
                runs.append(run_rocql(bench.binary, sql, "--workers", ",".join(urls), repeats=REPEATS))
                sent = (_loopback_bytes() - before) / REPEATS
        if not all(agree(run.rows[0]["m"], alone.rows[0]["m"]) for run in runs):
            bench.fail(job.name, f"workers say {[run.rows for run in runs]}, and no workers {alone.rows}")
        return {
            "one thread, no workers s": seconds_cell(alone.seconds),
            "one worker s": seconds_cell(runs[0].seconds),
            "two workers s": seconds_cell(runs[1].seconds),
            "speed-up": f"{runs[0].seconds / runs[1].seconds:.1f}x",
            "bytes a row, two workers": f"{sent / bench.data.rows:.2f}",
        }

    return bench.rows((job.name, partial(on_workers, job)) for job in JOBS)
