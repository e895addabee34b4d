//! A group's curve, from whichever order its rows are in.

use std::io;

use super::area::{totals, twice_area};
use super::lazy::LazyCurve;
use super::part::total_len;
use super::placer::Placer;
use super::trace::{Traced, is_short, list, normaliser_of};
use super::{Entry, Needs, Ordered};
use crate::kernel::Cancel;
use crate::metrics::curve::{Curve, Point, Points, Totals};

/// Fewer rows than this are answered on the calling thread.
const PARALLEL_ROWS: usize = 1 << 15;

/// Buffers that serve one group after another.
pub struct Scratch<E: Entry> {
    pub(super) points: Vec<Point<E::Mass>>,
    placer: Placer<E>,
}

impl<E: Entry> Default for Scratch<E> {
    fn default() -> Self {
        Self { points: Vec::new(), placer: Placer::default() }
    }
}

/// Calls `ask` with a group's curve, which has no more than `needs` asks for.
pub fn with_curve<E: Entry>(
    rows: Ordered<E>,
    needs: Needs,
    unscored: [f64; 2],
    scratch: &mut Scratch<E>,
    score: &(dyn Fn(u64) -> f64 + Sync),
    cancel: &Cancel,
    ask: impl FnOnce(&Curve<E::Mass>),
) -> io::Result<()> {
    let ask = |points, last: Point<E::Mass>, normaliser, twice_area| {
        ask(&Curve { points, positives: last.tp, negatives: last.fp, normaliser, unscored, score, twice_area });
    };
    match rows {
        Ordered::Sorted(sorted) if is_short(sorted) => {
            let (points, normaliser) = list(sorted, &mut scratch.points)?;
            ask(Points::Listed(points), points[points.len() - 1], normaliser, None);
            Ok(())
        }
        Ordered::Sorted(sorted) => {
            let traced = Traced::new(sorted, cancel)?;
            ask(Points::Pieces(&traced), traced.last, traced.normaliser, None);
            traced.failure.into_inner().map_or(Ok(()), Err)
        }
        Ordered::Cells([high, low]) if !needs.points && total_len(high) + total_len(low) < PARALLEL_ROWS => {
            let starts = [Totals::default(), totals(high)?];
            let starts = [starts[0], starts[1], starts[1].join(totals(low)?)];
            let normaliser = normaliser_of(starts[2])?;
            let ends = starts.map(|totals| totals.point(0, normaliser));
            let mut area = |cell, ends| twice_area(cell, ends, normaliser, &mut scratch.placer, cancel);
            let twice_area = area(high, [ends[0], ends[1]])? + area(low, [ends[1], ends[2]])?;
            ask(Points::Listed(&[]), ends[2], normaliser, Some(twice_area));
            Ok(())
        }
        Ordered::Cells(cells) => {
            let curve = LazyCurve::new(cells, cancel)?;
            let twice_area = needs.area.then(|| curve.twice_area()).transpose()?;
            ask(Points::Pieces(&curve), curve.end(cells.len()), curve.normaliser, twice_area);
            curve.failure.into_inner().map_or(Ok(()), Err)
        }
    }
}
