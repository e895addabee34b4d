//! Gathering and sorting each group's rows, on all threads and within the budget.

use std::io;
use std::ops::Range;

use rayon::prelude::*;

use super::merge::merge_on_disk;
use super::part::{Part, total_len};
use super::{Entry, Store};
use crate::metrics::answer::Answers;
use crate::metrics::curve::Point;
use crate::state::workspace::Workspace;

/// Fewer rows than this are answered on the calling thread.
const PARALLEL_ROWS: usize = 1 << 15;
/// A group this large is copied by all threads, which repays zeroing its buffer first.
const PARALLEL_COPY_ROWS: usize = 1 << 22;

/// A sealed store, and its own number for each of the groups to answer.
pub struct Source<'a, E: Entry> {
    pub store: &'a Store<E>,
    pub group: &'a (dyn Fn(usize) -> Option<usize> + Sync),
}

/// Pushes one answer for each metric, given a group's number, its sorted parts and room for its points.
pub type Ask<'a, E> =
    dyn Fn(usize, &[Part<E>], &mut Vec<Point<<E as Entry>::Mass>>, &mut [Answers]) -> io::Result<()> + Sync + 'a;

/// Answers `metrics` metrics for each of `groups`, whose rows are spread over `sources`.
pub fn answer_groups<E: Entry>(
    sources: &[Source<E>],
    groups: Range<usize>,
    metrics: usize,
    workspace: &Workspace,
    ask: &Ask<E>,
) -> io::Result<Vec<Answers>> {
    let answer = |groups: Range<usize>| {
        let (mut sorter, mut points) = (Sorter::default(), Vec::new());
        let mut answers = vec![Answers::default(); metrics];
        for group in groups {
            sorter.find(sources, group);
            sorter.sort(workspace, |sorted| ask(group, sorted, &mut points, &mut answers))?;
        }
        Ok(answers)
    };
    let rows: usize = sources.iter().map(|source| source.store.rows()).sum();
    if rows < PARALLEL_ROWS {
        return answer(groups);
    }
    let mut all = vec![Answers::default(); metrics];
    for wave in waves(sources, groups, rows, workspace) {
        let task_len = wave.len().div_ceil(16 * rayon::current_num_threads()).max(1);
        let tasks = wave.clone().into_par_iter().step_by(task_len).with_max_len(1);
        let answered: io::Result<Vec<_>> = tasks.map(|start| answer(start..wave.end.min(start + task_len))).collect();
        for answers in answered? {
            all.iter_mut().zip(answers).for_each(|(all, answers)| all.append(answers));
        }
    }
    Ok(all)
}

/// Cuts `groups` into ranges that can be sorted all at once, or that hold one group alone.
fn waves<E: Entry>(
    sources: &[Source<E>],
    groups: Range<usize>,
    rows: usize,
    workspace: &Workspace,
) -> Vec<Range<usize>> {
    let room = workspace.room_for::<E>();
    let mut waves = Vec::new();
    let mut start = groups.start;
    if rows > room {
        let (mut sorter, mut taken) = (Sorter::default(), 0);
        for group in groups.clone() {
            sorter.find(sources, group);
            taken += sorter.rows();
            if taken > room && group > start {
                waves.push(start..group);
                (start, taken) = (group, sorter.rows());
            }
        }
    }
    waves.push(start..groups.end);
    waves
}

/// Sorts one group after another in the same buffers.
pub(super) struct Sorter<'a, E> {
    parts: [Vec<Part<'a, E>>; 2],
    halves: [Vec<E>; 2],
}

impl<E> Default for Sorter<'_, E> {
    fn default() -> Self {
        Self { parts: Default::default(), halves: Default::default() }
    }
}

impl<'a, E: Entry> Sorter<'a, E> {
    pub(super) fn find(&mut self, sources: &[Source<'a, E>], group: usize) {
        self.parts.iter_mut().for_each(Vec::clear);
        for source in sources {
            if let Some(group) = (source.group)(group) {
                source.store.parts(group, 0, &mut self.parts[0]);
                source.store.parts(group, 1, &mut self.parts[1]);
            }
        }
    }

    fn rows(&self) -> usize {
        total_len(&self.parts[0]) + total_len(&self.parts[1])
    }

    /// Hands the group that was found to `then`, as parts in order.
    pub(super) fn sort<R>(
        &mut self,
        workspace: &Workspace,
        then: impl FnOnce(&[Part<E>]) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.parts.iter().flatten().all(|part| part.repeated().is_some()) {
            let mut counted = self.parts.concat();
            counted.sort_unstable_by_key(|part| (part.half, part.repeated()));
            return then(&counted);
        }
        if self.rows() > workspace.room_for::<E>() {
            let file = workspace.spill_file()?;
            let mut sorted = merge_on_disk(&self.parts[0], &file, workspace)?;
            sorted.extend(merge_on_disk(&self.parts[1], &file, workspace)?);
            return then(&sorted);
        }
        for (parts, entries) in self.parts.iter().zip(&mut self.halves) {
            gather(parts, entries, workspace)?;
            if entries.len() > 1 {
                E::sort(entries, &workspace.cancel)?;
            }
        }
        then(&[Part::memory(0, &self.halves[0]), Part::memory(1, &self.halves[1])])
    }
}

fn gather<E: Entry>(parts: &[Part<E>], entries: &mut Vec<E>, workspace: &Workspace) -> io::Result<()> {
    let len = total_len(parts);
    if len < PARALLEL_COPY_ROWS {
        entries.clear();
        entries.reserve_exact(len);
        return parts.iter().try_for_each(|part| part.append_to(entries));
    }
    *entries = bytemuck::zeroed_vec(len);
    let mut rest = &mut entries[..];
    let copies: Vec<_> = parts.iter().filter_map(|part| Some((part, rest.split_off_mut(..part.len)?))).collect();
    copies.into_par_iter().try_for_each(|(part, into)| workspace.cancel.check().and_then(|()| part.copy_to(into)))
}
