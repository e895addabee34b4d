//! DataFusion's errors in a few plain words.

use datafusion::common::utils::quote_identifier;
use datafusion::common::{DataFusionError, SchemaError, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::parser::ParserError;
use itertools::Itertools;

use crate::did_you_mean;

/// An error's cause and the way out, without DataFusion's layers and lists of candidates.
#[must_use]
pub fn message(error: &DataFusionError) -> String {
    let error = error.iter().next().unwrap_or(error).find_root();
    match error {
        DataFusionError::SchemaError(schema_error, _)
            if let SchemaError::FieldNotFound { field, valid_fields } = &**schema_error =>
        {
            const LISTED: usize = 20;
            let names: Vec<_> = valid_fields.iter().map(|column| quote_identifier(&column.name)).unique().collect();
            let more = if names.len() > LISTED { ", …" } else { "" };
            let hint = did_you_mean(&field.name, &names).unwrap_or_else(|| match &names[..] {
                [] => "the query has no FROM".into(),
                names => format!("the columns are {}{more}", names.iter().take(LISTED).join(", ")),
            });
            let name = if valid_fields.iter().any(|column| column.name == field.name) {
                field.flat_name()
            } else {
                field.name.clone()
            };
            format!("there is no column named {name}; {hint}")
        }
        DataFusionError::SQL(parser_error, _) => match &**parser_error {
            ParserError::TokenizerError(fault) | ParserError::ParserError(fault) => format!("syntax error: {fault}"),
            ParserError::RecursionLimitExceeded => "the query is nested too deeply; name its parts with WITH".into(),
        },
        DataFusionError::ResourcesExhausted(_) => {
            "the query needs more memory than it may use, even with spilling; raise --memory-limit".into()
        }
        DataFusionError::Internal(cause) => unforeseen(cause),
        DataFusionError::ExecutionJoin(cause) => {
            unforeseen(&cause.to_string().replace("panicked with message", "stopped at"))
        }
        _ => {
            let text = error.message();
            let noise = [
                "No function matches",
                "\n\tCandidate functions",
                "You might need to add explicit",
                "\nThis issue was likely caused",
            ];
            let start = text.find(noise[0]).filter(|_| text.contains("Internal error")).unwrap_or(0);
            let end = noise[1..]
                .iter()
                .filter_map(|noise| text[start..].find(noise))
                .min()
                .map_or(text.len(), |end| start + end);
            text[start..end].trim().into()
        }
    }
}

fn unforeseen(cause: &str) -> String {
    format!("the query could not be run ({cause}); if none of its files is damaged, please report this")
}

/// DataFusion suggests its nearest function however far off that is, and never an alias.
pub fn suggest_function(error: DataFusionError, state: &SessionState) -> DataFusionError {
    let text = message(&error);
    let Some((name, _)) = text.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\'')) else {
        return error;
    };
    let known = state
        .aggregate_functions()
        .keys()
        .chain(state.scalar_functions().keys())
        .chain(state.window_functions().keys());
    let hint = did_you_mean(name, known).unwrap_or_else(|| "\\h lists the metrics".into());
    plan_datafusion_err!("there is no function named {name}; {hint}")
}
