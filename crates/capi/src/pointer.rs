//! The program's pointers. These types come into being only as parameters of an export or inside what one points to,
//! where C's contract makes each either null or valid for the call. A null one is an error, never a crash.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhip_device::Address;
use anyhip_runtime::{Result, require};

/// An array larger than this has a garbled length.
const MOST_BYTES: u64 = 1 << 40;

/// `const T *`, to one value or to an array.
#[repr(transparent)]
pub struct In<T>(*const T);

/// `T *`, for results.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// `const char *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

fn check<T>(pointer: *const T) -> Result<()> {
    require!(!pointer.is_null(), InvalidValue, "a pointer that it needs is null");
    Ok(())
}

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> Address {
        Address::of(self.0)
    }

    /// For a parameter whose type depends on another parameter, or on the ABI.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn get(self) -> Result<T> {
        self.element(0)
    }

    /// An element of an array that the program says has it.
    pub fn element(self, index: usize) -> Result<T> {
        check(self.0)?;
        // SAFETY: the pointer is valid by the contract above, and any bits are a value of the types used here.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// The array whose length the program gave. An empty one may be null.
    pub fn slice<'call>(self, length: u64) -> Result<&'call [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        check(self.0)?;
        require!(
            self.0.is_aligned() && length.saturating_mul(size_of::<T>() as u64) <= MOST_BYTES,
            InvalidValue,
            "{self:?} is no array of {length}"
        );
        // SAFETY: as in `element`; the alignment is checked.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length as usize) })
    }
}

impl<T> From<Address> for In<T> {
    /// For a parameter that has been kept as an address, and for the runtime's own memory that the program is lent.
    fn from(address: Address) -> Self {
        Self(address.as_ptr())
    }
}

impl<T: Copy> Out<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> Address {
        Address::of(self.0)
    }

    pub fn check(self) -> Result<()> {
        check(self.0)
    }

    /// For a parameter whose type depends on another parameter, or on the ABI.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// For a parameter that is both read and written.
    pub fn get(self) -> Result<T> {
        In(self.0).get()
    }

    pub fn set(self, value: T) -> Result<()> {
        self.set_all([value])
    }

    pub fn set_if_wanted(self, value: T) {
        if !self.is_null() {
            drop(self.set(value));
        }
    }

    /// Makes the value only if there is somewhere to put it.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        self.check()?;
        self.set(make()?)
    }

    /// Writes the start of an array that the program says is at least that long.
    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.check()?;
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: the pointer is valid by the contract above.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
        Ok(())
    }
}

impl<T> From<Address> for Out<T> {
    /// For a part of what a parameter points to.
    fn from(address: Address) -> Self {
        Self(address.as_ptr())
    }
}

impl Out<u8> {
    /// Writes as much of the text as fits, and a terminator.
    pub fn set_text(self, text: &str, capacity: usize) -> Result<()> {
        require!(capacity != 0, InvalidValue, "the buffer is empty");
        self.set_all(text.bytes().take(capacity - 1).chain([0]))
    }
}

impl Text {
    /// The names that a program registers last until it unregisters them; other text lasts for the call.
    pub fn get<'a>(self) -> Result<&'a CStr> {
        check(self.0)?;
        // SAFETY: the pointer is valid by the contract above, and C's text has a terminator.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    pub fn name<'call>(self) -> Result<Cow<'call, str>> {
        let name = self.get()?.to_string_lossy();
        require!(!name.is_empty(), InvalidValue, "the name is empty");
        Ok(name)
    }

    pub fn path<'call>(self) -> Result<&'call Path> {
        Ok(OsStr::from_bytes(self.get()?.to_bytes()).as_ref())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Ok(text) => text.fmt(f),
            Err(_) => f.write_str("null"),
        }
    }
}

macro_rules! plain_pointer {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Address::of(self.0).fmt(f)
            }
        }
    )*};
}
plain_pointer!(In, Out);
