//! The spelling of columns.
//!
//! The columns of files and frames are known to DataFusion in lower case. Their own spelling is turned into that on
//! the way in, and back on the way out.

use std::collections::{HashMap, HashSet};

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::source::{fold_case, unique_names};

/// A column's name in SQL, and its own spelling.
pub type Spelled = (String, String);

/// How to show the result's columns that have the name of a table's.
pub struct Spellings(HashMap<String, String>);

impl Spellings {
    /// Rewrites `tokens` to use the `exact` names of the statement's tables. A view may stand on any
    /// of the `known` columns, but only those that are `named` give the result its spelling.
    pub fn fold(tokens: &mut [TokenWithSpan], exact: &HashSet<String>, known: &[Spelled], named: Vec<Spelled>) -> Self {
        let spelled: HashSet<_> = known.iter().map(|(_, spelling)| spelling.as_str()).collect();
        let mut spellings: HashMap<_, _> = named.into_iter().rev().collect();
        for token in tokens {
            let Token::Word(word) = &mut token.token else { continue };
            let folded = fold_case(&word.value);
            if !exact.contains(&folded) {
                continue;
            }
            if word.quote_style.is_none() {
                spellings.remove(&folded);
                // DataFusion lowers ASCII letters alone.
                if !word.value.is_ascii() {
                    word.value = folded;
                }
            } else if spelled.contains(word.value.as_str()) && !exact.contains(&word.value) {
                spellings.insert(folded.clone(), std::mem::replace(&mut word.value, folded));
            }
        }
        Self(spellings)
    }

    /// Also numbers the columns that a join gave one name, of which JSON would keep only the last.
    pub fn apply(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = plan.schema().columns();
        let names = unique_names(
            columns.iter().map(|column| self.0.get(&column.name).unwrap_or(&column.name).clone()).collect(),
        );
        if columns.iter().map(|column| &column.name).eq(&names) {
            return Ok(plan);
        }
        LogicalPlanBuilder::from(plan)
            .project(columns.into_iter().zip(names).map(|(column, name)| Expr::Column(column).alias(name)))?
            .build()
    }
}
