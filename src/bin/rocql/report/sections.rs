//! The report's sections, in the order of the page.

use std::collections::HashMap;

use indicatif::HumanCount;
use itertools::{Itertools, izip};
use rocql::datafusion::arrow::array::{Array, AsArray, Float64Array, RecordBatch, StructArray};

use super::page::Page;
use super::study::{Study, Term, literal};
use crate::failure::Result;
use crate::output::Cells;
use crate::output::plot::{Columns, Figure, Kind, Matrix, Panel};

/// With fewer rows of a class than this, a segment's figures are mostly noise.
const TINY: f64 = 30.0;
/// Curves are drawn through the ends of so many bins: finer than any screen, at any number of rows.
const CURVE_BINS: &str = "100000";

fn numbers(table: &RecordBatch) -> Result<Columns> {
    Columns::of(&StructArray::from(table.clone()))
}

fn first(columns: &Columns, name: &str) -> f64 {
    columns.get(name).next().unwrap_or(f64::NAN)
}

/// Counts the rows, narrows the study to the usable ones, and says which scores are probabilities.
pub fn data(study: &mut Study, page: &mut Page) -> Result<Vec<bool>> {
    let (label, usable) = (&study.label.sql, study.usable());
    let ranges = study
        .scores
        .iter()
        .enumerate()
        .map(|(i, Term { sql, .. })| format!(",\n  min({sql}) AS min_{i}, max({sql}) AS max_{i}"))
        .join("");
    // A metric refuses a wrong label or score in plainer words than the casts below would.
    study.query(&format!(
        "SELECT {} FROM (SELECT * FROM preds LIMIT 1000)",
        study.call("auc", &[&study.scores[0].sql])
    ))?;
    let sql = format!(
        "SELECT count(*) AS total, count(*) FILTER (WHERE {usable}) AS used,\n  \
         count(*) FILTER (WHERE {usable} AND CAST({label} AS DOUBLE) = 1) AS positives{ranges}\nFROM preds"
    );
    let found = numbers(&study.query(&sql)?)?;
    let [total, used, positives] = ["total", "used", "positives"].map(|name| first(&found, name) as u64);
    let skipped = HumanCount(total - used);

    page.heading("Data");
    let weighted = study.weight.as_ref().map(|weight| format!(", weighted by {}", weight.name)).unwrap_or_default();
    let why = if study.weight.is_some() {
        "a NULL label, score or weight, or a weight of 0"
    } else {
        "a NULL label or score"
    };
    page.paragraph(&format!(
        "The label is {}{weighted}. {} rows are used, of which {} are positive. {skipped} rows are skipped for {why}; \
         every model is judged on the same rows. A higher score means positive.",
        study.label.name,
        HumanCount(used),
        HumanCount(positives),
    ));
    page.sql(&[sql]);
    if used < total {
        page.finding(&format!("{skipped} of {} rows are skipped for {why}.", HumanCount(total)));
        study.from = format!("FROM preds WHERE {usable}");
    }
    Ok((0..study.scores.len())
        .map(|i| first(&found, &format!("min_{i}")) >= 0.0 && first(&found, &format!("max_{i}")) <= 1.0)
        .collect())
}

fn ranking_metrics(study: &Study, score: &Term) -> String {
    let call = |function| study.call(function, &[&score.sql]);
    let interval = format!("auc_ci({}, {})", study.label.sql, score.sql);
    let interval = if study.weight.is_some() {
        String::new()
    } else {
        format!("\n  {interval}['lower'] AS auc_lower, {interval}['upper'] AS auc_upper,")
    };
    format!(
        "{} AS auc,{interval}\n  {} AS ks, {} AS gini, {} AS average_precision",
        call("auc"),
        call("ks"),
        call("gini"),
        call("average_precision")
    )
}

/// Whether there are two classes to rank.
pub fn overall(study: &Study, page: &mut Page) -> Result<bool> {
    let query = |score: &Term| {
        format!("SELECT {} AS model, {}\n{}", literal(&score.name), ranking_metrics(study, score), study.from)
    };
    let queries: Vec<_> = study.scores.iter().map(query).collect();
    let table = study.table(&queries)?;
    let found = numbers(&table)?;
    if first(&found, "auc").is_nan() {
        page.finding("The rows do not have both classes, so nothing can be ranked.");
        return Ok(false);
    }
    for (score, _) in study.scores.iter().zip(found.get("auc")).filter(|&(_, auc)| auc < 0.5) {
        page.finding(&format!(
            "{0} is reversed: its AUC is below 0.5. If a high score means good, report on --score=\"-{0}\".",
            score.name
        ));
    }
    page.heading("Discrimination");
    page.paragraph(if study.weight.is_some() {
        "DeLong's intervals and tests take no weights, so there are none here."
    } else {
        "auc_lower and auc_upper bound DeLong's 95% interval."
    });
    page.table(&table, &[])?;
    page.sql(&queries);
    Ok(true)
}

