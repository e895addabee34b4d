"""The questions put to rocql and its peers, and the targets.

Each job ends in the mean of its per-group results, so that printing costs nothing and answers compare.
"""

from dataclasses import dataclass, replace
from pathlib import Path

BINARY = ["precision", "recall", "specificity", "fpr", "f1"]
ANY_CLASSES = ["accuracy", "balanced_accuracy", "mcc", "cohen_kappa"]
AVERAGED = [f"{m}_{a}" for m in ("precision", "recall", "f1") for a in ("macro", "weighted", "micro")]

# Each metric as one number in rocql's SQL; {} stands for the job's columns.
CLASS_METRICS = {
    "confusion": "confusion({})['tp']",
    **{name: name + "({})" for name in BINARY + ANY_CLASSES + AVERAGED},
    "fbeta": "fbeta({}, 2)",
    "classification_report": "classification_report({})[1]['f1']",
}
SCORE_METRICS = {
    **{name: name + "({})" for name in ("auc", "gini", "ks", "ks_abs", "average_precision")},
    "partial_auc": "partial_auc({}, 0.1)",
    "gains_table": "gains_table({}, 10)[1]['lift']",
    "psi": "psi({}, 10)",
    "auc_ci": "auc_ci({})['se']",
    "cutoff_ks": "cutoff_ks({})['threshold']",
    "cutoff_f1": "cutoff_f1({})['threshold']",
    "cutoff_at_fpr": "cutoff_at_fpr({}, 0.05)['threshold']",
    "cutoff_at_precision": "cutoff_at_precision({}, 0.6)['threshold']",
    "cutoff_at_recall": "cutoff_at_recall({}, 0.8)['threshold']",
    "cutoff_at_top": "cutoff_at_top({}, 100)['threshold']",
    "cutoff_min_cost": "cutoff_min_cost({}, 1, 5)['threshold']",
    "log_loss": "log_loss({})",
    "brier": "brier({})",
    "calibration_curve": "calibration_curve({}, 10)[1]['positive_rate']",
    "ece": "ece({}, 10)",
}
METRICS = {
    **CLASS_METRICS,
    **SCORE_METRICS,
    "auc_compare": "auc_compare({})['z']",
    "roc_curve": "roc_curve({})[2]['tpr']",
    "pr_curve": "pr_curve({})[1]['recall']",
    "auc+ks": "auc({0}) + ks({0})",
    "five": "auc({0}) + ks({0}) + gini({0}) + average_precision({0}) + gains_table({0}, 10)[1]['lift']",
}
TEXT_CLASSES = ("kind", "guess")
FLAGGED = "p >= 0.5"


@dataclass(frozen=True)
class Job:
    name: str
    metric: str = "auc"
    columns: tuple[str, ...] = ("y", "p")
    by: str | None = "segment"
    file: str = "preds.parquet"
    # Targets: times faster than the fastest peer, at most so many seconds, at most so many times auc.
    speedup: float | None = None
    seconds: float | None = None
    cost: float | None = None

    @property
    def group_by(self) -> str:
        return f"GROUP BY {self.by}" if self.by else ""

    @property
    def weighted(self) -> bool:
        return "w" in self.columns

    @property
    def few_scores(self) -> bool:
        return "points" in self.columns or self.file in (
            "rounded.parquet",
            "rounded32.parquet",
            "heavy.parquet",
        )

    def sql(self, path: Path | str) -> str:
        """On a file, or on the table of that name."""
        call = METRICS[self.metric].format(", ".join(column for column in self.columns if column != "w"))
        # The weight follows any constants.
        return self._mean(call.replace(")", ", w)") if self.weighted else call, path)

    def scan_sql(self, path: Path | str) -> str:
        """The same columns and groups with no rocql function, which leaves DataFusion's own plan."""
        terms = (f"octet_length({c})" if c in TEXT_CLASSES else c for c in self.columns)
        return self._mean(" + ".join(f"sum({term})" for term in terms), path)

    def _mean(self, value: str, path: Path | str) -> str:
        source = quoted(path) if isinstance(path, Path) else path
        return f"SELECT avg(m) AS m FROM (SELECT {value} AS m FROM {source} {self.group_by})"


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


