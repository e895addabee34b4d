-- Can the scores be taken at face value, as probabilities?
--
-- If so, positive_rate is close to mean_score in every bin. A lower rate means that the model
-- overstates the risk there. Bins have equal widths, so those with a small n are noisy.
SELECT calibration_curve(y, p, 10) FROM preds;

-- Errors in one segment can hide in the whole. ece is the mean gap between the two columns above,
-- weighted by n; noise alone makes it larger in a small segment. The worst segment comes first.
SELECT segment, count(*) AS n, avg(p) AS mean_score, avg(y) AS positive_rate, ece(y, p, 10) AS ece
FROM preds
GROUP BY segment
ORDER BY ece DESC, segment;
