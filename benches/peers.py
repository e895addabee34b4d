"""Each peer's quickest known way to do a job, from the file to the answer. None means that it has none."""

import math
import statistics
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import chdb
import duckdb
import polars as pl
import polars_ds as pds
import rapidstats.metrics as rapid
import scors
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from jobs import AVERAGED, CLASS_METRICS, FLAGGED, TEXT_CLASSES, Job, quoted

Source: TypeAlias = Path | pl.DataFrame
Peer = Callable[[Job, Path], float | None]
Metrics = dict[str, Callable[..., Any]]

duckdb.execute("SET enable_progress_bar = false")
warnings.filterwarnings("ignore", module="sklearn")

# Metrics that are one expression over plain sums, in SQL that ClickHouse and DuckDB both take.
SUMS = {
    "confusion": "sum({y} * {p})",
    "precision": "sum({y} * {p}) / nullif(sum({p}), 0)",
    "recall": "sum({y} * {p}) / nullif(sum({y}), 0)",
    "specificity": "sum((1 - {y}) * (1 - {p})) / nullif(sum(1 - {y}), 0)",
    "fpr": "sum((1 - {y}) * {p}) / nullif(sum(1 - {y}), 0)",
    "f1": "2 * sum({y} * {p}) / nullif(sum({y}) + sum({p}), 0)",
    "fbeta": "5 * sum({y} * {p}) / nullif(4 * sum({y}) + sum({p}), 0)",
    "accuracy": "avg(CAST({y} = {p} AS INTEGER))",
    "brier": "avg(({y} - {p}) * ({y} - {p}))",
    "log_loss": "-avg(ln(CASE WHEN {y} = 1 THEN {p} ELSE 1 - {p} END))",
}


def _portable_sql(job: Job, source: str) -> str | None:
    y, p = (f"CAST({column} AS TINYINT)" if column == FLAGGED else column for column in job.columns[:2])
    if job.metric in SUMS:
        return (
            f"SELECT avg(m) FROM (SELECT {SUMS[job.metric].format(y=y, p=p)} m FROM {source} {job.group_by})"
        )
    if job.metric not in ("auc", "auc+ks"):
        return None
    key, part = (f"{job.by},", f"PARTITION BY {job.by}") if job.by else ("", "")
    pos, total = (f"sum({y} * w)", "sum(w)") if job.weighted else (f"sum({y})", "count(*)")
    totals = ks = ""
    if job.metric == "auc+ks":
        totals = f", sum(pos) OVER up cpos, sum(pos) OVER ({part}) n1, sum(neg) OVER ({part}) n0"
        ks = "+ max(cneg / n0 - cpos / n1)"
    return f"""
        WITH t AS (SELECT {key} {p} s, CAST({pos} AS DOUBLE) pos, CAST({total} - {pos} AS DOUBLE) neg
                   FROM {source} GROUP BY {key} {p}),
             c AS (SELECT *, sum(neg) OVER up cneg {totals}
                   FROM t WINDOW up AS ({part} ORDER BY s ROWS UNBOUNDED PRECEDING))
        SELECT avg(m) FROM (
            SELECT sum(pos * (cneg - neg / 2)) / nullif(sum(pos) * sum(neg), 0) {ks} m
            FROM c {job.group_by})"""


def _duckdb(job: Job, path: Path) -> float | None:
    sql = _portable_sql(job, quoted(path))
    # It reads Arrow files only with an extension that it would download.
    return float(duckdb.sql(sql).fetchall()[0][0]) if sql and path.suffix != ".arrow" else None


def _separator(path: Path) -> str:
    return ";" if path.name == "semicolon.csv" else ","


def _chdb(sql: str, path: Path) -> float:
    return float(str(chdb.query(f"{sql} SETTINGS format_csv_delimiter = '{_separator(path)}'", "CSV")))


