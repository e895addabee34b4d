"""The Python package, on data that is already in memory."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import polars as pl
import rapidstats.metrics as rapid
import scors
from sklearn.metrics import roc_auc_score

from harness import Bench, Row, target_cell, versus_cells
from jobs import Job
from measure import timed
from peers import FRAME_PEERS
from race import agree

Call = Callable[[], float | None]
ARRAY_PEERS = {"scors": scors.roc_auc, "rapidstats": rapid.roc_auc, "scikit-learn": roc_auc_score}


def python(bench: Bench) -> Iterator[Row]:
    """AUC from Python, warm, on arrays and frames in memory."""
    import rocql  # Only this suite and the sweep need it built.

    @cache
    def frame() -> pl.DataFrame:
        return pl.read_parquet(bench.data["preds.parquet"], columns=["segment", "campaign", "y", "p"])

    def race(ours: Call, peers: dict[str, Call], speedup: float, calls: int = 1) -> Row:
        def repeated(call: Call) -> tuple[float, float | None]:
            return timed(lambda: [call() for _ in range(calls)][-1], repeat_under=5)

        seconds, answer = repeated(ours)
        times = {}
        for name, peer in {} if bench.no_peers else peers.items():
            times[name], theirs = repeated(peer)
            if theirs is None or not agree(answer, theirs):
                bench.fail("python", f"rocql says {answer}, {name} says {theirs}")
        met = all(theirs >= speedup * seconds for theirs in times.values())
        target = target_cell(f"{speedup:g}x", met)
        return {"rocql s": f"{seconds:.3f}", **versus_cells(seconds, times), "target": target}

    def on_arrays(rows: int, speedup: float, calls: int) -> Row:
        y, p = (frame()[column].head(rows).to_numpy() for column in "yp")
        peers: dict[str, Call] = {name: partial(peer, y, p) for name, peer in ARRAY_PEERS.items()}
        return race(partial(rocql.auc, y, p), peers, speedup, calls)

    def grouped(by: str) -> Row:
        job = Job("auc", by=by)
        peers: dict[str, Call] = {name: partial(peer, job, frame()) for name, peer in FRAME_PEERS.items()}
        return race(lambda: rocql.sql(job.sql("preds"), preds=frame()).to_list()[0]["m"], peers, 5)

    return bench.rows(
        [
            ("rocql.auc on NumPy arrays", partial(on_arrays, bench.data.rows, 10, 1)),
            ("1,000 calls on 1,000 rows", partial(on_arrays, 1000, 1, 1000)),
            ("rocql.sql on a polars frame, 20 segments", partial(grouped, "segment")),
            ("rocql.sql on a polars frame, 5,000 groups", partial(grouped, "campaign")),
        ]
    )
