//! Rows set aside by the hash of their key, so that each bucket's groups later fit in the cache.
//! These are plain rows, so any aggregate can spill this way.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, concat_batches, take_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};

use super::aggregation::{Aggregation, unnamed};
use crate::functions::failure;
use crate::host::compact;
use crate::kernel::in_eights;
use crate::state::workspace::{SpillFile, Workspace};

pub const BUCKETS: usize = 256;
/// Rows are ordered by bucket so many at a time: within the cache, yet hundreds to a bucket.
const ORDERED_ROWS: usize = 1 << 16;
/// A bucket's rows are handed on in batches of about this many.
const BATCH_ROWS: usize = 1 << 13;

pub struct Buckets {
    /// The keys, then the inputs.
    schema: SchemaRef,
    keys: usize,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    resident: Vec<(RecordBatch, Order)>,
    resident_bytes: usize,
    file: Option<SpillFile>,
    /// For each bucket, where its Arrow IPC streams are in the file.
    spilled: Vec<Vec<Range<u64>>>,
}

/// Where each bucket starts among rows that are ordered by bucket.
pub struct Order(Vec<usize>);

impl Order {
    /// Also gives the rows' numbers in that order.
    pub fn of(keys: &[ArrayRef]) -> Result<(Self, Vec<u32>)> {
        // Any seed but that of the hash tables, in which a bucket's keys must not cluster.
        const SEED: RandomState = RandomState::with_seed(0x726F_6371);
        let mut hashes = vec![0; keys[0].len()];
        create_hashes(keys, &SEED, &mut hashes)?;
        let bucket = |hash: u64| (hash >> 32) as usize % BUCKETS;
        let mut next = [0; BUCKETS];
        in_eights(hashes.iter().copied(), |hash| next[bucket(hash)] += 1);
        let mut total = 0;
        for start in &mut next {
            total += std::mem::replace(start, total);
        }
        let order = Self(next.iter().copied().chain([total]).collect());
        let mut rows = vec![0; total];
        in_eights(hashes.iter().copied().enumerate(), |(row, hash)| {
            let at = next[bucket(hash)];
            next[bucket(hash)] = at + 1;
            rows[at] = row as u32;
        });
        Ok((order, rows))
    }

    pub fn rows(&self, bucket: usize) -> Range<usize> {
        self.0[bucket]..self.0[bucket + 1]
    }
}

impl Buckets {
    pub fn new(aggregation: &Aggregation) -> Self {
        Self {
            schema: unnamed(&aggregation.key_types, &aggregation.input_types),
            keys: aggregation.key_types.len(),
            pending: Vec::new(),
            pending_rows: 0,
            resident: Vec::new(),
            resident_bytes: 0,
            file: None,
            spilled: vec![Vec::new(); BUCKETS],
        }
    }

    pub fn push(&mut self, keys: &[ArrayRef], inputs: &[ArrayRef]) -> Result<()> {
        let columns =
            keys.iter().chain(inputs).zip(self.schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        self.pending.push(RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_, _>>()?)?);
        self.pending_rows += keys[0].len();
        if self.pending_rows >= ORDERED_ROWS { self.seal() } else { Ok(()) }
    }

    /// Makes every row readable.
    pub fn seal(&mut self) -> Result<()> {
        if std::mem::take(&mut self.pending_rows) > 0 {
            let batch = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
            let (order, rows) = Order::of(&batch.columns()[..self.keys])?;
            let ordered = compact(&take_record_batch(&batch, &UInt32Array::from(rows))?)?;
            self.resident_bytes += ordered.get_array_memory_size();
            self.resident.push((ordered, order));
        }
        Ok(())
    }

    pub fn spill(&mut self, workspace: &Workspace) -> Result<()> {
        if self.resident.is_empty() {
            return Ok(());
        }
        let file = self.file.take().map_or_else(|| workspace.spill_file(), Ok).map_err(failure)?;
        let mut bytes = Vec::new();
        for bucket in 0..BUCKETS {
            let mut written = Vec::new();
            self.read_resident(bucket, 16 * BATCH_ROWS, |batch| {
                workspace.cancel.check().map_err(failure)?;
                bytes.clear();
                let mut writer = StreamWriter::try_new(&mut bytes, &self.schema)?;
                writer.write(&compact(&batch)?)?;
                writer.finish()?;
                let offset = file.append(&bytes, batch.num_rows()).map_err(failure)?;
                written.push(offset..offset + bytes.len() as u64);
                Ok(())
            })?;
            self.spilled[bucket].extend(written);
        }
        self.file = Some(file);
        self.resident.clear();
        self.resident_bytes = 0;
        Ok(())
    }

    fn read_resident(
        &self,
        bucket: usize,
        batch_rows: usize,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (mut slices, mut rows) = (Vec::new(), 0);
        for (i, (batch, order)) in self.resident.iter().enumerate() {
            let range = order.rows(bucket);
            rows += range.len();
            slices.push(batch.slice(range.start, range.len()));
            if rows >= batch_rows || (rows > 0 && i + 1 == self.resident.len()) {
                take(concat_batches(&self.schema, &slices)?)?;
                (slices, rows) = (Vec::new(), 0);
            }
        }
        Ok(())
    }

    /// Hands a bucket's keys, inputs and number of rows to `take`, batch by batch.
    pub fn read(
        &self,
        bucket: usize,
        mut take: impl FnMut(&[ArrayRef], &[ArrayRef], usize) -> Result<()>,
    ) -> Result<()> {
        let mut take =
            |batch: RecordBatch| take(&batch.columns()[..self.keys], &batch.columns()[self.keys..], batch.num_rows());
        let mut bytes = Vec::<u8>::new();
        for (file, range) in
            self.file.iter().flat_map(|file| self.spilled[bucket].iter().map(move |range| (file, range)))
        {
            bytes.resize((range.end - range.start) as usize, 0);
            file.read(range.start, &mut bytes).map_err(failure)?;
            StreamReader::try_new(&bytes[..], None)?.try_for_each(|batch| take(batch?))?;
        }
        self.read_resident(bucket, BATCH_ROWS, take)
    }

    pub fn size(&self) -> usize {
        self.resident_bytes
    }
}
