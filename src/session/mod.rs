//! A DataFusion session with rocql's functions, plan, file rules and manners.

mod builder;
mod message;
mod names;
mod stray;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use builder::{SessionBuilder, SessionStateBuilderExt, register_all};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::SchemaProvider;
use datafusion::common::{DataFusionError, Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};
pub use message::message;

use self::names::Names;
use crate::source::{FileCatalog, Reading};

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
    running: Mutex<Option<(Weak<dyn ExecutionPlan>, Weak<Reading>)>>,
}

/// The result of [`Session::run`].
#[non_exhaustive]
pub struct Rows {
    /// The result, as it is computed. Dropping it cancels the query.
    pub batches: SendableRecordBatchStream,
    /// False for a statement such as `CREATE VIEW`, which has nothing to show.
    pub is_result: bool,
    /// The files that the statement reads.
    pub files: Vec<PathBuf>,
}

impl Rows {
    /// Refuses `path` as a place for the result, if the statement reads it.
    ///
    /// # Errors
    /// If it does, under any name.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        check_not_read(path, &self.files)
    }
}

fn check_not_read(path: &Path, read: &[PathBuf]) -> Result<()> {
    let Ok(target) = path.canonicalize() else { return Ok(()) };
    if read.iter().any(|file| file.canonicalize().is_ok_and(|file| file == target)) {
        return plan_err!(
            "{}: the query reads this file, so it will not write over it; choose another name",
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

    /// Makes a file, a folder or a glob a table. It is listed anew for each statement.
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
        let table = self.catalog.table(name).await?.ok_or_else(|| self.no_such_table(name))?;
        Ok((table.schema(), None))
    }

    fn no_such_table(&self, name: &str) -> DataFusionError {
        let names = self.table_names();
        let hint = crate::did_you_mean(name, &names).unwrap_or_else(|| match &names[..] {
            [] => "read a file with FROM 'preds.parquet', or name it on the command line".into(),
            names => format!("the tables are {}", names.join(", ")),
        });
        plan_datafusion_err!("there is no table named {name}; {hint}")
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
        // Other statements keep or write what they read, so they cannot be started again.
        let may_guess = names::is_query(&names::parse(sql)?);
        loop {
            let reading = Reading::new(may_guess);
            let outcome = match reading.scope(self.start(sql, &reading)).await {
                Err(_) if may_guess && self.catalog.correct(&reading, true).await? => Ok(None),
                Err(error) => Err(error),
                Ok(rows) => self.first_rows(rows, &reading).await,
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
        let rest = first.is_ok().then_some(rows.batches);
        if self.catalog.correct(reading, false).await? {
            return Ok(None);
        }
        let rest = stream::iter(rest.filter(|_| matches!(first, Ok(Some(_))))).flatten();
        let batches = stream::iter(first?.map(Ok::<RecordBatch, _>)).chain(rest);
        Ok(Some(Rows { batches: Box::pin(RecordBatchStreamAdapter::new(schema, batches)), ..rows }))
    }

    async fn start(&self, sql: &str, reading: &Arc<Reading>) -> Result<Rows> {
        let frame = self.plan(sql, reading).await?;
        let is_result = !frame.schema().fields().is_empty()
            && !matches!(frame.logical_plan(), LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
        let plan = frame.create_physical_plan().await?;
        if let LogicalPlan::Copy(copy) = frame.logical_plan() {
            check_not_read(copy.output_url.as_ref(), &reading.files())?;
        }
        *self.running.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Arc::downgrade(&plan), Arc::downgrade(reading)));
        let batches = execute_stream(Arc::clone(&plan), Arc::new(frame.task_ctx()))?;
        // The plan's metrics are the query's progress, for as long as it runs.
        let batches = RecordBatchStreamAdapter::new(batches.schema(), batches.inspect(move |_| _ = &plan));
        Ok(Rows { batches: Box::pin(batches), is_result, files: reading.files() })
    }

    async fn plan(&self, sql: &str, reading: &Reading) -> Result<DataFrame> {
        let state = self.context.state();
        let statement = names::parse(sql)?;
        let mut unknown = None;
        for reference in
            state.resolve_table_references(&statement)?.iter().filter(|reference| reference.schema().is_none())
        {
            let name = reference.table();
            if !state.table_functions().contains_key(name) && self.catalog.table(name).await?.is_none() {
                unknown = Some(self.no_such_table(name));
            }
        }
        let names = Names::new(sql, &reading.tables())?;
        let plan = match (state.statement_to_plan(names.statement()?).await, unknown) {
            (Err(_), Some(unknown)) => return Err(unknown),
            (plan, _) => plan.map_err(|error| message::suggest_function(error, &state))?,
        };
        stray::refuse_ordering(&plan, reading)?;
        self.context.execute_logical_plan(if names::is_query(&statement) { names.respell(plan)? } else { plan }).await
    }

    /// How many rows the latest statement of [`Self::run`] has read, while it runs.
    #[must_use]
    pub fn rows_read(&self) -> usize {
        fn scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
            let own =
                plan.metrics().and_then(|metrics| metrics.output_rows()).filter(|_| plan.name() == "DataSourceExec");
            own.unwrap_or_else(|| plan.children().into_iter().map(scanned).sum())
        }
        let Some((plan, reading)) = &*self.running.lock().unwrap_or_else(PoisonError::into_inner) else { return 0 };
        plan.upgrade().map_or(0, |plan| scanned(&plan)) + reading.upgrade().map_or(0, |reading| reading.rows())
    }
}

/// A name as SQL would read it: in lower case unless quoted.
fn bare_name(name: &str) -> String {
    match TableReference::parse_str(name) {
        TableReference::Bare { table } => table.to_string(),
        _ => name.to_owned(),
    }
}
