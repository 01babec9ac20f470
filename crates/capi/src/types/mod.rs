//! C's structures, under the names that HIP's headers give them and their fields.

#![allow(non_camel_case_types, non_snake_case)]

/// Defines structures, and for the tests `LAYOUTS`: C++ that asserts each size and offset.
macro_rules! structures {
    ($($(#[$attribute:meta])* pub struct $name:ident { $(pub $field:ident: $type:ty,)* })*) => {
        $(#[derive(Clone, Copy, Debug)] $(#[$attribute])* #[repr(C)] pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        pub(super) const LAYOUTS: &[super::Layout] = &[$(super::Layout {
            name: stringify!($name),
            bytes: size_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

mod abi7;
mod copy;
mod device;
mod graph;
mod launch;
mod memory;

pub use abi7::*;
pub use copy::*;
pub use device::*;
pub use graph::*;
pub use launch::*;
pub use memory::*;

#[cfg(test)]
struct Layout {
    name: &'static str,
    bytes: usize,
    /// Name, offset and size.
    fields: &'static [(&'static str, usize, usize)],
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use anyhip_toolchain::Build;

    use super::*;

    #[test]
    fn layouts_agree_with_amds_headers() {
        let mut source = String::from("#include <hip/hip_runtime_api.h>\n#include <hip/hip_deprecated.h>\n");
        for Layout { name, bytes, fields } in
            [copy::LAYOUTS, device::LAYOUTS, graph::LAYOUTS, launch::LAYOUTS, memory::LAYOUTS].into_iter().flatten()
        {
            writeln!(source, "static_assert(sizeof({name}) == {bytes});").unwrap();
            for (field, offset, bytes) in *fields {
                let field = field.trim_start_matches("r#");
                writeln!(source, "static_assert(offsetof({name}, {field}) == {offset});").unwrap();
                writeln!(source, "static_assert(sizeof({name}::{field}) == {bytes});").unwrap();
            }
        }
        Build::text(source).flags(&["--offload-host-only"]).object().unwrap();
    }
}