def _clickhouse_sql(job: Job, path: Path) -> float | None:
    sql = _portable_sql(job, f"file({quoted(path)})")
    return _chdb(sql, path) if sql else None


def _clickhouse(job: Job, path: Path) -> float | None:
    y, p = job.columns[:2]
    arrays = f"groupArray({p}), groupArray({y})"
    auc, ks = f"arrayROCAUC({arrays})", f"kolmogorovSmirnovTest('two-sided', 'asymp')({p}, {y}).1"
    # Every peer's KS is two-sided. It equals `ks` only in large groups, where the model is never reversed.
    value = {
        "auc": auc,
        "gini": f"2 * {auc} - 1",
        "ks_abs": ks,
        "auc+ks": f"{auc} + {ks}",
        "average_precision": f"if(min({y}) < max({y}), arrayAUCPR({arrays}), nan)",
    }.get(job.metric)
    if value is None or job.weighted:
        return None
    groups = f"SELECT {value} m FROM file({quoted(path)}) {job.group_by}"
    try:
        return _chdb(f"SELECT avgIf(m, isFinite(m)) FROM ({groups})", path)
    except Exception as error:
        if "both samples to be non empty" in str(error):  # its KS refuses a group with one class
            return None
        raise


def _scan(path: Source) -> pl.LazyFrame:
    if not isinstance(path, Path):
        return path.lazy()
    if path.suffix == ".arrow":
        return pl.scan_ipc(path)
    if path.suffix == ".parquet":
        return pl.scan_parquet(path)
    return pl.scan_ndjson(path) if path.suffix == ".jsonl" else pl.scan_csv(path, separator=_separator(path))


def _aggregate(job: Job, path: Source, value: pl.Expr | None) -> float | None:
    if value is None or job.weighted:
        return None
    frame = _scan(path).group_by(job.by).agg(m=value) if job.by else _scan(path).select(m=value)
    return float(frame.select(pl.col("m").fill_nan(None).mean()).collect().item())


def _polars(job: Job, path: Source) -> float | None:
    y, p = map(pl.sql_expr, job.columns[:2])
    n1 = y.sum().cast(pl.Float64)
    values = {
        "auc": ((p.rank("average") * y).sum() - n1 * (n1 + 1) / 2) / (n1 * (pl.len() - n1)),
        "f1": 2 * (y * p).sum() / (y.sum() + p.sum()),
    }
    return _aggregate(job, path, values.get(job.metric))


def _polars_ds(job: Job, path: Source) -> float | None:
    y, p = job.columns[:2]
    both_classes = pl.col(y).min() < pl.col(y).max()
    auc = pl.when(both_classes).then(pds.query_roc_auc(y, p))
    ks = pds.ks_2samp(y, p, is_binary=True).struct.field("statistic")
    values = {"auc": auc, "auc+ks": auc + ks, "log_loss": pds.query_log_loss(y, p)}
    return _aggregate(job, path, values.get(job.metric))


def _per_group(metrics: Metrics, job: Job, path: Source) -> float | None:
    """Polars reads and splits the file, and a library is called on each group."""
    metric = metrics.get(job.metric)
    if metric is None or job.by == "user_id":  # a million calls from Python take minutes
        return None
    columns = [pl.sql_expr(column) for column in job.columns]
    if job.columns == TEXT_CLASSES:  # scikit-learn is far quicker on codes than on text
        columns = [column.cast(pl.Categorical).to_physical() for column in columns]
    frame = _scan(path).select(*columns, *filter(None, [job.by])).collect()
    groups = frame.partition_by(job.by, include_key=False) if job.by else [frame]
    if job.metric not in (*CLASS_METRICS, "log_loss", "brier", "calibration_curve"):
        groups = [group for group in groups if 0 < group.to_series().sum() < len(group)]
    values = (metric(*group.get_columns()) for group in groups)
    return statistics.fmean(value for value in values if not math.isnan(value))


