//! Parquet files, which DataFusion's own scan reads.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileGroupPartitioner, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::columns::table_type;
use super::file::DataFile;
use super::file_error;
use super::format::decode;
use super::shard::Content;
use super::table::Request;
use super::unique_names;
use crate::kernel::Cancel;
use crate::plan::DictionaryColumns;

#[derive(Clone, Debug)]
pub struct ParquetFile {
    /// As it is to be read: with text as views, and plain fields like those of the table.
    pub schema: SchemaRef,
    rows: usize,
    dictionaries: DictionaryColumns,
    starts: RowGroupStarts,
}

/// An extension of a file in a scan: the ascending offsets by which DataFusion puts a row group in a range.
#[derive(Clone, Debug)]
pub struct RowGroupStarts(#[cfg_attr(not(feature = "cluster"), expect(dead_code))] pub Arc<[u64]>);

impl ParquetFile {
    pub fn open(file: &DataFile, shown: &Path) -> Result<Self> {
        let footer = decode(shown, || ArrowReaderMetadata::load(file, ArrowReaderOptions::new()))?;
        let stored = footer.schema().fields();
        let names = unique_names(stored.iter().map(|field| field.name().clone()).collect());
        if let Some((field, _)) = stored
            .iter()
            .zip(&names)
            .find(|(field, name)| !field.name().trim().is_empty() && field.name().trim() != *name)
        {
            return Err(file_error(
                shown,
                format_args!("two columns are named {}; write the file again with one renamed", field.name()),
            ));
        }
        let fields: Vec<_> =
            stored.iter().map(|field| Field::new(field.name(), table_type(field.data_type()), true)).collect();

        let (leaves, row_groups) = (footer.parquet_schema(), footer.metadata().row_groups());
        let is_dictionary = |&leaf: &usize| {
            *fields[leaves.get_column_root_idx(leaf)].data_type() == DataType::Utf8View
                && row_groups.iter().all(|group| has_only_dictionary_pages(group.column(leaf)))
        };
        let columns =
            (0..leaves.num_columns()).filter(is_dictionary).map(|leaf| leaves.get_column_root_idx(leaf)).collect();
        let start =
            |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
        Ok(Self {
            starts: RowGroupStarts(
                row_groups.iter().filter_map(|group| group.columns().first()).map(start).sorted().collect(),
            ),
            dictionaries: DictionaryColumns { schema: Arc::clone(footer.schema()), columns },
            rows: row_groups.iter().map(|group| group.num_rows() as usize).sum(),
            schema: Arc::new(Schema::new(fields)),
        })
    }
}

/// Reads a whole file, to see if it is the one that failed a scan, whose errors name no file.
pub fn check(file: &DataFile, shown: &Path, cancel: &Cancel) -> Result<()> {
    decode(shown, || {
        let batches = ParquetRecordBatchReader::try_new(file.clone(), 1 << 13)?;
        batches.take_while(|_| cancel.check().is_ok()).try_for_each(|batch| batch.map(drop))
    })
}

/// Some writers keep no count of their pages, but list a plain encoding whenever they used one.
fn has_only_dictionary_pages(chunk: &ColumnChunkMetaData) -> bool {
    let is_dictionary = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    match chunk.page_encoding_stats_mask() {
        Some(data_pages) => data_pages.encodings().all(is_dictionary),
        None => chunk.encodings().any(is_dictionary),
    }
}

pub fn scan(request: Request, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
    let (mut files, mut rows, mut schema) = (Vec::new(), 0, Arc::new(Schema::empty()));
    let mut store = ObjectStoreUrl::local_filesystem();
    for shard in request.shards {
        let Content::Parquet(parquet) = &shard.content else { continue };
        let meta;
        (store, meta) = shard.file.in_store().map_err(|error| file_error(&shard.shown, error))?;
        let mut file = PartitionedFile::new_from_meta(meta).with_partition_values(request.columns.key_values(shard)?);
        file.extensions.insert(parquet.dictionaries.clone());
        file.extensions.insert(parquet.starts.clone());
        files.push(file);
        rows += parquet.rows;
        schema = Arc::clone(&parquet.schema);
    }
    let keys = schema.fields().len()..schema.fields().len() + request.key_fields.len();
    let table_schema = TableSchema::builder(schema).with_table_partition_cols(request.key_fields).build();
    let statistics = Statistics::new_unknown(table_schema.table_schema()).with_num_rows(Precision::Exact(rows));
    let source = ParquetSource::new(table_schema).with_table_parquet_options(session.default_table_options().parquet);
    // Consecutive runs, which keep the order of the rows.
    let (files, partitions) = ([FileGroup::new(files)], session.config().target_partitions());
    let runs = FileGroupPartitioner::new()
        .with_target_partitions(partitions)
        .with_repartition_file_min_size(session.config_options().optimizer.repartition_file_min_size)
        .repartition_file_groups(&files);
    let [files] = files;
    let config = FileScanConfigBuilder::new(store, Arc::new(source))
        .with_file_groups(runs.unwrap_or_else(|| in_runs(&files, partitions)))
        .with_statistics(statistics)
        .with_projection_indices(Some(request.columns.stored.into_iter().chain(keys).collect()))?
        .with_limit(request.limit);
    Ok(DataSourceExec::from_data_source(config.build()))
}

fn in_runs(files: &FileGroup, runs: usize) -> Vec<FileGroup> {
    files.files().chunks(files.len().div_ceil(runs)).map(|run| FileGroup::new(run.to_vec())).collect()
}
