//! Each row's placement under two scores, by sorting twice.

use std::io;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::group::Sorter;
use super::trace::Traced;
use super::{Entry, Key, Paired, Part, Source, Store};
use crate::metrics::curve::Point;
use crate::metrics::delong::{PairedPlacements, placement};
use crate::state::workspace::Workspace;

/// `sorted` is in the order of the first score, and tagged with the key of the second.
pub fn paired_placements<K: Key>(sorted: &[Part<Paired<K>>], workspace: &Workspace) -> io::Result<PairedPlacements> {
    // Rows go back into a store, now keyed by the second score and tagged with the first placement.
    let by_second = Mutex::new(Store::<Paired<K>>::default());
    let spilled = for_each_piece(sorted, workspace, |rows, placements| {
        let mut store = by_second.lock().unwrap_or_else(PoisonError::into_inner);
        store.add(rows.len(), 1, |cells, entries| {
            for (i, (row, &placement)) in rows.iter().zip(placements).enumerate() {
                cells[i] = row.tag().half();
                entries[i] = Paired::new(row.tag().pack(row.packed().is_positive()), K::narrow(placement as u128));
            }
        });
        if store.spillable() > workspace.budget / 4 {
            // Sorting waits on other threads, which may be waiting on this lock: do it outside.
            let mut full = store.take();
            drop(store);
            full.spill(workspace)?;
            return Ok(Some(full));
        }
        Ok(None)
    })?;
    let mut store = by_second.into_inner().unwrap_or_else(PoisonError::into_inner);
    store.seal();

    let mut sorter = Sorter::default();
    let stores = spilled.iter().flatten().chain([&store]);
    sorter.find(&stores.map(|store| Source { store, group: &Some }).collect::<Vec<_>>(), 0);
    sorter.sort(workspace, |sorted| {
        let parts = for_each_piece(sorted, workspace, |rows, placements| {
            let mut part = PairedPlacements::default();
            for (row, &second) in rows.iter().zip(placements) {
                part.add(row.packed().is_positive(), row.tag().into() as i64, second);
            }
            Ok(part)
        })?;
        Ok(parts.into_iter().fold(PairedPlacements::default(), PairedPlacements::join))
    })
}

/// Visits the rows with their placements, a piece at a time and in parallel.
fn for_each_piece<K: Key, R: Send>(
    sorted: &[Part<Paired<K>>],
    workspace: &Workspace,
    visit: impl Fn(&[Paired<K>], &[i64]) -> io::Result<R> + Sync,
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

        let mut step = 0;
        let place = |(i, row): (usize, &Paired<K>)| {
            step += usize::from(!row.packed().ties(rows[i.saturating_sub(1)].packed()));
            placement(row.packed().is_positive(), points[step], points[step + 1], traced.last.fp)
        };
        visit(&rows, &rows.iter().enumerate().map(place).collect::<Vec<_>>())
    };
    (0..traced.pieces.len()).into_par_iter().map(visit_piece).collect()
}
