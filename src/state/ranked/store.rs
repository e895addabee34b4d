//! The rows of many groups, in a few large allocations.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::part::{Part, Place};
use super::tally::Tally;
use super::{Entry, Rows};
use crate::kernel::{in_eights, prefetch, vectorised};
use crate::state::workspace::{SpillFile, Workspace};

/// Few enough rows to order them within the cache.
const CHUNK_ROWS: usize = 1 << 16;
const MAX_CHUNK_ROWS: usize = 1 << 30;
/// With many groups a chunk grows, so that a group is later gathered in stretches about this long.
const ROWS_PER_GROUP: usize = 64;
/// Small groups are written together, in stretches of this many rows.
const WRITE_ROWS: usize = 1 << 15;

/// Rows arrive in `staging`, are ordered by cell into chunks, and move from there to disk.
pub struct Store<E: Entry> {
    staging: Rows<E>,
    tally: Tally<E>,
    resident: Vec<(Index, Vec<E>)>,
    /// Each with its offset in `file`.
    spilled: Vec<(Index, u64)>,
    file: Arc<OnceLock<SpillFile>>,
    rows: usize,
    resident_bytes: usize,
    spilled_index_bytes: usize,
}

/// Where each cell of a chunk starts.
struct Index {
    first_cell: usize,
    starts: Vec<usize>,
}

impl Index {
    fn cells(&self) -> Range<usize> {
        self.first_cell..self.first_cell + self.starts.len() - 1
    }

    #[inline]
    fn rows(&self, cell: usize) -> Option<Range<usize>> {
        let &[start, end] = self.starts.get(cell.checked_sub(self.first_cell)?..)?.first_chunk()?;
        (start < end).then_some(start..end)
    }

    fn size(&self) -> usize {
        size_of_val(&self.starts[..])
    }
}

impl<E: Entry> Default for Store<E> {
    fn default() -> Self {
        Self {
            staging: Rows::default(),
            tally: Tally::default(),
            resident: Vec::new(),
            spilled: Vec::new(),
            file: Arc::default(),
            rows: 0,
            resident_bytes: 0,
            spilled_index_bytes: 0,
        }
    }
}

impl<E: Entry> Store<E> {
    /// Adds `rows` rows of the first `groups` groups, which `fill` gives their cells and entries.
    pub fn add<R>(&mut self, rows: usize, groups: usize, fill: impl FnOnce(&mut [u32], &mut [E]) -> R) -> R {
        let (cells, entries) = self.staging.grow(rows);
        let result = fill(cells, entries);
        self.rows += rows;
        self.tally.take(&mut self.staging, 2 * groups);
        // Just under a power of two, which allocators round up least, their own header included.
        let chunk_rows = 63 << (groups.saturating_mul(ROWS_PER_GROUP).clamp(CHUNK_ROWS, MAX_CHUNK_ROWS).ilog2() - 6);
        while self.staging.cells().len() >= chunk_rows {
            self.order_staging(chunk_rows);
        }
        result
    }

