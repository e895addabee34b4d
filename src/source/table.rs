//! Files as one table.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::columns::{Column, Group, Origin, match_columns};
use super::exact::widened;
use super::file::DataFile;
use super::listing::list;
use super::shard::{Content, Shard};
use super::text::{TextType, parse_key};
use super::{ReadOptions, Reading, Stores, file_error, hide_secrets, parquet, stream};
use crate::kernel::Cancel;

/// Where a table is, and how to read it.
#[derive(Clone, Debug)]
pub struct Location {
    pub path: PathBuf,
    pub options: ReadOptions,
    /// What came from a pipe, which can be read only once. `path` is then just its name.
    pub copy: Option<Arc<NamedTempFile>>,
    pub stores: Arc<Stores>,
}

impl Location {
    pub fn list(&self) -> Result<Vec<DataFile>> {
        list(self.copy.as_ref().map_or(&self.path, |copy| copy.path()), &self.options, &self.stores)
    }
}

/// The files as they were when listed.
#[derive(Debug)]
pub struct FileTable {
    pub(super) location: Location,
    shards: Vec<Arc<Shard>>,
    groups: Vec<Group>,
    pub columns: Vec<Column>,
    schema: SchemaRef,
}

/// A scan of one group.
pub struct Request<'a> {
    pub shards: &'a [Arc<Shard>],
    pub columns: Selection,
    pub key_fields: Vec<Field>,
    pub limit: Option<usize>,
}

/// What a scan yields: some stored columns, then some keys.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Selection {
    pub stored: Vec<usize>,
    pub text_types: Vec<TextType>,
    keys: Vec<(usize, TextType)>,
}

impl Selection {
    pub fn key_values(&self, shard: &Shard) -> Result<Vec<ScalarValue>> {
        self.keys.iter().map(|&(key, text_type)| parse_key(&shard.file.keys[key].1, text_type)).collect()
    }
}

impl FileTable {
    pub(super) fn open(location: Location, files: &[DataFile]) -> Result<Self> {
        let shown = location.copy.as_ref().map(|_| location.path.as_path());
        let shards = Shard::open_all(files, shown, &location.options)?;
        Ok(Self::of(location, shards.into_iter().map(Arc::new).collect()))
    }

