//! The one type for all that a queue can be asked to do. Graph nodes hold the same values.

use std::sync::Arc;

use crate::{Extent, Launch, Point, Recording, Region, Timestamp};

/// A function for the host to run in a queue's order. It may block for long, and it does not call HIP.
pub type HostCall = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub enum Command<'a> {
    Launch(Launch<'a>),
    Copy(Transfer),
    Fill(Fill),
    /// Holds the queue until another queue of the same back end, perhaps on another device, reaches a point.
    Wait(Point),
    /// Makes its own tick exact, and sets the timestamp, if there is one, when the queue reaches it.
    Mark(Option<Arc<dyn Timestamp>>),
    HostCall(HostCall),
    /// Runs all the steps of one of the device's recordings, as they are now.
    Replay(Arc<dyn Recording>),
}

impl Command<'_> {
    pub fn into_owned(self) -> Command<'static> {
        match self {
            Self::Launch(launch) => Command::Launch(launch.into_owned()),
            Self::Copy(transfer) => Command::Copy(transfer),
            Self::Fill(fill) => Command::Fill(fill),
            Self::Wait(point) => Command::Wait(point),
            Self::Mark(timestamp) => Command::Mark(timestamp),
            Self::HostCall(call) => Command::HostCall(call),
            Self::Replay(recording) => Command::Replay(recording),
        }
    }
}

/// A copy, never empty. One that involves pageable memory is [run](crate::Queue::run) on an idle queue, unless the
/// device shares the host's memory. The two regions may overlap; what the overlap then holds is not defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub to: Region,
    pub from: Region,
    pub extent: Extent,
}

/// A fill, never empty and never of pageable memory. The width is a whole number of patterns; the start may be
/// unaligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub to: Region,
    pub extent: Extent,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    U8(u8),
    U16(u16),
    U32(u32),
}

impl Pattern {
    pub fn bytes(self) -> u64 {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }

    /// The pattern repeated to fill 32 bits.
    pub fn repeated(self) -> u32 {
        match self {
            Self::U8(value) => u32::from(value) * 0x0101_0101,
            Self::U16(value) => u32::from(value) * 0x0001_0001,
            Self::U32(value) => value,
        }
    }
}
