-- Have the scores drifted since the reference period, January and February?
--
-- PSI compares a month's scores with the reference's deciles, and needs no labels. Zero means the
-- same shares, and noise alone gives more in a small segment than in a large one. Read down each
-- column for a step that lasts; drift in one segment may hardly show overall.
WITH recent AS (
    SELECT to_char(day, '%Y-%m') AS month, segment, p FROM preds WHERE day >= '2026-03-01'
),
-- Every month gets its own copy of the reference rows.
compared AS (
    SELECT month, segment, p, true AS is_current FROM recent
    UNION ALL
    SELECT month, segment, p, false
    FROM preds CROSS JOIN (SELECT DISTINCT month FROM recent) AS months
    WHERE day < '2026-03-01'
)
SELECT month,
       psi(is_current, p, 10) AS overall,
       psi(is_current, p, 10) FILTER (WHERE segment = 'retail') AS retail,
       psi(is_current, p, 10) FILTER (WHERE segment = 'online') AS online,
       psi(is_current, p, 10) FILTER (WHERE segment = 'business') AS business,
       psi(is_current, p, 10) FILTER (WHERE segment = 'partner') AS partner,
       psi(is_current, p, 10) FILTER (WHERE segment = 'mortgage') AS mortgage
FROM compared
GROUP BY month
ORDER BY month;
