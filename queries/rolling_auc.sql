-- When did the partner segment's ranking start to slip?
--
-- Each day's AUC pools the rows of that day and the six before it; it is not a mean of daily AUCs.
-- A sudden change therefore takes a week to show in full, and neighbouring days share most of their
-- noise. The challenger, on the same rows, shows whether the cases just became harder to rank.
WITH rolling AS (
    SELECT DISTINCT day,
           count(*) OVER week AS n,
           auc(y, p) OVER week AS champion,
           auc(y, p_new) OVER week AS challenger
    FROM preds
    WHERE segment = 'partner'
    WINDOW week AS (ORDER BY day RANGE BETWEEN INTERVAL '6 days' PRECEDING AND CURRENT ROW)
)
-- The days are picked afterwards, so that the first of them has a whole week behind it.
SELECT * FROM rolling WHERE day BETWEEN '2026-03-25' AND '2026-04-14' ORDER BY day;
