//! A DataFusion session with rocql's functions, plan, file rules and manners.

mod builder;
mod depth;
mod frames;
mod lineage;
mod message;
mod names;
mod stray;
mod syntax;
mod thresholds;

use std::collections::HashSet;
use std::io::Read;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

pub use builder::{SessionBuilder, SessionStateBuilderExt, parse_size, register_all};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::SchemaProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
pub use message::message;
#[cfg(feature = "output")]
pub use thresholds::is_threshold;

use self::frames::Frames;
use self::names::{Spelled, Spellings};
use crate::fault::of_panic;
use crate::source::{FileCatalog, FileTable, Identity, Reading, lock, rows_scanned};
use crate::{host, sql};

/// What the `rocql` shell runs on.
///
/// ```
/// # #[tokio::main] async fn main() -> rocql::datafusion::error::Result<()> {
/// let session = rocql::Session::builder().threads(2).memory_limit(1 << 30).build()?;
/// session.context().register_batch("preds", rocql::demo_table())?;
/// let frame = session.sql("SELECT segment, auc(y, p), ks(y, p) FROM preds GROUP BY segment").await?;
/// assert_eq!(frame.count().await?, 5);
/// # Ok(()) }
/// ```
pub struct Session {
    context: SessionContext,
    catalog: Arc<FileCatalog>,
    frames: Frames,
    running: Mutex<Option<Weak<dyn ExecutionPlan>>>,
}

/// The result of [`Session::run`].
#[non_exhaustive]
pub struct Rows {
    /// The result, as it is computed. Dropping it cancels the query.
    pub batches: SendableRecordBatchStream,
    /// False for a statement such as `CREATE VIEW`, which has nothing to show.
    pub is_result: bool,
    /// The files of the tables that the statement names or reads.
    pub files: Vec<PathBuf>,
}

impl Rows {
    /// Refuses `path` as a place for the result, if the statement reads it.
    ///
    /// # Errors
    /// If it does, under any name.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        refuse_as_output(path, &self.files)
    }
}

fn refuse_as_output<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let target = Identity::of(path);
    if target.is_some() && inputs.into_iter().any(|input| Identity::of(input) == target) {
        return plan_err!(
            "{}: this file is an input, so rocql will not write over it; choose another name",
            path.display()
        );
    }
    Ok(())
}

impl Session {
    /// Starts from all cores, three quarters of the memory, and the system's temp folder.
    #[must_use]
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// The DataFusion context, for tables in memory and the `DataFrame` API.
    #[must_use]
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Makes a file, a folder, a glob or a URL a table. It is listed anew for each statement.
    ///
    /// # Errors
    /// If there is no such path, or a file there cannot be read.
    pub async fn register_path(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let table = self.catalog.open(path.as_ref(), self.catalog.options.clone()).await?;
        self.catalog.register_table(bare_name(name), table).map(drop)
    }

    /// Makes a stream such as standard input a table, by way of a copy in the temp folder.
    /// Messages call it `shown`.
    ///
    /// # Errors
    /// If it cannot be copied or read.
    pub async fn register_reader(&self, name: &str, shown: &str, reader: impl Read + Send + 'static) -> Result<()> {
        let table = self.catalog.open_stream(shown.as_ref(), reader, self.catalog.options.clone()).await?;
        self.catalog.register_table(bare_name(name), table).map(drop)
    }

    /// Makes batches a table, without copying them. As with a file, an unquoted column name matches
    /// in any case, and one large batch is read on all threads.
    ///
    /// # Errors
    /// If a batch does not have the schema's types.
    pub fn register_batches(&self, name: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        self.catalog.register_table(bare_name(name), self.frames.add(schema, batches)?).map(drop)
    }

    /// The names of the tables, sorted.
    #[must_use]
    pub fn table_names(&self) -> Vec<String> {
        self.catalog.table_names()
    }

