//! `CREATE EXTERNAL TABLE`, by the same rules as any other path.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::CreateExternalTable;

use super::{FileCatalog, parse_encoding, parse_separator};

#[derive(Debug)]
pub struct ExternalTables(pub Arc<FileCatalog>);

impl ExternalTables {
    /// The words that may follow `STORED AS`.
    pub const FORMATS: [&str; 7] = ["PARQUET", "CSV", "TSV", "JSON", "NDJSON", "JSONL", "ARROW"];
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
        options.format = Some(command.file_type.parse().map_err(DataFusionError::Plan)?);
        for (key, value) in &command.options {
            let truth = || value.to_lowercase().parse().map_err(|_| format!("{key} is true or false"));
            let set = match key.trim_start_matches("format.") {
                "delimiter" => parse_separator(value).map(|separator| options.separator = Some(separator)),
                "has_header" => truth().map(|header| options.header = Some(header)),
                "encoding" => parse_encoding(value).map(|encoding| options.encoding = Some(encoding)),
                "allow_missing_columns" => truth().map(|allow| options.allow_missing_columns = allow),
                _ => Err(format!(
                    "{key} is not an option; there are delimiter, has_header, encoding and allow_missing_columns"
                )),
            };
            set.map_err(DataFusionError::Plan)?;
        }
        Ok(self.0.open(location.as_ref(), options).await?)
    }
}
