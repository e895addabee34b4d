//! One data file, on this machine or in object storage.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use object_store::ObjectMeta;
use percent_encoding::percent_decode_str;

use super::remote::Object;

const NULL_KEY: &str = "__HIVE_DEFAULT_PARTITION__";

/// A file as it was when listed.
#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    /// Or its URL, without any secret.
    pub path: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
    /// From `key=value` folders. An empty value is NULL.
    pub keys: Vec<(String, String)>,
    pub object: Option<Object>,
}

pub trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

impl DataFile {
    pub fn local(path: PathBuf, metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self { path, size: metadata.len(), modified, keys: Vec::new(), object: None }
    }

    /// With the keys of the folders on its path, as a file that was not named itself has them.
    pub fn with_keys(self) -> Self {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let key =
            |(key, value): (&str, &str)| (decode(key), if value == NULL_KEY { String::new() } else { decode(value) });
        let folders = self.path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
        Self { keys: folders.filter(|(key, _)| !key.is_empty()).map(key).collect(), ..self }
    }

    pub fn open(&self) -> io::Result<Box<dyn Input>> {
        Ok(match &self.object {
            Some(object) => Box::new(object.reader(self.size)),
            None => Box::new(File::open(&self.path)?),
        })
    }

    /// How DataFusion's own scan finds it.
    pub fn in_store(&self) -> Result<(ObjectStoreUrl, ObjectMeta), object_store::path::Error> {
        let (url, location) = match &self.object {
            Some(object) => (object.store_url.clone(), object.key.clone()),
            None => (ObjectStoreUrl::local_filesystem(), object_store::path::Path::from_filesystem_path(&self.path)?),
        };
        let last_modified = self.modified.into();
        Ok((url, ObjectMeta { location, last_modified, size: self.size, e_tag: None, version: None }))
    }

    fn open_at(&self, start: u64) -> io::Result<Box<dyn Input>> {
        let mut input = self.open()?;
        input.seek(SeekFrom::Start(start)).map(|_| input)
    }
}

impl Length for DataFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for DataFile {
    type T = BufReader<Box<dyn Input>>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.open_at(start)?))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a part lies past its end".into()));
        }
        let mut bytes = vec![0; length];
        self.open_at(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
