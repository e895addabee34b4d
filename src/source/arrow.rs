//! Arrow IPC files and streams.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;

use super::file::DataFile;
use super::format::decode;

const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

/// The file's schema and its batches.
pub fn open(
    file: &DataFile,
    shown: &Path,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + Send + use<>)> {
    let open = || -> Result<Box<dyn RecordBatchReader + Send>, ArrowError> {
        let (mut file, mut last) = (file.open()?, [0; 8]);
        file.seek(SeekFrom::End(-8))?;
        file.read_exact(&mut last)?;
        file.rewind()?;
        // A stream that is cut off between two batches would read as a shorter one.
        Ok(if last == END_OF_STREAM {
            Box::new(StreamReader::try_new(BufReader::new(file), None)?)
        } else {
            Box::new(FileReader::try_new(BufReader::new(file), None)?)
        })
    };
    let mut reader = decode(shown, open)?;
    let shown: Arc<Path> = shown.into();
    Ok((reader.schema(), std::iter::from_fn(move || decode(&shown, || reader.next().transpose()).transpose())))
}