pub fn segments(study: &Study, page: &mut Page) -> Result<()> {
    let Some(by) = &study.by else { return Ok(()) };
    page.heading(&format!("By {}", by.name));
    page.paragraph("Largest first. A segment is tiny if it has fewer than 30 rows of a class, and reversed if its AUC is below 0.5.");
    for (i, score) in study.scores.iter().enumerate() {
        let (segment, label, from, metrics) = (&by.sql, &study.label.sql, &study.from, ranking_metrics(study, score));
        let sql = [format!(
            "SELECT {segment}, count(*) AS n, count(*) FILTER (WHERE CAST({label} AS DOUBLE) = 1) AS positives,\n  \
             {metrics}\n{from} GROUP BY 1 ORDER BY 2 DESC, 1"
        )];
        let table = study.table(&sql)?;
        let found = numbers(&table)?;
        let kinds = |(n, positives, auc): (f64, f64, f64)| {
            [
                ("one class", auc.is_nan()),
                ("tiny", !auc.is_nan() && positives.min(n - positives) < TINY),
                ("reversed", auc < 0.5),
            ]
        };
        let kinds: Vec<_> = izip!(found.get("n"), found.get("positives"), found.get("auc")).map(kinds).collect();
        let names = table.project(&[0])?;
        let names = Cells::of(names.schema_ref(), [&names], None)?.rows;
        let findings = [
            "Segments with one class, and so no AUC".into(),
            "Tiny segments".into(),
            format!("Segments where {} is reversed", score.name),
        ];
        // All models share the rows, so the first two are said once.
        for (kind, finding) in findings.iter().enumerate().skip(if i == 0 { 0 } else { 2 }) {
            const NAMED: usize = 8;
            let named: Vec<_> = names
                .iter()
                .zip(&kinds)
                .filter(|(_, kinds)| kinds[kind].1)
                .map(|(name, _)| name[0].as_deref().unwrap_or("NULL"))
                .collect();
            let more = if named.len() > NAMED { format!(" and {} more", named.len() - NAMED) } else { String::new() };
            if !named.is_empty() {
                page.finding(&format!("{finding}: {}{more}.", named.iter().take(NAMED).join(", ")));
            }
        }
        let remarks: Vec<_> =
            kinds.iter().map(|kinds| kinds.iter().filter(|(_, is)| *is).map(|(remark, _)| remark).join(", ")).collect();
        page.subheading(&score.name);
        page.table(&table, &remarks)?;
        page.sql(&sql);
    }
    Ok(())
}

pub fn comparisons(study: &Study, page: &mut Page) -> Result<()> {
    let [champion, challengers @ ..] = &study.scores[..] else { return Ok(()) };
    if challengers.is_empty() || study.weight.is_some() {
        return Ok(());
    }
    page.heading("Paired test");
    page.paragraph("DeLong's two-sided test of diff = auc_a − auc_b on the same rows. The p-values are not adjusted for their number.");
    for challenger in challengers {
        let (test, from) =
            (format!("{} AS test", study.call("auc_compare", &[&challenger.sql, &champion.sql])), &study.from);
        page.subheading(&format!("{} (a) against {} (b)", challenger.name, champion.name));
        let by_segment =
            study.by.iter().map(|by| format!("SELECT {}, {test}\n{from} GROUP BY 1 ORDER BY count(*) DESC, 1", by.sql));
        let queries: Vec<_> = std::iter::once(format!("SELECT {test}\n{from}")).chain(by_segment).collect();
        for sql in queries.chunks(1) {
            page.table(&study.table(sql)?, &[])?;
        }
        page.sql(&queries);
    }
    Ok(())
}

/// The first column of a one-row result, if it is a list that is not NULL.
fn list(result: &RecordBatch) -> Result<Option<Columns>> {
    let lists = result.column(0).as_list::<i32>();
    lists.is_valid(0).then(|| Columns::of(&lists.value(0))).transpose()
}

pub fn curves(study: &Study, page: &mut Page) -> Result<()> {
    let (mut figure, mut queries) = (Figure::default(), Vec::new());
    for score in &study.scores {
        let sql = format!("SELECT {}\n{}", study.call("gains_table", &[&score.sql, CURVE_BINS]), study.from);
        let Some(bins) = list(&study.query(&sql)?)? else { continue };
        let after = |start: f64, name| Float64Array::from_iter_values(std::iter::once(start).chain(bins.get(name)));
        let precisions =
            bins.get("n").zip(bins.get("positives")).scan((0.0, 0.0), |(flagged, found), (n, positives)| {
                (*flagged, *found) = (*flagged + n, *found + positives);
                Some(*found / *flagged)
            });
        let columns = |named: &[(&str, Float64Array)]| {
            Columns(named.iter().map(|(name, values)| ((*name).into(), values.clone())).collect::<HashMap<_, _>>())
        };
        let roc = [("threshold", after(f64::NAN, "min_score")), ("fpr", after(0.0, "fpr")), ("tpr", after(0.0, "tpr"))];
        figure.add(Kind::Roc, &score.name, &columns(&roc));
        figure.add(
            Kind::PrecisionRecall,
            &score.name,
            &columns(&[("precision", precisions.collect()), ("recall", bins.get("tpr").collect())]),
        );
        queries.push(sql);
    }
    page.heading("Curves");
    page.paragraph("Drawn through the ends of 100,000 bins of equal size. The tables above have the exact figures.");
    page.panels(&figure.panels)?;
    page.sql(&queries);
    Ok(())
}

