//! Addresses, kinds of memory and the shapes that copies move.

use std::fmt;
use std::ops::{Add, Sub};

/// An address in the one space that the host and all devices share. One in a command is valid for that command: the
/// runtime has checked it, or it is ordinary host memory that the program vouches for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn of<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance() as u64)
    }

    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub for Address {
    type Output = u64;

    fn sub(self, base: Self) -> u64 {
        self.0 - base.0
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Device,
    /// Host memory that kernels and copy engines can use.
    Pinned,
    /// Memory that the host and kernels can both use, wherever it lies.
    Managed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUsage {
    pub free: u64,
    pub total: u64,
}

/// The size of a box of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// In bytes.
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl Extent {
    pub fn linear(bytes: u64) -> Self {
        Self { width: bytes, height: 1, depth: 1 }
    }

    pub fn is_linear(self) -> bool {
        self.height == 1 && self.depth == 1
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }
}

/// Where a box of bytes lies. In a command, rows do not overlap and `slice_pitch` is a multiple of `row_pitch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: Address,
    pub row_pitch: u64,
    pub slice_pitch: u64,
    /// `None` is pageable host memory. Device memory may belong to any device of the queue's back end.
    pub kind: Option<MemoryKind>,
}

impl Region {
    pub fn linear(address: Address, bytes: u64, kind: Option<MemoryKind>) -> Self {
        Self { address, row_pitch: bytes, slice_pitch: bytes, kind }
    }

    /// The start of each row, in order.
    pub fn rows(self, extent: Extent) -> impl Iterator<Item = Address> {
        (0..extent.depth).flat_map(move |z| {
            (0..extent.height).map(move |y| self.address + z * self.slice_pitch + y * self.row_pitch)
        })
    }
}
