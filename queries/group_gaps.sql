-- With one cutoff for everyone, do the model's mistakes fall evenly on the groups?
--
-- tpr is the share of a group's positives that are flagged, and fpr that of its negatives. The gaps
-- are against the largest group, whose own are NULL. Equal opportunity asks for a tpr_gap near zero,
-- and equalised odds for both gaps. A gap smaller than its margin, half a confidence interval, may be
-- noise. Even a calibrated model has gaps when the groups' base rates differ.
WITH rates AS (
    SELECT segment, count(*) AS n, sum(y) AS positives, tpr(y, p >= 0.5) AS tpr, fpr(y, p >= 0.5) AS fpr
    FROM preds
    GROUP BY segment
),
groups AS (
    SELECT *, tpr * (1 - tpr) / positives AS tpr_variance, fpr * (1 - fpr) / (n - positives) AS fpr_variance
    FROM rates
),
largest AS (
    SELECT * FROM groups ORDER BY n DESC, segment LIMIT 1
)
SELECT g.segment,
       g.n,
       g.tpr,
       g.tpr - l.tpr AS tpr_gap,
       1.96 * sqrt(g.tpr_variance + l.tpr_variance) AS tpr_margin,
       g.fpr,
       g.fpr - l.fpr AS fpr_gap,
       1.96 * sqrt(g.fpr_variance + l.fpr_variance) AS fpr_margin
FROM groups AS g LEFT JOIN largest AS l ON g.segment <> l.segment
ORDER BY g.n DESC, g.segment;
