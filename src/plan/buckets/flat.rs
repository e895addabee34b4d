//! Rows of numbers and Booleans without NULL, which are written once, straight to their bucket's open batch.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, RecordBatch, downcast_primitive,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, SchemaRef};
use datafusion::common::Result;

use super::{BUCKETS, Order};
use crate::kernel::{pack_bits, prefetch};

/// A bucket's batch is closed before further rows would take it past so many.
pub const OPEN_ROWS: usize = 1 << 12;

pub struct Flat {
    schema: SchemaRef,
    columns: Vec<Box<dyn Column>>,
    /// By bucket.
    open_rows: Vec<usize>,
    closed: Vec<Vec<RecordBatch>>,
    closed_bytes: usize,
}

impl Flat {
    /// Unless a column has another type.
    pub fn new(schema: &SchemaRef) -> Option<Self> {
        macro_rules! numbers {
            ($type:ty) => {
                Some(Box::new(Numbers::<$type>(Open::new())) as Box<dyn Column>)
            };
        }
        let column = |data_type: &DataType| {
            downcast_primitive! {
                data_type => (numbers),
                DataType::Boolean => Some(Box::new(Open::<bool>::new()) as _),
                _ => None
            }
        };
        let columns = schema.fields().iter().map(|field| column(field.data_type())).collect::<Option<_>>()?;
        let (open_rows, closed) = (vec![0; BUCKETS], vec![Vec::new(); BUCKETS]);
        Some(Self { schema: Arc::clone(schema), columns, open_rows, closed, closed_bytes: 0 })
    }

    /// `rows` are those of `batch`, in `order`.
    pub fn push(&mut self, batch: &RecordBatch, order: &Order, rows: &[u32]) -> Result<()> {
        for bucket in 0..BUCKETS {
            if self.open_rows[bucket] + order.rows(bucket).len() > OPEN_ROWS {
                self.close(bucket, OPEN_ROWS)?;
            }
            self.open_rows[bucket] += order.rows(bucket).len();
        }
        self.columns.iter_mut().zip(batch.columns()).for_each(|(column, array)| column.append(array, order, rows));
        Ok(())
    }

    /// Leaves room for so many rows in the next batch.
    pub fn close(&mut self, bucket: usize, room: usize) -> Result<()> {
        if std::mem::take(&mut self.open_rows[bucket]) > 0 {
            let columns = self.columns.iter_mut().zip(self.schema.fields());
            let arrays = columns.map(|(column, field)| column.take(bucket, room, field.data_type())).collect();
            let batch = RecordBatch::try_new(Arc::clone(&self.schema), arrays)?;
            self.closed_bytes += batch.get_array_memory_size();
            self.closed[bucket].push(batch);
        }
        Ok(())
    }

    pub fn closed(&self, bucket: usize) -> &[RecordBatch] {
        &self.closed[bucket]
    }

    pub fn size(&self) -> usize {
        self.closed_bytes + self.columns.iter().map(|column| column.size()).sum::<usize>()
    }
}

/// One column of every bucket's open batch.
trait Column: Send + Sync {
    fn append(&mut self, array: &dyn Array, order: &Order, rows: &[u32]);
    fn take(&mut self, bucket: usize, room: usize, data_type: &DataType) -> ArrayRef;
    fn size(&self) -> usize;
}

struct Open<T>(Vec<Vec<T>>);

impl<T: Clone> Open<T> {
    fn new() -> Self {
        Self(vec![Vec::new(); BUCKETS])
    }

    fn extend(&mut self, order: &Order, rows: &[u32], value: impl Fn(usize) -> T) {
        for (bucket, values) in self.0.iter_mut().enumerate() {
            let rows = &rows[order.rows(bucket)];
            values.extend(rows.iter().map(|&row| value(row as usize)));
            // The processor follows too few streams to find where the next rows will go.
            (0..=rows.len().min(64)).step_by(64 / size_of::<T>()).for_each(|row| prefetch(values, values.len() + row));
        }
    }

    fn replace(&mut self, bucket: usize, room: usize) -> Vec<T> {
        std::mem::replace(&mut self.0[bucket], Vec::with_capacity(room))
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(Vec::capacity).sum::<usize>() * size_of::<T>()
    }
}

struct Numbers<T: ArrowPrimitiveType>(Open<T::Native>);

impl<T: ArrowPrimitiveType> Column for Numbers<T> {
    fn append(&mut self, array: &dyn Array, order: &Order, rows: &[u32]) {
        let values = &array.as_primitive::<T>().values()[..];
        self.0.extend(order, rows, |row| values[row]);
    }

    fn take(&mut self, bucket: usize, room: usize, data_type: &DataType) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(self.0.replace(bucket, room).into(), None).with_data_type(data_type.clone()))
    }

    fn size(&self) -> usize {
        self.0.bytes()
    }
}

impl Column for Open<bool> {
    fn append(&mut self, array: &dyn Array, order: &Order, rows: &[u32]) {
        let flags = array.as_boolean().values();
        let (bytes, offset) = (flags.values(), flags.offset());
        self.extend(order, rows, |row| bytes[(offset + row) / 8] >> ((offset + row) % 8) & 1 == 1);
    }

    fn take(&mut self, bucket: usize, room: usize, _: &DataType) -> ArrayRef {
        let flags = self.replace(bucket, room);
        Arc::new(BooleanArray::new(BooleanBuffer::new(pack_bits(&flags, |flag| flag).into(), 0, flags.len()), None))
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}
