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
mod texture;

pub use abi7::*;
pub use copy::*;
pub use device::*;
pub use graph::*;
pub use launch::*;
pub use memory::*;
pub use texture::*;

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

    use anyhip_toolchain::{Build, paths};

    use super::*;

    /// The name that an ABI's headers give a structure, if they have it with this layout.
    fn name_in(abi: u8, name: &str) -> Option<&str> {
        match (abi, name) {
            (5, "Memcpy3DOfAbi5") => Some("HIP_MEMCPY3D"),
            (5, "hipDeviceProp_tR0000") => Some("hipDeviceProp_t"),
            (5, "HIP_MEMCPY3D" | "hipDeviceProp_tR0600" | "hipMemcpyNodeParams" | "hipGraphInstantiateParams")
            | (5, "hipGraphNodeParams" | "hipBatchMemOpNodeParams")
            | (5 | 7, "HIP_MEMSET_NODE_PARAMS")
            | (6 | 7, "Memcpy3DOfAbi5") => None,
            _ => Some(name),
        }
    }

    #[test]
    fn layouts_agree_with_amds_headers() {
        check_layouts(6);
        [5, 7].into_iter().filter(|&abi| paths::headers(abi).is_some()).for_each(check_layouts);
    }

    fn check_layouts(abi: u8) {
        let mut source = format!("#include <hip/hip_runtime_api.h>\nstatic_assert(HIP_VERSION_MAJOR == {abi});\n");
        source += "#include <cstddef>\n";
        source += if abi == 5 { "" } else { "#include <hip/hip_deprecated.h>\n" };
        for (name, bytes) in abi7::SIZES.into_iter().filter(|_| abi == 7) {
            writeln!(source, "static_assert(sizeof({name}) == {bytes});").unwrap();
        }
        for Layout { name, bytes, fields } in
            [copy::LAYOUTS, device::LAYOUTS, graph::LAYOUTS, launch::LAYOUTS, memory::LAYOUTS, texture::LAYOUTS]
                .into_iter()
                .flatten()
        {
            let Some(name) = name_in(abi, name) else { continue };
            writeln!(source, "static_assert(sizeof({name}) == {bytes});").unwrap();
            // ABI 6 took a pool's `maxSize` out of its reserved bytes.
            for (field, offset, bytes) in fields.iter().take_while(|(field, ..)| (abi, *field) != (5, "maxSize")) {
                let field = field.trim_start_matches("r#");
                writeln!(source, "static_assert(offsetof({name}, {field}) == {offset});").unwrap();
                writeln!(source, "static_assert(sizeof({name}::{field}) == {bytes});").unwrap();
            }
        }
        let build = Build::text(source).flags(&["--offload-host-only", "-nogpuinc", "-D__HIP_PLATFORM_AMD__"]);
        if abi == 6 { build } else { build.abi(abi) }.object().unwrap();
    }
}