    /// A table's columns as its files spell them, and what was detected of those files.
    /// Unless `exact`, the types of a long text file are those of its first rows.
    ///
    /// # Errors
    /// If there is no such table, or it cannot be read.
    pub async fn describe(&self, name: &str, exact: bool) -> Result<(SchemaRef, Option<String>)> {
        let name = if self.catalog.table_exist(&bare_name(name)) { &bare_name(name) } else { name };
        if let Some(table) = Reading::new(!exact).scope(self.catalog.file_table(name)).await? {
            return Ok((table.spelled_schema(), Some(table.describe())));
        }
        let table = self.catalog.table(name).await?.ok_or_else(|| message::no_such_table(name, &self.table_names()))?;
        Ok((table.schema(), None))
    }

    /// Plans one statement. Text files are read once beforehand, for their types;
    /// [`Self::run`] spares that.
    ///
    /// # Errors
    /// If the statement is wrong; [`message`] words the error for people.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let reading = Reading::new(false);
        reading.scope(self.plan(sql, &reading)).await.map_err(|error| stray::explain(error, sql, &reading))
    }

    /// Runs one statement, and returns once its first rows are ready.
    ///
    /// # Errors
    /// If the statement is wrong or fails; [`message`] words the error for people.
    pub async fn run(&self, sql: &str) -> Result<Rows> {
        // Other statements keep what they read, so they cannot be started again.
        let may_guess = syntax::is_query(&syntax::parse(sql)?);
        loop {
            let reading = Reading::new(may_guess);
            let outcome = match reading.scope(self.start(sql, &reading)).await {
                Ok(rows) => self.first_rows(rows, &reading).await,
                Err(error) if message::is_outage(&error) => Err(error),
                Err(error) => {
                    // A wrong type may be to blame, but not for a wrong name; JSON may yet have that key.
                    let is_about_a_name = message(&error).starts_with("there is no");
                    let doubts = reading.suspects(|column| !is_about_a_name && column.is_named_in(sql));
                    if may_guess && self.catalog.correct(doubts).await? { Ok(None) } else { Err(error) }
                }
            };
            if let Some(rows) = outcome.map_err(|error| stray::explain(error, sql, &reading))? {
                return Ok(rows);
            }
        }
    }

    /// The rows, unless they were planned on a wrong guess.
    async fn first_rows(&self, mut rows: Rows, reading: &Reading) -> Result<Option<Rows>> {
        let first = rows.batches.try_next().await;
        let schema = rows.batches.schema();
        // A failed query's tasks must stop before the types are settled.
        let rest = matches!(first, Ok(Some(_))).then_some(rows.batches);
        if !first.as_ref().is_err_and(message::is_outage)
            && self.catalog.correct(reading.unproved(first.is_ok())).await?
        {
            return Ok(None);
        }
        let batches = stream::iter(first?.map(Ok)).chain(stream::iter(rest).flatten());
        Ok(Some(Rows { batches: Box::pin(RecordBatchStreamAdapter::new(schema, batches)), ..rows }))
    }

    async fn start(&self, sql: &str, reading: &Arc<Reading>) -> Result<Rows> {
        let frame = self.plan(sql, reading).await?;
        let is_result = !frame.schema().fields().is_empty() && !matches!(frame.logical_plan(), LogicalPlan::Dml(_));
        let plan = frame.create_physical_plan().await?;
        *lock(&self.running) = Some(Arc::downgrade(&plan));
        let mut batches = execute_stream(Arc::clone(&plan), Arc::new(frame.task_ctx()))?;

        let schema = thresholds::marked(&plan.schema(), frame.logical_plan());
        let is_marked = schema != plan.schema();

        // On a task of its own, so that the caller can give up however long an operator keeps its thread.
        let mut channel = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 1);
        let (sender, files, reading) = (channel.tx(), reading.files(), Arc::clone(reading));
        channel.spawn(async move {
            // The files are looked at again before the first row, and after the last unless all was read by then.
            // One side of a join or a union may still be read while the other gives rows.
            let has_sides = plan.exists(|node| Ok(node.children().len() > 1))?;
            let (mut is_first, has_read_all) = (true, !has_sides && plan.pipeline_behavior() == EmissionType::Final);
            loop {
                let next = AssertUnwindSafe(batches.try_next()).catch_unwind().await;
                let next = next.unwrap_or_else(|panic| Err(of_panic(&*panic)));
                let is_checked = match &next {
                    Ok(next) => std::mem::take(&mut is_first) || (next.is_none() && !has_read_all),
                    Err(error) => !message::is_outage(error),
                };
                if is_checked {
                    FileCatalog::check_unchanged(&reading).await?;
                }
                match next {
                    Ok(Some(batch)) if is_marked => _ = sender.send(Ok(batch.with_schema(Arc::clone(&schema))?)).await,
                    Ok(Some(batch)) => _ = sender.send(Ok(batch)).await,
                    Ok(None) => return Ok(()),
                    Err(error) if message::may_be_damage(&error) => {
                        return FileCatalog::find_damage(&reading).await.and(Err(error));
                    }
                    Err(error) => return Err(error),
                }
            }
        });
        Ok(Rows { batches: channel.build(), is_result, files })
    }

    async fn plan(&self, sql: &str, reading: &Reading) -> Result<DataFrame> {
        let (state, mut statement) = (self.context.state(), syntax::parse(sql)?);
        let (mut columns, mut named) = (HashSet::new(), Vec::new());
        for reference in state.resolve_table_references(&statement)? {
            let is_table = reference.schema().is_none() && !state.table_functions().contains_key(reference.table());
            if is_table && let Some(table) = self.catalog.table(reference.table()).await? {
                columns.extend(table.schema().fields().iter().map(|field| field.name().clone()));
                named.extend(self.frames.columns(Some(&table)));
            }
        }
        named.extend(spelled(&reading.tables()));
        let known = [spelled(&self.catalog.known_tables()), self.frames.columns(None)].concat();
        let mut spellings = Spellings::default();
        if let Some(statement) = syntax::standard_part(&mut statement) {
            spellings = Spellings::fold(statement, &columns, &known, named);
            host::correct_syntax(statement)?;
        }
        let is_query = syntax::is_query(&statement);
        let plan = state
            .statement_to_plan(statement)
            .await
            .map_err(|error| message::suggest_name(error, &state, &self.table_names()))?;
        // DataFusion's COPY empties its file before it knows whether the query succeeds.
        if plan.exists(|node| Ok(matches!(node, LogicalPlan::Copy(_))))? {
            return plan_err!("COPY is not offered; save a result with -o FILE, or with \\o FILE before the query");
        }
        stray::refuse_ordering(&plan)?;
        let plan = match plan {
            // A view's types are coerced as it is made.
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) => sql::BEFORE_COERCION.apply(plan)?,
            _ if is_query => spellings.apply(plan)?,
            _ => plan,
        };
        host::execute(&self.context, plan).await
    }

    /// Refuses `path` as a place for a result, if it is a file of a table that has a name. With `or_used`,
    /// also if it is one that any statement has used.
    #[doc(hidden)]
    pub fn check_output(&self, path: &Path, or_used: bool) -> Result<()> {
        let tables = if or_used { self.catalog.known_tables() } else { self.catalog.named_tables() };
        refuse_as_output(path, tables.iter().flat_map(|table| table.files()).map(|file| &file.path))
    }

    /// How many rows the latest statement of [`Self::run`] has read, while it runs.
    #[must_use]
    pub fn rows_read(&self) -> usize {
        lock(&self.running).as_ref().and_then(Weak::upgrade).map_or(0, |plan| rows_scanned(&plan))
    }
}

fn spelled(tables: &[Arc<FileTable>]) -> Vec<Spelled> {
    tables
        .iter()
        .flat_map(|table| &table.columns)
        .map(|column| (column.name.clone(), column.spelling.clone()))
        .collect()
}

/// A name as SQL would read it: in lower case unless quoted.
fn bare_name(name: &str) -> String {
    match TableReference::parse_str(name) {
        TableReference::Bare { table } => table.to_string(),
        _ => name.to_owned(),
    }
}
