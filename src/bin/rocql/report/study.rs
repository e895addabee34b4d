//! What a report is about, as pieces of SQL.

use std::path::Path;

use futures::TryStreamExt;
use itertools::Itertools;
use rocql::datafusion::arrow::array::RecordBatch;
use rocql::datafusion::arrow::compute::concat_batches;
use rocql::datafusion::arrow::datatypes::Schema;
use rocql::datafusion::common::utils::quote_identifier;
use rocql::output::spread;

use crate::arguments::ReportArguments;
use crate::engine::Engine;
use crate::failure::{Failure, Result};

/// A column or an expression.
#[derive(Clone)]
pub struct Term {
    /// As the user gave it.
    pub name: String,
    pub sql: String,
}

pub struct Study<'a> {
    engine: &'a Engine,
    output: &'a Path,
    pub source: String,
    pub label: Term,
    pub scores: Vec<Term>,
    pub by: Option<Term>,
    pub weight: Option<Term>,
    /// `FROM preds`, with a WHERE once some rows turn out to be unusable.
    pub from: String,
}

impl<'a> Study<'a> {
    pub fn new(engine: &'a Engine, arguments: &'a ReportArguments) -> Result<Self> {
        let (schema, source) = engine.run(async { Ok(engine.session.describe("preds", false).await?) })?;
        let term = |name: &str| term(name, &schema);
        if let Some(list) = arguments
            .scores
            .iter()
            .chain(&arguments.by)
            .find(|name| term(name).sql.starts_with('(') && !name.contains('(') && name.contains(','))
        {
            return Err(Failure::Usage(format!(
                "{list} is a list; repeat --score, or join segments with --by \"concat(a, '/', b)\""
            )));
        }
        // Only the demo may leave these out.
        let is_plain_demo = arguments.scores.is_empty();
        let scores = if is_plain_demo {
            vec![term("p"), term("p_new")]
        } else {
            arguments.scores.iter().map(|name| term(name)).collect()
        };
        Ok(Self {
            engine,
            output: &arguments.output,
            source: source.unwrap_or_else(|| "the synthetic demo table".into()),
            label: term(arguments.label.as_deref().unwrap_or("y")),
            scores,
            by: arguments.by.as_deref().or(is_plain_demo.then_some("segment")).map(term),
            weight: arguments.weight.as_deref().map(term),
            from: "FROM preds".into(),
        })
    }

    /// A call of `function` on the label, these arguments and the weight.
    pub fn call(&self, function: &str, arguments: &[&str]) -> String {
        let weight = self.weight.iter().map(|weight| weight.sql.as_str());
        format!(
            "{function}({})",
            std::iter::once(self.label.sql.as_str()).chain(arguments.iter().copied()).chain(weight).join(", ")
        )
    }

    pub fn is_positive(&self) -> String {
        format!("CAST({} AS DOUBLE) = 1", self.label.sql)
    }

    /// The condition on the rows that count. All models are judged on the same rows.
    pub fn usable(&self) -> String {
        let known = std::iter::once(&self.label).chain(&self.scores).map(|term| format!("{} IS NOT NULL", term.sql));
        known.chain(self.weight.iter().map(|weight| format!("{} <> 0", weight.sql))).join(" AND ")
    }

    pub fn query(&self, sql: &str) -> Result<RecordBatch> {
        self.engine.run(async {
            let rows = self.engine.session.run(sql).await?;
            rows.check_output(self.output)?;
            let schema = rows.batches.schema();
            Ok(concat_batches(&schema, &rows.batches.try_collect::<Vec<_>>().await?)?)
        })
    }

    /// A query's result, spread out.
    pub fn table(&self, sql: &str) -> Result<RecordBatch> {
        flat([self.query(sql)?])
    }

    /// Computes all of a model's overall figures at once, so that they share one scan and one sort.
    pub fn model(&self, score: &Term, figures: Vec<(&'static str, String)>) -> Result<Model> {
        let figures: Vec<_> = [("model", literal(&score.name))].into_iter().chain(figures).collect();
        let row = self.query(&select(&figures, &self.from))?;
        Ok(Model { score: score.clone(), figures, row, from: self.from.clone() })
    }
}

/// A score and its overall figures.
pub struct Model {
    pub score: Term,
    figures: Vec<(&'static str, String)>,
    row: RecordBatch,
    from: String,
}

impl Model {
    pub fn has(&self, figure: &str) -> bool {
        self.figures.iter().any(|(name, _)| *name == figure)
    }

    /// Those of the named figures that it has, and the query that gives just those.
    pub fn pick(&self, names: &[&str]) -> Result<(RecordBatch, String)> {
        let places: Vec<_> = self.figures.iter().positions(|(name, _)| names.contains(name)).collect();
        let figures: Vec<_> = places.iter().map(|&place| self.figures[place].clone()).collect();
        Ok((self.row.project(&places)?, select(&figures, &self.from)))
    }
}

pub fn select(figures: &[(&str, String)], from: &str) -> String {
    format!("SELECT {}\n{from}", figures.iter().map(|(name, sql)| format!("{sql} AS {name}")).join(",\n  "))
}

/// Results with the same columns, spread out as one table.
pub fn flat(results: impl IntoIterator<Item = RecordBatch>) -> Result<RecordBatch> {
    let pieces = results.into_iter().flat_map(spread).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(concat_batches(&pieces[0].schema(), &pieces)?)
}

fn term(name: &str, schema: &Schema) -> Term {
    let columns = || schema.fields().iter().map(|field| field.name());
    let column = columns()
        .find(|&column| column == name)
        .or_else(|| columns().find(|column| column.to_lowercase() == name.to_lowercase()));
    Term {
        name: name.into(),
        sql: column.map_or_else(|| format!("({name})"), |column| quote_identifier(column).into_owned()),
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
