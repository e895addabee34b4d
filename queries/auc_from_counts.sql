-- Only counts of positives and negatives at each score were kept. What is the AUC?
--
-- Make one row for each score and class, and pass its count as the weight. The answer equals that
-- from the raw rows, as the last column shows, so long as the scores were not rounded or binned
-- before counting. High points mean good, so the score is negated.
WITH counts AS (
    SELECT points, sum(y) AS positives, sum(1 - y) AS negatives FROM preds GROUP BY points
),
weighted AS (
    SELECT true AS y, points, positives AS n FROM counts
    UNION ALL
    SELECT false, points, negatives FROM counts
)
SELECT sum(n) AS cases,
       count(DISTINCT points) AS scores,
       auc(y, -points, weight => n) AS auc_from_counts,
       (SELECT auc(y, -points) FROM preds) AS auc_from_rows
FROM weighted;
