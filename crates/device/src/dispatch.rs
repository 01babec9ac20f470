//! A launch as the back ends that translate see it: boxes of workgroups that all have one shape.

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
    pub fn dispatches(&self, limit: [u32; 3]) -> impl Iterator<Item = Dispatch> + use<> {
        let lds_bytes = self.lds_bytes.next_multiple_of(LDS_GRANULE);
        let scratch_bytes = self.scratch_bytes.next_multiple_of(4);
        self.geometry.boxes(limit).map(move |dispatch| Dispatch { lds_bytes, scratch_bytes, ..dispatch })
    }
}

/// Workgroups of one size in a row along one axis.
#[derive(Clone, Copy)]
struct Run {
    first: u32,
    count: u32,
    size: u32,
}

impl Geometry {
    fn boxes(self, limit: [u32; 3]) -> impl Iterator<Item = Dispatch> {
        let runs = move |axis: usize| self.runs(axis, limit[axis]);
        runs(2).flat_map(move |z| runs(1).flat_map(move |y| runs(0).map(move |x| [x, y, z]))).map(|runs| Dispatch {
            first_group: runs.map(|run| run.first),
            group_count: runs.map(|run| run.count),
            group_size: runs.map(|run| run.size),
            ..Dispatch::default()
        })
    }

    fn runs(self, axis: usize, limit: u32) -> impl Iterator<Item = Run> {
        let size = u32::from(self.workgroup[axis]);
        let (whole, remainder) = (self.grid[axis] / size, self.grid[axis] % size);
        let runs =
            (0..whole).step_by(limit as usize).map(move |first| Run { first, count: limit.min(whole - first), size });
        runs.chain((remainder > 0).then_some(Run { first: whole, count: 1, size: remainder }))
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
