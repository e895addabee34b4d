//! Files in object storage and on the web.
//!
//! The rest of [`source`](super) reads by blocking calls, so requests run on threads of their own.

#[cfg(feature = "cloud")]
mod cloud;
mod fault;
mod listing;
mod reader;
mod secrets;

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl};
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Handle, Runtime};
use url::{Position, Url};

#[cfg(feature = "cloud")]
use self::cloud::connect;
pub use self::fault::storage_fault;
use self::reader::Reader;
pub use self::secrets::{hide_secrets, may_hold_secret};
use super::file_error;

/// Whether a path is a URL, such as `s3://bucket/key`.
#[must_use]
pub fn is_url(path: &Path) -> bool {
    let scheme = path.to_str().and_then(|path| path.split_once("://")).map_or("", |(scheme, _)| scheme);
    !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric())
}

/// Copies a local file to a URL. The object appears whole or not at all.
///
/// # Errors
/// If it cannot be written.
pub fn upload(file: &Path, url: &Path) -> Result<()> {
    let object = Arc::new(Stores::default()).object(url)?;
    let (file, mut writer) = (file.to_owned(), BufWriter::new(Arc::clone(&object.store), object.key.clone()));
    let copy = async move {
        tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut writer).await?;
        writer.shutdown().await
    };
    object.wait(copy).map_err(|error| failed(url, &error))
}

/// The bytes at a URL, all at once.
///
/// # Errors
/// If they cannot be read.
pub fn download(url: &Path) -> Result<impl Read + use<>> {
    Arc::new(Stores::default()).object(url)?.whole().map_err(|error| failed(url, &error))
}

/// A session's stores. Those that nobody registered are made on first use, from the environment.
#[derive(Debug, Default)]
pub struct Stores {
    known: DefaultObjectStoreRegistry,
    threads: OnceLock<Runtime>,
}

impl Stores {
    /// For the network alone, so that no computation makes a connection look dead.
    pub fn threads(&self) -> Result<&Handle> {
        if let Some(threads) = self.threads.get() {
            return Ok(threads.handle());
        }
        if let Err(spare) = self.threads.set(Builder::new_multi_thread().enable_all().build()?) {
            spare.shutdown_background();
        }
        self.threads()
    }

    fn store(&self, name: &Url, address: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.known.get_store(name).or_else(|_| {
            let store = connect(address, self.threads()?).map_err(DataFusionError::Execution)?;
            self.known.register_store(name, Arc::clone(&store));
            Ok(store)
        })
    }

    /// What a URL names, which need not exist.
    pub fn object(self: &Arc<Self>, url: &Path) -> Result<Object> {
        let wrong = |fault: &dyn std::fmt::Display| file_error(url, format_args!("this is no usable URL ({fault})"));
        let text = url.to_string_lossy();
        if secrets::password(&text).is_some() {
            return Err(file_error(url, "a URL must not hold a password; put credentials in the environment"));
        }
        let parsed = Url::parse(&text).map_err(|error| wrong(&error))?;
        let (mut name, mut address) = (parsed[..Position::BeforePath].to_owned(), parsed.clone());
        let is_web = matches!(parsed.scheme(), "http" | "https");
        // A bucket's keys are as they are written; `?` is a wildcard there.
        let key =
            if is_web { Key::from_url_path(parsed.path()) } else { Key::parse(&text[name.len().min(text.len())..]) };
        address.set_path("");
        // A signature holds for one object, which so has a store of its own.
        let signature = parsed.query().filter(|_| is_web);
        if let Some(signature) = signature {
            let hash = std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), signature);
            name = format!("signed{hash}+{name}");
        }
        let store_url = ObjectStoreUrl::parse(name).map_err(|error| wrong(&error.message()))?;
        Ok(Object {
            store: self.store(store_url.as_ref(), &address).map_err(|error| file_error(url, error.message()))?,
            store_url,
            key: key.map_err(|error| wrong(&error))?,
            e_tag: None,
            is_web,
            is_signed: signature.is_some(),
            threads: self.threads()?.clone(),
            _stores: Arc::clone(self),
        })
    }
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.known.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.known.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.store(url, url)
    }
}

impl Drop for Stores {
    /// A runtime that is simply dropped panics inside another.
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

#[cfg(not(feature = "cloud"))]
fn connect(_: &Url, _: &Handle) -> Result<Arc<dyn ObjectStore>, String> {
    Err("this build reads no URLs; turn on rocql's feature `cloud`".into())
}

#[derive(Clone)]
pub struct Object {
    pub store_url: ObjectStoreUrl,
    pub key: Key,
    /// Whether only the holder of its URL can read it.
    pub is_signed: bool,
    is_web: bool,
    e_tag: Option<String>,
    store: Arc<dyn ObjectStore>,
    threads: Handle,
    _stores: Arc<Stores>,
}

impl Object {
    pub fn reader(&self, size: u64) -> Reader {
        Reader::new(self.clone(), size)
    }

    /// A URL that names it, unless it is signed.
    #[cfg(feature = "cluster")]
    pub fn url(&self) -> String {
        let escaped = percent_encoding::utf8_percent_encode(self.key.as_ref(), percent_encoding::NON_ALPHANUMERIC);
        if self.is_web { format!("{}{escaped}", self.store_url) } else { format!("{self:?}") }
    }

    /// Reads from start to end in one request.
    pub fn whole(&self) -> io::Result<impl Read + Send + use<>> {
        let Self { store, key, .. } = self.clone();
        let body = self.wait(async move { Ok(store.get(&key).await?.into_stream()) })?;
        Ok(reader::Body::new(self.clone(), body.map_err(io::Error::from)))
    }

    fn wait<T: Send + 'static>(&self, request: impl Future<Output = io::Result<T>> + Send + 'static) -> io::Result<T> {
        futures::executor::block_on(self.threads.spawn(request))?
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.e_tag) == (&other.key, &other.e_tag)
    }
}

/// A store's own description may hold its secret.
impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.store_url, self.key)
    }
}

pub fn failed(url: &Path, error: &io::Error) -> DataFusionError {
    file_error(url, storage_fault(error).unwrap_or_else(|| error.to_string()))
}
