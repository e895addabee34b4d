//! The files that a path stands for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use walkdir::WalkDir;

use super::file::DataFile;
use super::format::Name;
use super::{ReadOptions, Stores, file_error, is_url};

/// Folders whose logs say which of the data files beside them still count.
pub const TABLE_LOGS: [&str; 3] = ["_delta_log", ".hoodie", "_spark_metadata"];
pub const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A path with the home folder for a leading `~`, which no shell has expanded inside SQL, or the path
/// that a `file://` URL stands for.
#[must_use]
pub fn expand_path(path: &Path) -> PathBuf {
    let url = path.to_str().filter(|_| is_url(path)).and_then(|url| url::Url::parse(&url.replace('?', "%3F")).ok());
    if let Some(local) = url.filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok()) {
        return local;
    }
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// A file, the files in a folder, or those that match a glob; in order of their paths.
pub fn list(location: &Path, options: &ReadOptions, stores: &Arc<Stores>) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    match location.metadata() {
        _ if is_url(location) => files = stores.object(location)?.list(location, options)?,
        Ok(metadata) if metadata.is_dir() => add_folder(location, options, &mut files)?,
        Ok(metadata) => files.push(DataFile::local(location.into(), &metadata)),
        Err(_) if location.to_string_lossy().contains(WILDCARDS) => add_matches(location, options, &mut files)?,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(not_found(location)),
        Err(error) => return Err(file_error(location, error)),
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    // A glob can match both a folder and the files in it.
    files.dedup_by(|a, b| a.path == b.path);
    if files.is_empty() {
        return Err(file_error(location, "there are no data files here; check the path"));
    }
    Ok(files)
}

fn not_found(location: &Path) -> DataFusionError {
    let folder = location.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let names: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().display().to_string())
        .collect();
    let wanted = location.file_name().unwrap_or_default().to_string_lossy();
    let hint = crate::suggest::did_you_mean(&wanted, &names).unwrap_or_else(|| "check the path".into());
    file_error(location, format_args!("no such file or folder; {hint}"))
}

fn add_folder(folder: &Path, options: &ReadOptions, files: &mut Vec<DataFile>) -> Result<()> {
    let is_kept = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_marker(entry.path());
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_kept) {
        let entry = entry.map_err(|error| file_error(folder, error))?;
        let path = entry.path();
        let metadata = path.metadata().map_err(|error| file_error(path, error))?;
        if metadata.is_dir() {
            if let Some(log) = TABLE_LOGS.iter().find(|log| path.join(log).is_dir()) {
                return Err(table_log(path, log));
            }
            continue;
        }
        if !metadata.is_file() || !is_data(path, options) {
            return Err(not_data(path, folder));
        }
        files.push(DataFile::local(entry.into_path(), &metadata).with_keys());
    }
    Ok(())
}

fn add_matches(pattern: &Path, options: &ReadOptions, files: &mut Vec<DataFile>) -> Result<()> {
    // The part that exists is a folder's name, whatever brackets are in it.
    let root = pattern.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let escaped =
        Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern.strip_prefix(root).unwrap_or(pattern));
    for path in glob::glob(&escaped.to_string_lossy()).map_err(|error| file_error(pattern, error))? {
        let path = path.map_err(|error| file_error(pattern, error))?;
        let depth =
            path.components().count().saturating_sub(root.components().filter(|part| part.as_os_str() != ".").count());
        if path.ancestors().take(depth).filter(|part| part.file_name().is_some() && *part != root).any(is_marker) {
            continue;
        }
        match path.metadata().map_err(|error| file_error(&path, error))? {
            metadata if metadata.is_dir() => add_folder(&path, options, files)?,
            metadata => files.push(DataFile::local(path, &metadata).with_keys()),
        }
    }
    Ok(())
}

/// Dot files, and what writers leave beside their data, such as `_SUCCESS` and `_temporary`.
pub fn is_marker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=') && Name::of(path).format.is_none())
}

/// Whether a file in a folder is to be taken for data.
pub fn is_data(path: &Path, options: &ReadOptions) -> bool {
    let name = Name::of(path);
    options.format.or(name.format).is_some() || name.extension.is_none()
}

pub fn not_data(path: &Path, folder: &Path) -> DataFusionError {
    let advice = format!("move it, or pick the files with a glob such as '{}'", folder.join("**/*.parquet").display());
    file_error(path, format_args!("this is not a data file; {advice}"))
}

pub fn table_log(folder: &Path, log: &str) -> DataFusionError {
    let fault = "says which of these files still count, and rocql cannot read it; export the table first";
    file_error(folder, format_args!("{log} {fault}"))
}
