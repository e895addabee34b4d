-- Does the model put each user's own items in the right order?
--
-- Pooled AUC also rewards telling users apart, which does not help to rank one user's feed. GAUC is
-- the mean of the users' own AUCs, weighted by their impressions. A user with one class has a NULL
-- AUC and must leave the denominator too; users_scored shows how many remain.
WITH per_user AS (
    SELECT user_id, count(*) AS impressions, auc(y, p) AS auc FROM preds GROUP BY user_id
)
SELECT count(*) AS users,
       count(auc) AS users_scored,
       sum(auc * impressions) / sum(impressions) FILTER (WHERE auc IS NOT NULL) AS gauc,
       avg(auc) AS unweighted_mean,
       (SELECT auc(y, p) FROM preds) AS pooled_auc
FROM per_user;
