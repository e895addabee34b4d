-- Does the challenger, p_new, rank better than the champion, p, overall and in every segment?
--
-- auc_compare is DeLong's paired test. diff is the challenger's AUC less the champion's, and a small
-- p_value says that chance is a poor explanation for it. With many rows even a trivial gain is
-- significant, so judge the size of diff too. The p-values are not adjusted for multiple tests.
WITH tests AS (
    SELECT segment, auc_compare(y, p_new, p) AS test FROM preds GROUP BY ROLLUP (segment)
)
SELECT coalesce(segment, 'all') AS segment, test
FROM tests
ORDER BY segment = 'all', segment;

-- AUC sees only the order. Log loss and the Brier score judge the probabilities too; lower is better.
WITH scores AS (
    SELECT 'champion' AS model, y, p FROM preds
    UNION ALL
    SELECT 'challenger', y, p_new FROM preds
)
SELECT model, auc(y, p) AS auc, average_precision(y, p) AS average_precision,
       log_loss(y, p) AS log_loss, brier(y, p) AS brier
FROM scores
GROUP BY model
ORDER BY model DESC;
