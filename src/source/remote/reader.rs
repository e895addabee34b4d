//! An object's bytes, by blocking calls.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use object_store::ObjectStoreExt;
use tokio::task::JoinHandle;

use super::Object;

/// A request starts small, for a header or a footer, and grows while the reading goes on.
const FIRST_BYTES: u64 = 1 << 14;
const MOST_BYTES: u64 = 1 << 22;
/// How many requests of the largest size are under way at once.
const AHEAD: usize = 4;

/// Reads by ranges.
pub struct Reader {
    object: Object,
    size: u64,
    position: u64,
    /// The bytes from `position` on, then those asked for, which end at `asked`.
    arrived: Bytes,
    coming: VecDeque<JoinHandle<object_store::Result<Bytes>>>,
    asked: u64,
    next_bytes: u64,
}

impl Reader {
    pub fn new(object: Object, size: u64) -> Self {
        let (arrived, coming) = Default::default();
        Self { object, size, position: 0, arrived, coming, asked: 0, next_bytes: FIRST_BYTES }
    }

    fn ask(&mut self, wanted: u64) {
        let ahead = if self.next_bytes < MOST_BYTES { 1 } else { AHEAD };
        while self.coming.len() < ahead && self.asked < self.size {
            let range = self.asked..self.size.min(self.asked + self.next_bytes.max(wanted).min(MOST_BYTES));
            (self.asked, self.next_bytes) = (range.end, MOST_BYTES.min(4 * self.next_bytes));
            let Object { store, key, threads, .. } = self.object.clone();
            self.coming.push_back(threads.spawn(async move { store.get_range(&key, range).await }));
        }
    }
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.arrived.is_empty() {
            self.ask(into.len() as u64);
            let Some(request) = self.coming.pop_front() else { return Ok(0) };
            self.arrived = futures::executor::block_on(request)??;
        }
        let read = (&mut self.arrived).reader().read(into)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        if position != self.position {
            *self = Self { position, asked: position, ..Self::new(self.object.clone(), self.size) };
        }
        Ok(position)
    }
}

/// Reads one response as it comes.
pub struct Body {
    object: Object,
    arrived: Bytes,
    rest: BoxStream<'static, io::Result<Bytes>>,
}

impl Body {
    pub fn new(object: Object, body: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self { object, arrived: Bytes::new(), rest: body.fuse().boxed() }
    }
}

impl Read for Body {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        // A retry needs a timer.
        let _context = self.object.threads.enter();
        while self.arrived.is_empty() {
            let Some(bytes) = futures::executor::block_on(self.rest.next()) else { return Ok(0) };
            self.arrived = bytes?;
        }
        (&mut self.arrived).reader().read(into)
    }
}
