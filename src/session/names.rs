//! Names in a statement, and in its result.
//!
//! A file's columns are known to DataFusion in lower case. Their own spelling is turned into that on
//! the way in, and back on the way out.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{Column, DataFusionError, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParserBuilder, ParserInput, Statement};
use datafusion::sql::sqlparser::ast::{self, Ident, Select, SelectItem, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::source::{FileTable, fold_case};

pub struct Names {
    tokens: Vec<TokenWithSpan>,
    /// How to show a result column that has a file column's name.
    spellings: HashMap<String, String>,
}

pub fn parse(sql: &str) -> Result<Statement> {
    Names::new(sql, &[])?.statement()
}

pub fn is_query(statement: &Statement) -> bool {
    let is_plain = |query: &ast::Query| query.body.as_select().is_none_or(|select| select.into.is_none());
    matches!(statement, Statement::Statement(inner) if matches!(&**inner, ast::Statement::Query(query) if is_plain(query)))
}

impl Names {
    pub fn new(sql: &str, tables: &[Arc<FileTable>]) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| DataFusionError::from(ParserError::from(error)))?;
        let columns = || tables.iter().flat_map(|table| &table.columns);
        let exact: HashSet<_> = columns().map(|column| column.name.as_str()).collect();
        let spelled: HashSet<_> = columns().map(|column| column.spelling.as_str()).collect();
        let mut spellings: HashMap<_, _> =
            columns().rev().map(|column| (column.name.clone(), column.spelling.clone())).collect();

        for token in &mut tokens {
            let Token::Word(word) = &mut token.token else { continue };
            let folded = fold_case(&word.value);
            if word.quote_style.is_none() && exact.contains(folded.as_str()) {
                spellings.remove(&folded);
                // DataFusion lowers ASCII letters alone.
                if !word.value.is_ascii() {
                    word.value = folded;
                }
            } else if spelled.contains(word.value.as_str()) && !exact.contains(word.value.as_str()) {
                word.value = folded;
            }
        }
        Ok(Self { tokens: with_field_subscripts(tokens), spellings })
    }

    pub fn statement(&self) -> Result<Statement> {
        let mut statements =
            DFParserBuilder::new(ParserInput::Tokens(self.tokens.clone())).build()?.parse_statements()?;
        let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
            return plan_err!("give one statement at a time");
        };
        let _ = match &mut statement {
            Statement::Statement(statement) => statement.visit(&mut NameAsWritten),
            Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
                query.visit(&mut NameAsWritten)
            }
            _ => ControlFlow::Continue(()),
        };
        Ok(statement)
    }

    /// Gives the columns that the statement does not name their files' spelling.
    pub fn respell(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = plan.schema().columns();
        let is_unique =
            |name: &str| columns.iter().filter(|column| column.name.eq_ignore_ascii_case(name)).count() <= 1;
        let spelling = |column: &Column| {
            self.spellings.get(&column.name).filter(|&spelling| *spelling != column.name && is_unique(spelling))
        };
        if columns.iter().all(|column| spelling(column).is_none()) {
            return Ok(plan);
        }
        let respelled = |column: &Column| match spelling(column) {
            Some(spelling) => Expr::Column(column.clone()).alias(spelling),
            None => Expr::Column(column.clone()),
        };
        LogicalPlanBuilder::from(plan).project(columns.iter().map(respelled))?.build()
    }
}

/// Turns `confusion(y, pred).tp`, which DataFusion cannot plan, into `confusion(y, pred)['tp']`.
fn with_field_subscripts(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut rewritten: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        if let (Token::Word(field), [.., call, dot]) = (&token, &rewritten[..])
            && matches!((&call.token, &dot.token), (Token::RParen | Token::RBracket, Token::Period))
        {
            let name = if field.quote_style.is_some() { field.value.clone() } else { field.value.to_lowercase() };
            rewritten.pop();
            rewritten.extend(
                [Token::LBracket, Token::SingleQuotedString(name), Token::RBracket]
                    .map(|token| TokenWithSpan { token, span }),
            );
        } else {
            rewritten.push(TokenWithSpan { token, span });
        }
    }
    rewritten
}

/// Names a computed column `auc(y, p)`, where DataFusion would say `auc(preds.y,preds.p)`.
struct NameAsWritten;

impl VisitorMut for NameAsWritten {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let mut uses = HashMap::new();
        for item in &mut select.projection {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let mut name = expr.to_string();
            let is_column = match &*expr {
                ast::Expr::Nested(inner) => {
                    matches!(**inner, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_))
                }
                other => matches!(other, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)),
            };
            // An unnested struct becomes several columns, which one name cannot stand for.
            if is_column || name.to_lowercase().starts_with("unnest(") {
                continue;
            }
            let count = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                name = format!("{name}_{count}");
            }
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
        }
        ControlFlow::Continue(())
    }
}
