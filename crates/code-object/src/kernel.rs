//! A kernel, and the arguments that it expects.

use crate::{Descriptor, Placed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The mangled name.
    pub name: String,
    pub kind: KernelKind,
    /// The address of the first instruction.
    pub entry: u64,
    pub descriptor_address: u64,
    pub descriptor: Descriptor,
    /// The explicit arguments in order, then the hidden ones that the kernel reads. Each lies within `argument_bytes`.
    pub arguments: Vec<Argument>,
    pub argument_bytes: u32,
    /// A power of two.
    pub argument_alignment: u32,
    /// The launch bound: the most work-items in a workgroup.
    pub max_group_size: u32,
    pub required_group_size: Option<[u32; 3]>,
    /// Whether the code assumes that no workgroup is cut short by the edge of the grid.
    pub uniform_group_size: bool,
    /// Scalar registers in use.
    pub sgpr_count: u32,
    /// Vector registers in use.
    pub vgpr_count: u32,
    /// Other code objects whose functions it may call through pointers. Whoever loads them adds them here.
    pub neighbours: Vec<Placed>,
}

impl Kernel {
    /// The arguments that the caller gives.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !matches!(argument.kind, ArgumentKind::Hidden(_)))
    }

    pub fn hidden_argument(&self, hidden: Hidden) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.kind == ArgumentKind::Hidden(hidden))
    }

    /// Where the pointer to a cooperative launch's record goes. A kernel that meets at the hardware's own barrier
    /// does not list it, but leaves room for it among the other hidden arguments.
    pub fn grid_sync_offset(&self) -> Option<u32> {
        let distances = [(Hidden::GridSync, 0), (Hidden::BlockCount(0), 88), (Hidden::GlobalOffset(0), 48)];
        let offset =
            distances.into_iter().find_map(|(from, bytes)| Some(self.hidden_argument(from)?.offset + bytes))?;
        let place = offset..offset + 8;
        let is_spare = |argument: &Argument| {
            matches!(argument.kind, ArgumentKind::Hidden(Hidden::GridSync | Hidden::None))
                || argument.offset + argument.size <= place.start
                || argument.offset >= place.end
        };
        (place.end <= self.argument_bytes && self.arguments.iter().all(is_spare)).then_some(offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelKind {
    Normal,
    /// Runs with one work-item when the code object is loaded.
    Init,
    /// Runs with one work-item when the code object is unloaded.
    Fini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub offset: u32,
    pub size: u32,
    pub kind: ArgumentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// Bytes, among which there may be pointers.
    Value,
    /// A pointer to global memory.
    Pointer,
    /// OpenCL's `__local` pointer.
    DynamicSharedPointer,
    /// OpenCL's image, sampler, pipe or queue.
    Handle,
    Hidden(Hidden),
}

/// An argument that the runtime fills in. A `usize` is the dimension: 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hidden {
    /// Whole workgroups in the grid.
    BlockCount(usize),
    GroupSize(usize),
    /// Work-items in the last workgroup, if it is cut short.
    Remainder(usize),
    GlobalOffset(usize),
    GridDimensions,
    PrintfBuffer,
    HostcallBuffer,
    /// The record of a cooperative launch.
    GridSync,
    Heap,
    DefaultQueue,
    CompletionAction,
    DynamicLdsSize,
    /// The upper half of the scratch aperture's address.
    PrivateBase,
    /// The upper half of the LDS aperture's address.
    SharedBase,
    Queue,
    /// Space that is left zero.
    None,
}

impl ArgumentKind {
    /// Decodes the metadata's `.value_kind`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let Some(hidden) = name.strip_prefix("hidden_") else {
            return match name {
                "by_value" => Some(Self::Value),
                "global_buffer" => Some(Self::Pointer),
                "dynamic_shared_pointer" => Some(Self::DynamicSharedPointer),
                "image" | "sampler" | "pipe" | "queue" => Some(Self::Handle),
                _ => None,
            };
        };
        let (stem, dimension) = (["_x", "_y", "_z"].iter().enumerate())
            .find_map(|(dimension, suffix)| Some((hidden.strip_suffix(suffix)?, dimension)))
            .unwrap_or((hidden, 0));
        Some(Self::Hidden(match stem {
            "block_count" => Hidden::BlockCount(dimension),
            "group_size" => Hidden::GroupSize(dimension),
            "remainder" => Hidden::Remainder(dimension),
            "global_offset" => Hidden::GlobalOffset(dimension),
            "grid_dims" => Hidden::GridDimensions,
            "printf_buffer" => Hidden::PrintfBuffer,
            "hostcall_buffer" => Hidden::HostcallBuffer,
            "multigrid_sync_arg" => Hidden::GridSync,
            "heap_v1" => Hidden::Heap,
            "default_queue" => Hidden::DefaultQueue,
            "completion_action" => Hidden::CompletionAction,
            "dynamic_lds_size" => Hidden::DynamicLdsSize,
            "private_base" => Hidden::PrivateBase,
            "shared_base" => Hidden::SharedBase,
            "queue_ptr" => Hidden::Queue,
            "none" => Hidden::None,
            _ => return None,
        }))
    }
}
