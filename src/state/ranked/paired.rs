//! Each row's placement under two scores, by sorting twice.

use std::io;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::group::Sorter;
use super::part::total_len;
use super::trace::{Traced, list};
use super::{Entry, Key, Paired, Part, Source, Store};
use crate::metrics::curve::Point;
use crate::metrics::delong::{PairedPlacements, placement};
use crate::state::workspace::Workspace;

/// A group of up to so many rows is placed in plain vectors, on one thread.
const FEW_ROWS: usize = 1 << 14;

/// `sorted` is in the order of the first score, and tagged with the key of the second.
pub fn paired_placements<K: Key>(
    sorted: &[Part<Paired<K>>],
    points: &mut Vec<Point<i64>>,
    workspace: &Workspace,
) -> io::Result<PairedPlacements> {
    if total_len(sorted) <= FEW_ROWS { of_few(sorted, points, workspace) } else { of_many(sorted, workspace) }
}

/// The row's half and entry under its second score, tagged with its first placement.
#[inline]
fn by_second_score<K: Key>(row: Paired<K>, placement: i64) -> (u32, Paired<K>) {
    (row.tag().half(), Paired::new(row.tag().pack(row.packed().is_positive()), K::narrow(placement as u128)))
}

#[inline]
fn add_placed<K: Key>(all: &mut PairedPlacements, row: Paired<K>, second: i64) {
    all.add(row.packed().is_positive(), row.tag().into() as i64, second);
}

/// Visits the rows of one half with their placements, given their points and the one before.
/// Returns the number of their scores.
#[inline]
fn place<K: Key>(
    rows: &[Paired<K>],
    points: &[Point<i64>],
    negatives: i64,
    mut visit: impl FnMut(Paired<K>, i64),
) -> usize {
    let Some(mut previous) = rows.first() else { return 0 };
    let mut step = 0;
    for row in rows {
        step += usize::from(!row.packed().ties(previous.packed()));
        visit(*row, placement(row.packed().is_positive(), points[step], points[step + 1], negatives));
        previous = row;
    }
    step + 1
}

fn of_few<K: Key>(
    sorted: &[Part<Paired<K>>],
    points: &mut Vec<Point<i64>>,
    workspace: &Workspace,
) -> io::Result<PairedPlacements> {
    let mut halves = [Vec::new(), Vec::new()];
    for part in sorted {
        part.append_to(&mut halves[part.half as usize])?;
    }
    let mut by_second = [(); 2].map(|()| Vec::with_capacity(total_len(sorted)));
    place_halves(&halves, points, |row, first| {
        let (half, entry) = by_second_score(row, first);
        by_second[half as usize].push(entry);
    })?;
    by_second.iter_mut().try_for_each(|half| Entry::sort(half, &workspace.cancel))?;
    let mut all = PairedPlacements::default();
    place_halves(&by_second, points, |row, second| add_placed(&mut all, row, second))?;
    Ok(all)
}

fn place_halves<K: Key>(
    [high, low]: &[Vec<Paired<K>>; 2],
    points: &mut Vec<Point<i64>>,
    mut visit: impl FnMut(Paired<K>, i64),
) -> io::Result<()> {
    let (points, _) = list(&[Part::memory(0, high), Part::memory(1, low)], points)?;
    let negatives = points[points.len() - 1].fp;
    let steps = place(high, points, negatives, &mut visit);
    place(low, &points[steps..], negatives, &mut visit);
    Ok(())
}

fn of_many<K: Key>(sorted: &[Part<Paired<K>>], workspace: &Workspace) -> io::Result<PairedPlacements> {
    // Rows go back into a store, now keyed by the second score and tagged with the first placement.
    let by_second = Mutex::new(Store::<Paired<K>>::default());
    let spilled = for_each_piece(sorted, workspace, |rows, points, negatives| {
        let mut own = Store::default();
        own.add(rows.len(), 1, |cells, entries| {
            let mut slots = cells.iter_mut().zip(entries);
            place(rows, points, negatives, |row, first| {
                if let Some((cell, entry)) = slots.next() {
                    (*cell, *entry) = by_second_score(row, first);
                }
            });
        });
        own.seal();
        let mut store = by_second.lock().unwrap_or_else(PoisonError::into_inner);
        store.absorb(own);
        if store.spillable() > workspace.budget / 4 {
            // Sorting waits on other threads, which may be waiting on this lock: do it outside.
            let mut full = store.take();
            drop(store);
            full.spill(workspace)?;
            return Ok(Some(full));
        }
        Ok(None)
    })?;
    let store = by_second.into_inner().unwrap_or_else(PoisonError::into_inner);

    let mut sorter = Sorter::default();
    let stores = spilled.iter().flatten().chain([&store]);
    sorter.find(&stores.map(|store| Source { store, group: &Some }).collect::<Vec<_>>(), 0);
    sorter.sort(workspace, |sorted| {
        let parts = for_each_piece(sorted, workspace, |rows, points, negatives| {
            let mut part = PairedPlacements::default();
            place(rows, points, negatives, |row, second| add_placed(&mut part, row, second));
            Ok(part)
        })?;
        Ok(parts.into_iter().fold(PairedPlacements::default(), PairedPlacements::join))
    })
}

/// Visits the rows with their points and the number of negatives, a piece at a time and in parallel.
fn for_each_piece<K: Key, R: Send>(
    sorted: &[Part<Paired<K>>],
    workspace: &Workspace,
    visit: impl Fn(&[Paired<K>], &[Point<i64>], i64) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    let traced = Traced::new(sorted, &workspace.cancel)?;
    let visit_piece = |index: usize| {
        workspace.cancel.check()?;
        let rows = traced.pieces[index].part.read()?;
        let mut points: Vec<Point<i64>> = Vec::with_capacity(rows.len() + 2);
        traced.trace_entries(&traced.pieces[index], &rows, &mut |block| {
            points.extend(&block[usize::from(!points.is_empty())..]);
        });
        points.push(traced.end_of_last_score(index));
        visit(&rows, &points, traced.last.fp)
    };
    (0..traced.pieces.len()).into_par_iter().map(visit_piece).collect()
}
