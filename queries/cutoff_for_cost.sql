-- A missed positive costs five times as much as a false alarm. Where should the cutoff be?
--
-- Flag the rows with p >= threshold. A NULL threshold would mean that flagging nothing is cheapest.
-- For calibrated probabilities, expect a threshold near fp_cost / (fp_cost + fn_cost).
SELECT cutoff_min_cost(y, p, fp_cost => 1, fn_cost => 5) FROM preds WHERE day < '2026-04-01';

-- A cutoff looks best on the rows that chose it, so price it on later ones. It is worth having if
-- its cost per row is below that of both rules that need no model.
WITH chosen AS (
    SELECT cutoff_min_cost(y, p, 1, 5)['threshold'] AS threshold FROM preds WHERE day < '2026-04-01'
),
later AS (
    SELECT threshold, count(*) AS n, confusion(y, coalesce(p >= threshold, false)) AS c
    FROM preds CROSS JOIN chosen
    WHERE day >= '2026-04-01'
    GROUP BY threshold
)
SELECT threshold,
       (c['fp'] + 5 * c['fn']) / n AS cost_at_cutoff,
       5 * (c['tp'] + c['fn']) / n AS cost_flagging_none,
       (c['fp'] + c['tn']) / n AS cost_flagging_all
FROM later;
