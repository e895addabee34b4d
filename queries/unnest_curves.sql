-- What share of each segment's positives lies in its top three deciles?
--
-- A table or a curve is a list of structs. unnest makes a row of each item, and ['name'] reads a
-- field, so it can be filtered and joined like any table. captured is the share down to that bin.
WITH tables AS (
    SELECT segment, gains_table(y, p, 10) AS gains FROM preds GROUP BY segment
),
deciles AS (
    SELECT segment, unnest(gains) AS decile FROM tables
)
SELECT segment, decile['bin'] AS bin, decile['min_score'] AS min_score, decile['lift'] AS lift, decile['tpr'] AS captured
FROM deciles
WHERE decile['bin'] <= 3
ORDER BY segment, bin;

-- How many positives can be caught within each limit on the false positive rate? Each row is the
-- last point of the ROC curve within its limit.
WITH curve AS (
    SELECT roc_curve(y, p) AS roc FROM preds
),
vertices AS (
    SELECT unnest(roc) AS vertex FROM curve
)
SELECT max_fpr, min(vertex['threshold']) AS threshold, max(vertex['tpr']) AS tpr
FROM vertices JOIN (VALUES (0.01), (0.05), (0.1), (0.2)) AS limits (max_fpr) ON vertex['fpr'] <= max_fpr
GROUP BY max_fpr
ORDER BY max_fpr;
