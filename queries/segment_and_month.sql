-- How well does the model rank in each segment, month by month?
--
-- auc is the chance that a positive outscores a negative; ks is the widest lead of TPR over FPR.
-- Read down each segment for a step, and trust months with few positives less. The 'all' rows are
-- computed from the pooled predictions: they are not averages of the rows above them.
WITH dated AS (
    SELECT segment, to_char(day, '%Y-%m') AS month, y, p FROM preds
),
metrics AS (
    SELECT segment, month, count(*) AS n, sum(y) AS positives, auc(y, p) AS auc, ks(y, p) AS ks
    FROM dated
    GROUP BY ROLLUP (segment, month)
)
SELECT coalesce(segment, 'all') AS segment, coalesce(month, 'all') AS month, n, positives, auc, ks
FROM metrics
ORDER BY segment = 'all', segment, month;
