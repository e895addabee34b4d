//! Every path that rows can take to an answer, against counting all pairs.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use rocql::Session;
use rocql::datafusion::arrow::array::{Float64Array, Int8Array, Int64Array};

use crate::differential::run;
use crate::support::{batch, block_on, is_close, reals, register};

struct Row {
    group: i64,
    positive: bool,
    score: f64,
    weight: f64,
}

/// The weight of the negatives and of the positives at each distinct score.
type Scores = Vec<(f64, [f64; 2])>;

fn scores_by_group(rows: &[Row], weight: fn(&Row) -> f64) -> Vec<Scores> {
    let mut groups = BTreeMap::<i64, BTreeMap<u64, [f64; 2]>>::new();
    for row in rows {
        groups.entry(row.group).or_default().entry(row.score.to_bits()).or_default()[usize::from(row.positive)] +=
            weight(row);
    }
    let scores = |scores: BTreeMap<u64, [f64; 2]>| {
        scores.into_iter().map(|(bits, weights)| (f64::from_bits(bits), weights)).collect()
    };
    groups.into_values().map(scores).collect()
}

/// AUC and KS, by putting every score beside every other.
fn brute_force(scores: &Scores) -> [Option<f64>; 2] {
    let [negatives, positives] = [0, 1].map(|class| scores.iter().map(|(_, weights)| weights[class]).sum::<f64>());
    let (mut won, mut widest) = (0.0, 0.0_f64);
    for &(score, [tied_negatives, own_positives]) in scores {
        let (mut tp, mut fp) = (0.0, 0.0);
        for &(other, [other_negatives, other_positives]) in scores {
            if other >= score {
                (tp, fp) = (tp + other_positives, fp + other_negatives);
            }
        }
        won += own_positives * (negatives - fp + tied_negatives / 2.0);
        widest = widest.max(tp * negatives - fp * positives);
    }
    [won, widest].map(|pairs| (positives * negatives > 0.0).then(|| pairs / (positives * negatives)))
}

/// So many rows in so many groups, with scores drawn from so many values of both signs.
fn draw(rows: usize, groups: i64, values: usize) -> Vec<Row> {
    let mut rng = Rng::with_seed(5);
    // Some differ in their last bit alone.
    let value = |i: usize| f64::from_bits((Rng::with_seed(i as u64 / 2).f64() - 0.3).to_bits() + i as u64 % 2);
    let values: Vec<_> = (0..values).map(value).collect();
    let row = |_| {
        let score = values[rng.usize(..values.len())];
        Row {
            group: rng.i64(0..groups),
            positive: rng.f64() < score + 0.3,
            score,
            weight: f64::from(rng.u8(1..9)) / 4.0,
        }
    };
    (0..rows).map(row).collect()
}

/// `paths` are the counters of EXPLAIN ANALYZE that must not be zero.
fn check(rows: &[Row], memory_limit: usize, paths: &[&str]) {
    let column = |value: fn(&Row) -> f64| Arc::new(Float64Array::from_iter_values(rows.iter().map(value)));
    let table = batch([
        ("g", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.group)))),
        ("y", Arc::new(Int8Array::from_iter_values(rows.iter().map(|row| row.positive.into())))),
        ("p", column(|row| row.score)),
        ("w", column(|row| row.weight)),
    ]);
    let session = Session::builder().threads(2).memory_limit(memory_limit).build().unwrap();
    register(session.context(), &table, 8192, 2);
    let sql = "SELECT g, auc(y, p), ks(y, p), auc(y, p, w), ks(y, p, w) FROM t GROUP BY g";
    let found = block_on(run(&session, sql));
    let columns: Vec<_> = found.columns().iter().map(|column| reals(column)).collect();
    let mut order: Vec<_> = (0..found.num_rows()).collect();
    order.sort_by_key(|&row| columns[0][row].map(|group| group as i64));

    let (counted, weighted) = (scores_by_group(rows, |_| 1.0), scores_by_group(rows, |row| row.weight));
    assert_eq!(order.len(), counted.len());
    for (row, (counted, weighted)) in order.into_iter().zip(counted.iter().zip(&weighted)) {
        assert_eq!([columns[1][row], columns[2][row]], brute_force(counted));
        for (found, expected) in [columns[3][row], columns[4][row]].into_iter().zip(brute_force(weighted)) {
            assert!(found.zip(expected).map_or(found == expected, |(found, expected)| is_close(found, expected)));
        }
    }
    let plan = format!("{:?}", block_on(run(&session, &format!("EXPLAIN ANALYZE {sql}"))));
    let counters = plan.split_once("MetricsExec").unwrap().1.split_once("\\n").unwrap().0;
    for path in ["counted_rows", "bucketed_rows", "spilled_rows"] {
        let is_taken = !counters.split_once(&format!("{path}=")).unwrap().1.starts_with('0');
        assert_eq!(is_taken, paths.contains(&path), "{path} in {counters}");
    }
}

#[test]
fn few_scores_are_counted() {
    check(&draw(40_000, 3, 300), usize::MAX, &["counted_rows"]);
}

#[test]
fn large_groups_are_sorted() {
    check(&draw(150_000, 2, 4500), usize::MAX, &[]);
}

#[test]
fn a_group_larger_than_memory_is_merged_on_disk() {
    check(&draw(150_000, 1, 4500), 1 << 20, &["spilled_rows"]);
}

#[test]
fn many_groups_go_to_buckets() {
    check(&draw(400_000, 100_000, 5000), usize::MAX, &["bucketed_rows"]);
}

#[test]
fn buckets_spill() {
    check(&draw(200_000, 40_000, 5000), 1 << 21, &["bucketed_rows", "spilled_rows"]);
}