    /// Takes all rows out, into a store that spills to the same file.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self { file: Arc::clone(&self.file), ..Self::default() })
    }

    /// Takes over the rows of a sealed store that has neither counted nor spilled any.
    pub(super) fn absorb(&mut self, other: Self) {
        self.rows += other.rows;
        self.resident_bytes += other.resident_bytes;
        self.resident.extend(other.resident);
    }

    /// Makes every row readable.
    pub fn seal(&mut self) {
        self.order_staging(self.staging.cells().len());
        self.staging = Rows::default();
    }

    /// Makes a chunk of so many rows, by a counting sort.
    fn order_staging(&mut self, rows: usize) {
        let (cells, entries) = (&self.staging.cells()[..rows], &self.staging.entries()[..rows]);
        if cells.is_empty() {
            return;
        }
        let (first, last) = vectorised(
            #[inline(always)]
            || cells.iter().fold((u32::MAX, 0), |(first, last), &cell| (cell.min(first), cell.max(last))),
        );
        let mut next = vec![0_u32; (last - first) as usize + 1];
        let ordered = if first == last {
            next[0] = rows as u32;
            entries.to_vec()
        } else {
            let next = &mut next[..];
            in_eights(cells.iter().map(|&cell| (cell - first) as usize), |cell| next[cell] += 1);
            let mut total = 0;
            for start in next.iter_mut() {
                total += std::mem::replace(start, total);
            }
            let mut ordered = bytemuck::zeroed_vec(rows);
            let places = &mut ordered[..];
            in_eights(
                cells.iter().zip(entries).map(|(&cell, &entry)| ((cell - first) as usize, entry)),
                |(cell, entry)| {
                    let at = next[cell] as usize;
                    next[cell] += 1;
                    places[at] = entry;
                    prefetch(places, at + 64 / size_of::<E>());
                },
            );
            ordered
        };
        let starts = std::iter::once(0).chain(next.into_iter().map(|end| end as usize)).collect();
        let index = Index { first_cell: first as usize, starts };
        self.resident_bytes += index.size() + size_of_val(&ordered[..]);
        self.resident.push((index, ordered));
        self.staging.remove_first(rows);
    }

    /// Moves the rows to disk, sorted, a part at a time so that the copy to sort stays small.
    pub fn spill(&mut self, workspace: &Workspace) -> io::Result<()> {
        self.seal();
        while !self.resident.is_empty() {
            let mut rows = 0;
            let fitting = self.resident.iter().take_while(|(_, entries)| {
                rows += entries.len();
                rows <= workspace.room_for::<E>() / 4
            });
            let count = fitting.count().max(1);
            let chunks: Vec<_> = self.resident.drain(..count).collect();
            let file = match self.file.get() {
                Some(file) => file,
                None => workspace.spill_file().map(|file| self.file.get_or_init(|| file))?,
            };
            let offset = file.reserve(chunks.iter().map(|(_, entries)| size_of_val(&entries[..])).sum());
            let index = write_sorted(&chunks, file, offset, workspace)?;
            self.spilled_index_bytes += index.size();
            self.spilled.push((index, offset));
        }
        self.resident_bytes = 0;
        Ok(())
    }

    /// Adds the parts of one half of a group. The store must be sealed.
    #[inline]
    pub(super) fn parts<'a>(&'a self, group: usize, half: u32, parts: &mut Vec<Part<'a, E>>) {
        let cell = 2 * group + half as usize;
        self.tally.parts(cell, parts);
        for (index, entries) in &self.resident {
            parts.extend(index.rows(cell).map(|rows| Part::memory(half, &entries[rows])));
        }
        for (index, offset) in &self.spilled {
            let found = self.file.get().zip(index.rows(cell));
            parts.extend(
                found.map(|(file, rows)| Part { half, len: rows.end, place: Place::Disk(file, *offset) }.slice(rows)),
            );
        }
    }

    /// Appends the bytes of one half of a group. The store must be sealed.
    pub fn export(&self, group: usize, half: u32, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut parts = Vec::new();
        self.parts(group, half, &mut parts);
        for part in parts {
            bytes.extend_from_slice(bytemuck::cast_slice(&part.read()?));
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn counted_rows(&self) -> usize {
        self.tally.rows
    }

    /// The bytes that [`Self::spill`] would free.
    pub fn spillable(&self) -> usize {
        self.staging.size() + self.resident_bytes
    }

    pub fn size(&self) -> usize {
        self.spillable() + self.tally.size() + self.spilled_index_bytes
    }
}

/// Writes `chunks` as one, with each cell sorted.
fn write_sorted<E: Entry>(
    chunks: &[(Index, Vec<E>)],
    file: &SpillFile,
    mut offset: u64,
    workspace: &Workspace,
) -> io::Result<Index> {
    let spans = chunks.iter().map(|(index, _)| index.cells());
    let cells = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
    let mut index = Index { first_cell: cells.start, starts: vec![0] };
    let (mut sorted, mut unwritten, mut rows) = (Vec::new(), Vec::new(), 0);
    for cell in cells {
        let slices = chunks.iter().filter_map(|(index, entries)| Some(&entries[index.rows(cell)?]));
        sorted.clear();
        sorted.reserve_exact(slices.clone().map(<[E]>::len).sum());
        slices.for_each(|slice| sorted.extend_from_slice(slice));
        E::sort(&mut sorted, &workspace.cancel)?;
        rows += sorted.len();
        index.starts.push(rows);
        if unwritten.len() + sorted.len() < WRITE_ROWS {
            unwritten.extend_from_slice(&sorted);
        } else {
            for entries in unwritten.chunks(WRITE_ROWS).chain(sorted.chunks(32 * WRITE_ROWS)) {
                workspace.cancel.check()?;
                offset = file.write(offset, entries, entries.len())?;
            }
            unwritten.clear();
        }
    }
    file.write(offset, &unwritten, unwritten.len())?;
    Ok(index)
}