def _scors(function: Callable[..., float]) -> Callable[..., float]:
    def call(y: pl.Series, p: pl.Series, w: pl.Series | None = None) -> float:
        scores = p if p.dtype.is_float() else p.cast(pl.Float32)
        labels = y.cast(pl.Int8) if y.dtype.is_float() else y
        return function(labels.to_numpy(), scores.to_numpy(), weights=None if w is None else w.to_numpy())

    return call


SCORS: Metrics = {
    "auc": _scors(scors.roc_auc),
    "average_precision": _scors(scors.average_precision),
    "partial_auc": _scors(partial(scors.roc_auc, max_fpr=0.1)),
}

RAPIDSTATS: Metrics = {
    "auc": rapid.roc_auc,
    "auc+ks": lambda y, p: rapid.roc_auc(y, p) + rapid.max_ks(y, p),
    "ks_abs": rapid.max_ks,
    "average_precision": rapid.average_precision,
    "brier": rapid.brier_loss,
    "mcc": lambda y, p: rapid.confusion_matrix(y, p).mcc,
}


def _rapidstats(job: Job, path: Source) -> float | None:
    return None if job.columns == TEXT_CLASSES else _per_group(RAPIDSTATS, job, path)


def _gaps(y: pl.Series, p: pl.Series) -> Any:
    fpr, tpr, _ = sk.roc_curve(y, p)
    return tpr - fpr


SKLEARN: Metrics = {
    "auc": lambda y, p, w=None: sk.roc_auc_score(y, p, sample_weight=w),
    "gini": lambda y, p: 2 * sk.roc_auc_score(y, p) - 1,
    "ks": lambda y, p: _gaps(y, p).max(),
    "ks_abs": lambda y, p: abs(_gaps(y, p)).max(),
    "auc+ks": lambda y, p: sk.roc_auc_score(y, p) + _gaps(y, p).max(),
    "average_precision": sk.average_precision_score,
    "partial_auc": partial(sk.roc_auc_score, max_fpr=0.1),
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "calibration_curve": lambda y, p: calibration_curve(y, p, n_bins=10)[0][0],
    "confusion": lambda y, p: sk.confusion_matrix(y, p)[1, 1],
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "specificity": partial(sk.recall_score, pos_label=0),
    "fpr": lambda y, p: 1 - sk.recall_score(y, p, pos_label=0),
    "f1": sk.f1_score,
    "fbeta": partial(sk.fbeta_score, beta=2),
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "cohen_kappa": sk.cohen_kappa_score,
    "classification_report": lambda y, p: sk.classification_report(y, p, output_dict=True)["0"]["f1-score"],
    **{
        f"{metric}_{average}": partial(getattr(sk, f"{metric}_score"), average=average, zero_division=0)
        for metric, average in (name.split("_") for name in AVERAGED)
    },
}

FRAME_PEERS: dict[str, Callable[[Job, Source], float | None]] = {
    "rapidstats": _rapidstats,
    "scors": partial(_per_group, SCORS),
    "polars-ds": _polars_ds,
    "Polars": _polars,
    "scikit-learn": partial(_per_group, SKLEARN),
}
# The usual winners come first, so that the slow ones are seen to be slow after one run.
PEERS: dict[str, Peer] = {
    "ClickHouse": _clickhouse,
    "ClickHouse SQL": _clickhouse_sql,
    "DuckDB": _duckdb,
    **FRAME_PEERS,
}


def far_behind(job: Job) -> set[str]:
    """The peers that are not worth the wait on this job."""
    slow = {"scikit-learn"}
    if job.metric not in SUMS:
        slow.add("Polars")
        if not job.few_scores:  # the window query sorts a row for each distinct score
            slow.add("ClickHouse SQL")
            if job.file.endswith(".parquet"):  # on text files, DuckDB's reader is the point
                slow.add("DuckDB")
    if job.by == "user_id":
        slow.add("polars-ds")
    return slow
