-- If cases are worked from the highest score down, how many positives does each tenth find?
--
-- Bin 1 has the highest scores. positive_rate should fall from each bin to the next, and lift is
-- that rate over the overall one. tpr, fpr and ks are cumulative: tpr is the share of all positives
-- in this bin and those above. Tied scores stay together, so bins may differ in size.
SELECT gains_table(y, p, 10) FROM preds;