/// A table for each of `scores` from a function of ten bins, and one figure of them all.
fn binned<'a>(
    study: &Study,
    scores: impl Iterator<Item = &'a Term>,
    function: &str,
    kind: Kind,
    page: &mut Page,
) -> Result<()> {
    let mut figure = Figure::default();
    for score in scores {
        let sql = [format!("SELECT {}\n{}", study.call(function, &[&score.sql, "10"]), study.from)];
        let table = study.table(&sql)?;
        figure.add(kind, &score.name, &numbers(&table)?);
        page.subheading(&score.name);
        page.table(&table, &[])?;
        page.sql(&sql);
    }
    page.panels(&figure.panels)
}

pub fn deciles(study: &Study, page: &mut Page) -> Result<()> {
    page.heading("Deciles");
    page.paragraph("Highest scores first; tied scores stay in one bin. tpr, fpr and ks are cumulative.");
    binned(study, study.scores.iter(), "gains_table", Kind::Gains, page)
}

pub fn cutoffs(study: &Study, cutoff: Option<f64>, page: &mut Page) -> Result<()> {
    let (mut panels, mut queries, mut rates) = (Vec::new(), Vec::new(), Vec::new());
    for score in &study.scores {
        let threshold = if let Some(cutoff) = cutoff {
            cutoff
        } else {
            queries.push(format!(
                "SELECT {}['threshold'] AS threshold\n{}",
                study.call("cutoff_ks", &[&score.sql]),
                study.from
            ));
            first(&numbers(&study.query(&queries[queries.len() - 1])?)?, "threshold")
        };
        let number =
            if threshold.is_finite() { format!("{threshold:?}") } else { format!("CAST('{threshold}' AS DOUBLE)") };
        let call =
            |function| format!("{} AS {function}", study.call(function, &[&format!("{} >= {number}", score.sql)]));
        let (model, calls) =
            (literal(&score.name), ["precision", "recall", "fpr", "f1", "confusion"].map(call).join(",\n  "));
        queries.push(format!("SELECT {model} AS model, '{threshold}' AS cutoff,\n  {calls}\n{}", study.from));
        let mut result = study.query(&queries[queries.len() - 1])?;
        let matrix = Matrix::read(&result.remove_column(result.num_columns() - 1), 0)?;
        panels.extend(matrix.map(|matrix| Panel::Heat {
            title: crate::output::truncate(&crate::output::harmless(&score.name, &[]), 36),
            matrix,
        }));
        rates.push(result);
    }
    page.heading("At the cutoff");
    let chosen =
        if cutoff.is_some() { "as given" } else { "where each model reaches its KS; choose another with --cutoff" };
    page.paragraph(&format!("Rows that score at least the cutoff are predicted positive. The cutoff is {chosen}."));
    page.table(&rocql::datafusion::arrow::compute::concat_batches(&rates[0].schema(), &rates)?, &[])?;
    page.panels(&panels)?;
    page.sql(&queries);
    Ok(())
}

pub fn calibration(study: &Study, are_probabilities: &[bool], page: &mut Page) -> Result<()> {
    let scores = || study.scores.iter().zip(are_probabilities).filter(|&(_, &is)| is).map(|(score, _)| score);
    page.heading("Calibration");
    if scores().count() < study.scores.len() {
        page.paragraph("Scores outside 0 to 1 are not probabilities, and have no calibration.");
    }
    let query = |score: &Term| {
        let [log_loss, brier] = ["log_loss", "brier"].map(|function| study.call(function, &[&score.sql]));
        let (model, ece) = (literal(&score.name), study.call("ece", &[&score.sql, "10"]));
        format!("SELECT {model} AS model, {log_loss} AS log_loss, {brier} AS brier, {ece} AS ece\n{}", study.from)
    };
    let queries: Vec<_> = scores().map(query).collect();
    if queries.is_empty() {
        return Ok(());
    }
    page.table(&study.table(&queries)?, &[])?;
    page.sql(&queries);
    binned(study, scores(), "calibration_curve", Kind::Calibration, page)
}