MAIN = [
    Job("auc, no groups", by=None, speedup=14),
    Job("auc, 20 segments", speedup=9),
    Job("auc, 5,000 groups", by="campaign", speedup=6.5),
    Job("auc, 1M shuffled groups", by="user_id", speedup=5),
    Job("auc, float32, 3% positive, 20 segments", columns=("click", "p32"), speedup=10),
    Job("auc and ks, 20 segments", "auc+ks", speedup=11),
    Job("auc, 550 integer scores, 20 segments", columns=("y", "points"), speedup=2.5),
    Job("f1, 20 segments", "f1", ("y", "pred"), speedup=3),
    Job("auc with weights, 20 segments", columns=("y", "p", "w"), speedup=2),
    Job("auc with weights, 1M groups", columns=("y", "p", "w"), by="user_id"),
    Job("auc_compare, 20 segments", "auc_compare", ("y", "p", "p_new")),
    Job("auc, 10,000-row file, 20 segments", file="small.parquet", seconds=0.03),
]

LIGHT = [
    Job(f"{metric}({', '.join(columns)}), {groups}", metric, columns, by, speedup=1.5)
    for metric, columns in [("f1", ("y", FLAGGED)), ("log_loss", ("y", "p"))]
    for by, groups in [
        (None, "no groups"),
        ("segment", "20 segments"),
        ("campaign", "5,000 groups"),
        ("user_id", "1M groups"),
    ]
]

# The select list, and what follows the table.
CLAUSES = {
    "nothing": ("auc(y, p)", "GROUP BY segment"),
    "a WHERE that keeps 90%": ("auc(y, p)", "WHERE day >= '2025-01-10' GROUP BY segment"),
    "a second key": ("auc(y, p)", "GROUP BY segment, day"),
    "a computed label": ("auc(pred = 1, p_new)", "GROUP BY segment"),
    "count(*)": ("auc(y, p), count(*)", "GROUP BY segment"),
    "ROLLUP": ("auc(y, p)", "GROUP BY ROLLUP (segment)"),
}

SHAPES = [
    Job("one group with 90% of the rows", file="giant.parquet", speedup=2),
    Job("5,000 Zipf-sized groups", by="campaign", file="zipf.parquet", speedup=2),
    Job("sorted by group", file="by-group.parquet", speedup=2),
    Job("sorted by score", file="by-score.parquet", speedup=2),
    Job("saturated near 0 and 1", file="saturated.parquet", speedup=2),
    Job("rounded to 3 decimals", file="rounded.parquet", speedup=2),
    Job("logits", file="logits.parquet", speedup=2),
    Job("float32, rounded to 4 decimals", file="rounded32.parquet", speedup=2),
    Job("heavy-tailed integer scores", file="heavy.parquet", speedup=2),
    Job("1M users in order, zstd", by="user_id", file="by-user.parquet", speedup=2),
    Job("row groups of 10,000", file="small-groups.parquet", speedup=2),
    Job("zstd", file="zstd.parquet", speedup=2),
    Job("written by polars, 5,000 text groups", by="campaign", file="foreign.parquet", speedup=2),
    Job("written by polars, 1M sparse ids", by="user_id", file="foreign.parquet", speedup=2),
    Job("written by polars, f1, no groups", "f1", ("y", "pred"), None, "foreign.parquet"),
    Job("written by polars, brier, 1M sparse ids", "brier", by="user_id", file="foreign.parquet"),
]

FILES = [
    Job("auc, CSV", file="preds.csv", speedup=2),
    Job("auc, gzip CSV", file="preds.csv.gz"),
    Job("auc, semicolon CSV", file="semicolon.csv"),
    Job("auc, JSON Lines", file="preds.jsonl"),
    Job("auc, Arrow IPC", file="preds.arrow"),
]

_FUNCTIONS = [
    *(Job(name, name, cost=None if name == "auc" else 2) for name in SCORE_METRICS),
    Job("auc_compare", "auc_compare", ("y", "p", "p_new"), cost=5),
    Job("auc, ks, gini, average_precision and gains_table", "five", cost=1.5),
    *(Job(name, name, ("y", "pred"), cost=2) for name in CLASS_METRICS),
    *(
        Job(f"{name}, 1,000 text classes", name, TEXT_CLASSES, cost=2)
        for name in ("f1_macro", "accuracy", "mcc")
    ),
]
FUNCTIONS = [
    replace(job, name=f"{job.name}, {groups}", by=by)
    for by, groups in [("segment", "20 segments"), ("campaign", "5,000 groups")]
    for job in _FUNCTIONS
]
