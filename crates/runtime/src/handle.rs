//! Handles: a kind, a generation and an index. A stale or invented one finds nothing, and is never dereferenced.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::{fmt, ops};

use parking_lot::{Mutex, RwLock};

use crate::{Error, Result, Status};

const GENERATION_SHIFT: u32 = 32;
const GENERATIONS: u32 = 1 << 24;
const KIND_SHIFT: u32 = 56;

/// The top byte of a handle, which keeps it apart from other handles and from every address.
#[derive(Clone, Copy)]
pub enum Kind {
    Context = 0x41,
    Stream,
    Event,
    Partition,
    UnitSet,
    FatBinary,
    Module,
    Function,
    Pool,
    Physical,
    Array,
    Mipmap,
    Graph,
    Node,
    Executable,
    UserObject,
}

/// Something that a program holds by handle.
pub trait Object: Send + Sync + Sized + 'static {
    const KIND: Kind;
    const NAME: &str;
    /// What a call gives for a handle that is null or stale.
    const INVALID: Status;

    fn table() -> &'static Table<Self>;
}

macro_rules! object {
    ($type:ident, $name:literal, $invalid:ident) => {
        impl $crate::handle::Object for $type {
            const KIND: $crate::handle::Kind = $crate::handle::Kind::$type;
            const NAME: &str = $name;
            const INVALID: $crate::Status = $crate::Status::$invalid;

            fn table() -> &'static $crate::handle::Table<Self> {
                static TABLE: $crate::handle::Table<$type> = $crate::handle::Table::new();
                &TABLE
            }
        }
    };
}
pub(crate) use object;

#[repr(transparent)]
pub struct Handle<T>(u64, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const NULL: Self = Self::from_bits(0);

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T: Object> Handle<T> {
    pub(crate) fn new(object: Arc<T>) -> Self {
        T::table().insert(object)
    }

    fn of(index: u32, generation: u32) -> Self {
        Self::from_bits((T::KIND as u64) << KIND_SHIFT | u64::from(generation) << GENERATION_SHIFT | u64::from(index))
    }

    pub fn find(self) -> Option<Arc<T>> {
        let index = self.0 as u32;
        let slot = T::table().slot(index)?.read();
        slot.object.clone().filter(|_| Self::of(index, slot.generation) == self)
    }

    pub fn get(self) -> Result<Arc<T>> {
        self.find().ok_or_else(|| self.invalid())
    }

    /// Whether it named an object once.
    pub fn is_stale(self) -> bool {
        let (index, generation) = (self.0 as u32, (self.0 >> GENERATION_SHIFT) as u32 % GENERATIONS);
        Self::of(index, generation) == self
            && T::table().slot(index).is_some_and(|slot| generation < slot.read().generation)
    }

    /// Makes the handle stale.
    pub(crate) fn remove(self) -> Result<Arc<T>> {
        T::table().remove(self).ok_or_else(|| self.invalid())
    }

    /// Makes stale the handle of every object that matches.
    pub(crate) fn remove_where(matches: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        let table = T::table();
        let length = table.free.lock().length;
        let matching = (0..length).filter_map(|index| {
            let slot = table.slot(index)?.read();
            slot.object.as_deref().is_some_and(&matches).then(|| Self::of(index, slot.generation))
        });
        matching.filter_map(|handle| table.remove(handle)).collect()
    }

    fn invalid(self) -> Error {
        let state = match self {
            _ if self.is_null() => "is null",
            _ if self.is_stale() => "has been destroyed",
            _ => "was never created",
        };
        T::INVALID.because(format_args!("the {} {self:?} {state}", T::NAME))
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An object whose handle is valid for as long as its owner keeps this.
pub struct Owned<T: Object> {
    handle: Handle<T>,
    object: Arc<T>,
}

impl<T: Object> Owned<T> {
    pub(crate) fn new(object: Arc<T>) -> Self {
        Self { handle: Handle::new(object.clone()), object }
    }

    pub fn handle(&self) -> Handle<T> {
        self.handle
    }
}

impl<T: Object> ops::Deref for Owned<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.object
    }
}

impl<T: Object> Drop for Owned<T> {
    fn drop(&mut self) {
        T::table().remove(self.handle);
    }
}

/// Slots never move and each has its own lock, so looking up one handle does not meet another.
pub struct Table<T> {
    /// Chunk `n` has `2^n` slots.
    chunks: [OnceLock<Chunk<T>>; u32::BITS as usize],
    free: Mutex<Free>,
}

type Chunk<T> = Box<[RwLock<Slot<T>>]>;

struct Slot<T> {
    generation: u32,
    object: Option<Arc<T>>,
}

struct Free {
    indices: Vec<u32>,
    length: u32,
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self { chunks: [const { OnceLock::new() }; _], free: Mutex::new(Free { indices: Vec::new(), length: 0 }) }
    }

    fn place(index: u32) -> (usize, usize) {
        let number = index as usize + 1;
        let chunk = number.ilog2() as usize;
        (chunk, number - (1 << chunk))
    }

    fn slot(&self, index: u32) -> Option<&RwLock<Slot<T>>> {
        let (chunk, offset) = Self::place(index);
        self.chunks.get(chunk)?.get()?.get(offset)
    }

    fn insert(&self, object: Arc<T>) -> Handle<T> {
        let index = {
            let mut free = self.free.lock();
            free.indices.pop().unwrap_or_else(|| {
                free.length += 1;
                free.length - 1
            })
        };
        let (chunk, offset) = Self::place(index);
        let empty = |_| RwLock::new(Slot { generation: 0, object: None });
        let mut slot = self.chunks[chunk].get_or_init(|| (0..1usize << chunk).map(empty).collect())[offset].write();
        slot.object = Some(object);
        Handle::of(index, slot.generation)
    }

    fn remove(&self, handle: Handle<T>) -> Option<Arc<T>> {
        let index = handle.0 as u32;
        let mut slot = self.slot(index)?.write();
        let current = Handle::of(index, slot.generation);
        let object = slot.object.take_if(|_| current == handle)?;
        slot.generation += 1;
        // A slot that has run out of generations retires, so that no stale handle ever comes back to life.
        if slot.generation < GENERATIONS {
            self.free.lock().indices.push(index);
        }
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Event(u32);
    object!(Event, "event", InvalidHandle);

    #[test]
    fn only_live_handles_find_their_objects() {
        let handles: Vec<_> = (0..100).map(|number| Handle::new(Arc::new(Event(number)))).collect();
        assert_eq!(Handle::remove_where(|Event(number)| number % 2 == 0).len(), 50);
        let reused: Vec<_> = (100..150).map(|number| Handle::new(Arc::new(Event(number)))).collect();
        for (number, handle) in (0..).zip(handles.iter().chain(&reused)) {
            let live = number >= 100 || number % 2 == 1;
            assert_eq!(handle.find(), live.then(|| Arc::new(Event(number))));
        }
        assert!(handles[0].remove().unwrap_err().to_string().ends_with("has been destroyed"));
        for invented in [0, 1, u64::MAX, u32::MAX.into(), handles[1].bits() ^ 1 << KIND_SHIFT] {
            assert_eq!(Handle::<Event>::from_bits(invented).get().unwrap_err().status, Status::InvalidHandle);
        }
    }
}
