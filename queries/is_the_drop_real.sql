-- The partner segment's AUC fell in April. Is the drop real, or sampling noise?
--
-- First, each period's AUC with DeLong's 95% interval. Intervals that do not meet show a real
-- change, but intervals that overlap do not rule one out.
SELECT CASE WHEN day < '2026-04-01' THEN 'before April' ELSE 'from April' END AS period,
       count(*) AS n,
       auc_ci(y, p)
FROM preds
WHERE segment = 'partner'
GROUP BY period
ORDER BY period;

-- Then the change itself, with the other segments for comparison. The periods share no rows, so
-- their variances add; auc_compare is for two scores on the same rows. A change is more than noise
-- if its 95% interval excludes zero. Ask for a wider margin when the segment or the date was picked
-- by looking at the data, or when rows are not independent.
WITH periods AS (
    SELECT segment,
           auc_ci(y, p) FILTER (WHERE day < '2026-04-01') AS earlier,
           auc_ci(y, p) FILTER (WHERE day >= '2026-04-01') AS later
    FROM preds
    GROUP BY segment
),
changes AS (
    SELECT segment,
           earlier['auc'] AS auc_before,
           later['auc'] AS auc_after,
           later['auc'] - earlier['auc'] AS change,
           sqrt(earlier['se'] ^ 2 + later['se'] ^ 2) AS se
    FROM periods
)
SELECT segment, auc_before, auc_after, change,
       change - 1.96 * se AS lower, change + 1.96 * se AS upper, change / se AS z
FROM changes
ORDER BY z, segment;
