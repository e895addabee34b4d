//! `CREATE EXTERNAL TABLE`, by the same rules as any other path.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::CreateExternalTable;

use super::{FileCatalog, parse_date_format, parse_encoding, parse_escape, parse_separator};

#[derive(Debug)]
pub struct ExternalTables(pub Arc<FileCatalog>);

impl ExternalTables {
    /// The words that may follow `STORED AS`.
    pub const FORMATS: [&str; 9] = ["PARQUET", "CSV", "TSV", "JSON", "NDJSON", "JSONL", "ARROW", "XLSX", "DELTA"];
}

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(&self, _: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        let ([location], 0, [], false) =
            (&command.locations[..], command.schema.fields().len(), &command.order_exprs[..], command.unbounded)
        else {
            return plan_err!(
                "an external table takes one LOCATION and finds its columns itself; to change them, use CAST in a view"
            );
        };
        let mut options = self.0.options.clone();
        // A Delta table is known by its log.
        let format = if command.file_type.eq_ignore_ascii_case("delta") { "parquet" } else { &command.file_type };
        options.format = Some(format.parse().map_err(DataFusionError::Plan)?);
        for (key, value) in &command.options {
            let truth = || value.to_lowercase().parse().map_err(|_| format!("{key} is true or false"));
            let set = match key.trim_start_matches("format.") {
                "delimiter" => parse_separator(value).map(|separator| options.separator = Some(separator)),
                "has_header" => truth().map(|header| options.header = Some(header)),
                "encoding" => parse_encoding(value).map(|encoding| options.encoding = Some(encoding)),
                "date_format" => parse_date_format(value).map(|format| options.date_format = Some(format)),
                "escape" => parse_escape(value).map(|escape| options.escape = Some(escape)),
                "row_names" => truth().map(|row_names| options.row_names = row_names),
                "sheet" => {
                    options.sheet = Some(value.clone());
                    Ok(())
                }
                "allow_missing_columns" => truth().map(|allow| options.allow_missing_columns = allow),
                _ => Err(format!(
                    "{key} is not an option; there are delimiter, has_header, encoding, date_format, escape, row_names, sheet and allow_missing_columns"
                )),
            };
            set.map_err(DataFusionError::Plan)?;
        }
        Ok(Arc::new(self.0.open(location.as_ref(), options).await?))
    }
}
