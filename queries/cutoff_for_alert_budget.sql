-- Only so many alerts can be reviewed in a month. Which cutoff fills that budget, and what does it catch?
--
-- The last argument of cutoff_at_top is the budget. Flag the rows with p >= threshold: precision is
-- the share of alerts that are right, and recall the share of positives caught. Ties are never
-- split, so tp + fp may fall short of the budget.
SELECT cutoff_at_top(y, p, 500) FROM preds WHERE day < '2026-02-01';

-- Does January's cutoff hold? If the alerts outgrow the budget while precision falls, scores have
-- risen and the risk has not.
WITH chosen AS (
    SELECT cutoff_at_top(y, p, 500)['threshold'] AS threshold FROM preds WHERE day < '2026-02-01'
)
SELECT to_char(day, '%Y-%m') AS month,
       count(*) FILTER (WHERE p >= threshold) AS alerts,
       precision(y, p >= threshold) AS precision,
       recall(y, p >= threshold) AS recall
FROM preds CROSS JOIN chosen
GROUP BY month
ORDER BY month;
