//! A launch as the back ends that translate see it: boxes of workgroups that all have one shape.

use std::array::from_fn;

use anyhip_ir::launch::{Dispatch, LDS_APERTURE, LDS_GRANULE, SCRATCH_APERTURE};

use crate::{Address, Apertures, Geometry, Launch};

/// The `amd_queue_t` that translated kernels are given. They read only the two apertures in it.
pub const QUEUE_DESCRIPTOR: [u32; 64] = {
    let mut words = [0; 64];
    words[16] = LDS_APERTURE;
    words[17] = SCRATCH_APERTURE;
    words
};

impl Apertures {
    /// For translated kernels, given where they can read [`QUEUE_DESCRIPTOR`].
    pub fn translated(queue: Address) -> Self {
        Self { shared: LDS_APERTURE, private: SCRATCH_APERTURE, queue }
    }
}

impl Launch<'_> {
    /// Covers the grid with boxes of at most `limit` workgroups along each axis. An ordinary launch is one box. The
    /// addresses and the dispatch id are left for the back end.
    #[inline]
    pub fn dispatches(&self, limit: [u32; 3]) -> impl Iterator<Item = Dispatch> + use<> {
        let lds_bytes = self.lds_bytes.next_multiple_of(LDS_GRANULE);
        let scratch_bytes = self.scratch_bytes.next_multiple_of(4);
        self.geometry.boxes(limit).map(move |dispatch| Dispatch { lds_bytes, scratch_bytes, ..dispatch })
    }
}

impl Geometry {
    /// Along each axis come the whole workgroups, `limit` at a time, and then the partial one.
    #[inline]
    fn boxes(self, limit: [u32; 3]) -> impl Iterator<Item = Dispatch> {
        let (size, remainder) = (self.workgroup.map(u32::from), self.remainder().map(u32::from));
        let whole: [u32; 3] = from_fn(|axis| self.grid[axis] / size[axis]);
        let mut next = Some([0; 3]);
        std::iter::from_fn(move || {
            let first_group = next?;
            let left: [u32; 3] = from_fn(|axis| whole[axis] - first_group[axis]);
            let group_count: [u32; 3] = from_fn(|axis| left[axis].min(limit[axis]).max(1));
            let group_size = from_fn(|axis| if left[axis] == 0 { remainder[axis] } else { size[axis] });
            let goes_on = |&axis: &usize| group_count[axis] < left[axis] + u32::from(remainder[axis] != 0);
            next = (0..3).find(goes_on).map(|axis| {
                let mut first = first_group;
                first[..axis].fill(0);
                first[axis] += group_count[axis];
                first
            });
            Some(Dispatch { first_group, group_count, group_size, ..Dispatch::default() })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_cover_each_work_item_once() {
        for (grid, workgroup, limit, expected) in [
            ([64, 4, 2], [32, 2, 1], [u32::MAX; 3], 1),
            ([70, 5, 3], [32, 2, 2], [u32::MAX; 3], 8),
            ([3, 1, 1], [8, 1, 1], [u32::MAX; 3], 1),
            ([8, 21, 6], [4, 2, 1], [9, 4, 3], 8),
        ] {
            let boxes: Vec<_> = Geometry { grid, workgroup }.boxes(limit).collect();
            assert_eq!(boxes.len(), expected);
            assert!(boxes.iter().all(|it| (0..3).all(|axis| it.group_count[axis] <= limit[axis])));
            let holds = |it: &Dispatch, item: [u32; 3]| {
                (0..3).all(|axis| {
                    let (group, place) = (item[axis] / workgroup[axis] as u32, item[axis] % workgroup[axis] as u32);
                    group.wrapping_sub(it.first_group[axis]) < it.group_count[axis] && place < it.group_size[axis]
                })
            };
            let items = grid.iter().product::<u32>();
            for number in 0..items {
                let item = [number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]];
                assert_eq!(boxes.iter().filter(|it| holds(it, item)).count(), 1);
            }
            let covered = boxes.iter().map(|it| it.groups() as u32 * it.group_size.iter().product::<u32>());
            assert_eq!(covered.sum::<u32>(), items);
        }
    }
}
