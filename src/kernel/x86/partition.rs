//! Partitioning in place, a vector at a time.

use std::mem::MaybeUninit;
use std::ptr;

use super::Vector;

/// Vectors read for each unpredictable choice of the end to read from.
const UNROLL: usize = 8;

/// Moves the keys below `pivot` to the front and counts them.
///
/// Keys from both ends are set aside first. That opens a gap at each end, and reading from the end
/// with the smaller gap keeps both wide enough for the writes that follow.
#[inline(always)]
pub unsafe fn partition<V: Vector>(keys: &mut [V::Key], pivot: V::Key) -> usize {
    let block = UNROLL * V::LANES;
    let start = keys.as_mut_ptr();
    let end = start.add(keys.len());
    let unread_len = keys.len().saturating_sub(2 * block) / block * block;
    let aside_len = keys.len() - unread_len;
    let head_len = block.min(aside_len);

    let mut aside = MaybeUninit::<[[V; UNROLL]; 3]>::uninit();
    let aside = aside.as_mut_ptr().cast::<V::Key>();
    let (mut unread_start, mut unread_end) = (start.add(head_len), start.add(head_len + unread_len));
    ptr::copy_nonoverlapping(start, aside, head_len);
    ptr::copy_nonoverlapping(unread_end, aside.add(head_len), aside_len - head_len);

    let pivots = V::splat(pivot);
    let mut gap = Gap { left: start, right: end };
    while unread_start < unread_end {
        let from = if unread_start.offset_from(gap.left) <= gap.right.offset_from(unread_end) {
            unread_start = unread_start.add(block);
            unread_start.sub(block)
        } else {
            unread_end = unread_end.sub(block);
            unread_end
        };
        let mut vectors = [pivots; UNROLL];
        for (i, vector) in vectors.iter_mut().enumerate() {
            *vector = V::load(from.add(i * V::LANES));
        }
        for vector in vectors {
            gap.fill(vector, pivots);
        }
    }

    // The odd keys go first, so that the gap closes in whole vectors.
    let odd = aside_len % V::LANES;
    for i in 0..odd {
        let key = *aside.add(i);
        (*gap.left, *gap.right.sub(1)) = (key, key);
        gap.left = gap.left.add(usize::from(key < pivot));
        gap.right = gap.right.sub(usize::from(key >= pivot));
    }
    for i in 0..aside_len / V::LANES {
        gap.fill(V::load(aside.add(odd + i * V::LANES)), pivots);
    }
    gap.left.offset_from_unsigned(start)
}

/// What lies between the keys known to be below the pivot and those known not to be.
struct Gap<K> {
    left: *mut K,
    right: *mut K,
}

impl<K> Gap<K> {
    #[inline(always)]
    unsafe fn fill<V: Vector<Key = K>>(&mut self, vector: V, pivots: V) {
        let below = vector.split(pivots, self.left, self.right);
        self.left = self.left.add(below);
        self.right = self.right.sub(V::LANES - below);
    }
}
