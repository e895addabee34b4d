-- How well does a multi-class model tell each class from the rest?
--
-- Each class in turn is the positive one, scored by its own probability. The macro average counts
-- classes alike and the weighted one counts them by support, as scikit-learn's
-- roc_auc_score(multi_class='ovr') does.
WITH per_class AS (
    SELECT 'A' AS class, count(*) FILTER (WHERE grade = 'A') AS support, auc(grade = 'A', p_a) AS auc FROM preds
    UNION ALL
    SELECT 'B', count(*) FILTER (WHERE grade = 'B'), auc(grade = 'B', p_b) FROM preds
    UNION ALL
    SELECT 'C', count(*) FILTER (WHERE grade = 'C'), auc(grade = 'C', p_c) FROM preds
)
SELECT class, support, auc FROM per_class
UNION ALL
SELECT 'macro avg', sum(support), avg(auc) FROM per_class
UNION ALL
SELECT 'weighted avg', sum(support), sum(auc * support) / sum(support) FROM per_class
ORDER BY class;