    fn of(location: Location, shards: Vec<Arc<Shard>>) -> Self {
        let (groups, columns) = match_columns(&shards);
        let fields: Vec<_> =
            columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true)).collect();
        Self { location, shards, groups, columns, schema: Arc::new(Schema::new(fields)) }
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.shards.iter().map(|shard| &shard.file)
    }

    /// The schema with the names as the files have them.
    pub fn spelled_schema(&self) -> SchemaRef {
        let fields: Vec<_> =
            self.columns.iter().map(|column| Field::new(&column.spelling, column.data_type.clone(), true)).collect();
        Arc::new(Schema::new(fields))
    }

    /// The path, and what was detected there.
    pub fn describe(&self) -> String {
        let kinds = self
            .groups
            .iter()
            .flat_map(|group| &group.shards)
            .map(|shard| shard.describe())
            .unique()
            .take(4)
            .join("; ");
        let count = if self.shards.len() > 1 { format!("{} files, ", self.shards.len()) } else { String::new() };
        format!("{}: {count}{kinds}", hide_secrets(&self.location.path.to_string_lossy()))
    }

    pub(super) fn may_have_more_columns(&self) -> bool {
        self.shards.iter().filter_map(|shard| shard.text()).any(super::text::TextFile::may_have_more_columns)
    }

    /// Whether a plan made for `other` reads these files rightly.
    pub(super) fn is_read_like(&self, other: &Self) -> bool {
        let stored_columns = |table: &Self| {
            table.shards.iter().filter_map(|shard| shard.text()).map(|text| text.names.len()).sum::<usize>()
        };
        self.schema == other.schema
            && self.columns.iter().map(Column::text_type).eq(other.columns.iter().map(Column::text_type))
            && stored_columns(self) == stored_columns(other)
    }

    /// The table with the types of `columns` read from all their cells, unless nothing is in doubt.
    pub(super) fn settle(&self, columns: &BTreeSet<usize>, cancel: &Cancel) -> Result<Option<Self>> {
        let guessed: Vec<_> = columns.iter().filter(|&&column| self.columns[column].is_guessed()).collect();
        if guessed.is_empty() && !self.may_have_more_columns() {
            return Ok(None);
        }
        let settle = |(group, shard): (&Group, &Arc<Shard>)| {
            let mut shard = Shard::clone(shard);
            if let Content::Text(text) = &mut shard.content {
                let stored = guessed.iter().filter_map(|column| {
                    if let Origin::Stored(i) = group.origins.get(column)? { Some(*i) } else { None }
                });
                text.settle(stored.collect(), cancel)?;
            }
            Ok(Arc::new(shard))
        };
        let all: Vec<_> =
            self.groups.iter().flat_map(|group| group.shards.iter().map(move |shard| (group, shard))).collect();
        let mut shards = all.into_par_iter().map(settle).collect::<Result<Vec<_>>>()?;
        shards.sort_by(|a, b| a.file.path.cmp(&b.file.path));
        Ok(Some(Self::of(self.location.clone(), shards)))
    }

    /// Fails if a file is no longer what it was, since a scan may then have read some of each.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let now = self.location.list()?;
        let is_there =
            |file: &DataFile| now.binary_search_by(|other| other.path.cmp(&file.path)).is_ok_and(|at| now[at] == *file);
        match self.shards.iter().find(|shard| !is_there(&shard.file)) {
            Some(shard) => Err(file_error(&shard.shown, "the file changed while it was read; run the query again")),
            None => Ok(()),
        }
    }

    /// Whether another process can open these files by their paths.
    #[cfg(feature = "cluster")]
    pub fn is_shared(&self) -> bool {
        self.location.copy.is_none() && !self.files().filter_map(|file| file.object.as_ref()).any(|file| file.is_signed)
    }

    /// Fails with the first Parquet file that cannot be read whole.
    pub(super) fn check_parquet(&self, cancel: &Cancel) -> Result<()> {
        let files = self.shards.par_iter().filter(|shard| matches!(shard.content, Content::Parquet(_)));
        files.try_for_each(|shard| parquet::check(&shard.file, &shard.shown, cancel))
    }

    fn scan_group(
        &self,
        group: &Group,
        columns: &[usize],
        limit: Option<usize>,
        scan: &Scan,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut stored, mut keys) = (Vec::new(), Vec::new());
        for &place in columns {
            let column = &self.columns[place];
            match group.origins.get(&place) {
                Some(&Origin::Stored(i)) => stored.push((i, place)),
                Some(&Origin::Key(i)) => keys.push((i, place)),
                None if self.location.options.allow_missing_columns => {}
                None => {
                    let advice = "rename it there, or fill it with NULL by --allow-missing-columns";
                    let fault =
                        format_args!("the column {} is missing, though other files have it; {advice}", column.spelling);
                    return Err(file_error(&group.shards[0].shown, fault));
                }
            }
        }
        stored.sort_unstable();
        let text_type = |&(_, place): &(usize, usize)| self.columns[place].text_type();
        let request = Request {
            shards: &group.shards,
            columns: Selection {
                stored: stored.iter().map(|&(i, _)| i).collect(),
                text_types: stored.iter().map(text_type).collect(),
                keys: keys.iter().map(|key| (key.0, text_type(key))).collect(),
            },
            key_fields: keys
                .iter()
                .map(|key| Field::new(&self.columns[key.1].name, text_type(key).data_type(), true))
                .collect(),

            limit,
        };
        let input = match group.shards[0].content {
            Content::Parquet(_) => parquet::scan(request, scan.session)?,
            Content::Arrow(_) | Content::Text(_) => {
                Arc::new(stream::scan(request, scan.session, scan.reading.as_ref()))
            }
        };

        let input_schema = input.schema();
        let outputs: std::collections::HashMap<_, _> =
            stored.iter().chain(&keys).enumerate().map(|(i, &(_, place))| (place, i)).collect();
        let expression = |place: &usize| {
            let Column { name, data_type, .. } = &self.columns[*place];
            let expression = match outputs.get(place) {
                Some(&output) => widened(&input_schema, output, data_type, &group.shards[0].shown)?,
                None => lit(ScalarValue::try_from(data_type)?),
            };
            Ok((expression, name.clone()))
        };
        Ok(Arc::new(ProjectionExec::try_new(columns.iter().map(expression).collect::<Result<Vec<_>>>()?, input)?))
    }
}

struct Scan<'a> {
    session: &'a dyn Session,
    reading: Option<Arc<Reading>>,
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| Vec::from_iter(0..self.columns.len()));
        let reading = Reading::current();
        let is_fresh = reading.as_ref().is_some_and(|reading| reading.note_scan(self, &columns));
        if !is_fresh && !self.location.list()?.iter().eq(self.files()) {
            return Err(file_error(
                &self.location.path,
                "the files have changed since this view or plan was made; make it again",
            ));
        }
        if let Some(conflict) = columns.iter().find_map(|&column| self.columns[column].conflict.as_ref()) {
            return exec_err!("{conflict}");
        }
        let scan = Scan { session, reading };
        UnionExec::try_new(
            self.groups.iter().map(|group| self.scan_group(group, &columns, limit, &scan)).collect::<Result<_>>()?,
        )
    }
}
