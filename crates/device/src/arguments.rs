//! Writing a kernel's argument block: the program's arguments, then the hidden ones that its metadata lists.

use std::ops::Range;

use anyhip_code_object::{ArgumentKind, Hidden, Kernel};

use crate::{Address, Launch};

/// What a back end contributes to the hidden arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Apertures {
    /// The upper half of a flat pointer into LDS.
    pub shared: u32,
    /// The upper half of a flat pointer into scratch.
    pub private: u32,
    /// An `amd_queue_t` that kernels can read, or null.
    pub queue: Address,
}

/// The layout of one kernel's argument block, worked out once.
#[derive(Clone, Debug)]
pub struct ArgumentTemplate {
    bytes: usize,
    hidden: Box<[(Range<usize>, Hidden)]>,
}

impl ArgumentTemplate {
    pub fn new(kernel: &Kernel) -> Self {
        let hidden = kernel.arguments.iter().filter_map(|argument| {
            let ArgumentKind::Hidden(hidden) = argument.kind else { return None };
            let start = argument.offset as usize;
            Some((start..start + (argument.size as usize).min(size_of::<u64>()), hidden))
        });
        let unlisted = kernel.grid_sync_offset().filter(|_| kernel.hidden_argument(Hidden::GridSync).is_none());
        let unlisted = unlisted.map(|start| (start as usize..start as usize + size_of::<u64>(), Hidden::GridSync));
        Self { bytes: kernel.argument_bytes as usize, hidden: hidden.chain(unlisted).collect() }
    }

    /// The size of the block. Compilers widen loads of it, so a kernel may read up to 64 bytes further.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Writes every byte of `block`, which is at least [`Self::bytes`] long. What no argument covers is zero.
    pub fn write(&self, block: &mut [u8], launch: &Launch<'_>, apertures: &Apertures) {
        let (explicit, rest) = block.split_at_mut(launch.arguments.len().min(self.bytes));
        explicit.copy_from_slice(&launch.arguments[..explicit.len()]);
        rest.fill(0);
        for (place, hidden) in &self.hidden {
            let bytes = value(*hidden, launch, apertures).to_le_bytes();
            // A copy of a fixed size is one store, where any other is a call.
            match &mut block[place.clone()] {
                field @ [_, _] => field.copy_from_slice(&bytes[..2]),
                field @ [_, _, _, _] => field.copy_from_slice(&bytes[..4]),
                field @ [_, _, _, _, _, _, _, _] => field.copy_from_slice(&bytes),
                field => field.copy_from_slice(&bytes[..field.len()]),
            }
        }
    }
}

fn value(hidden: Hidden, launch: &Launch<'_>, apertures: &Apertures) -> u64 {
    let (geometry, services) = (&launch.geometry, &launch.services);
    match hidden {
        Hidden::BlockCount(axis) => (geometry.grid[axis] / u32::from(geometry.workgroup[axis])).into(),
        Hidden::GroupSize(axis) => geometry.workgroup[axis].into(),
        Hidden::Remainder(axis) => (geometry.grid[axis] % u32::from(geometry.workgroup[axis])).into(),
        Hidden::GridDimensions => 3,
        Hidden::DynamicLdsSize => launch.dynamic_lds_bytes.into(),
        Hidden::PrintfBuffer => services.printf.0,
        Hidden::HostcallBuffer => services.hostcall.0,
        Hidden::GridSync => services.grid_sync.0,
        Hidden::Heap => services.heap.0,
        Hidden::PrivateBase => apertures.private.into(),
        Hidden::SharedBase => apertures.shared.into(),
        Hidden::Queue => apertures.queue.0,
        Hidden::GlobalOffset(_) | Hidden::DefaultQueue | Hidden::CompletionAction | Hidden::None => 0,
    }
}
