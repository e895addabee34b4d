//! All tests from outside the crate, in one binary, since each binary takes long to link.

#[cfg(unix)]
mod cluster;
mod documents;
mod files;
mod invariance;
mod library;
mod output;
mod properties;
#[cfg(unix)]
mod repl;
mod report;
mod shell;
mod sql;
mod storage;
mod support;
