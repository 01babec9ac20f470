//! The limits that all devices share: AMD's, and anyhip's own.

pub const WORKGROUP_SIZE: u32 = 1024;
/// What a device reports. As with AMD, only `hipModuleLaunchKernel` is held to it.
pub const GRID_SIZE: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
/// The barrier of a cooperative launch counts workgroups in 16 bits.
pub const COOPERATIVE_WORKGROUPS: u64 = u16::MAX as u64;
/// The most that the stack of a work-item may be set to.
pub const STACK_BYTES: u64 = 128 << 10;
/// Of every allocation, and of the rows of a pitched one.
pub const ALIGNMENT: u64 = 256;
/// Of an array: texels, rows, and slices or layers.
pub const TEXTURE_SIZE: [u32; 3] = [16384, 16384, 8192];
/// In texels, of a texture over linear memory.
pub const LINEAR_TEXTURE_WIDTH: u32 = i32::MAX as u32;
/// No address space is larger, so sums of sizes below this cannot overflow.
pub const ALLOCATION_BYTES: u64 = 1 << 56;
/// How deep child graphs may nest.
pub const GRAPH_DEPTH: u32 = 128;
/// What one launch may write with buffered `printf`. Calls that do not fit print nothing, as with AMD's runtime.
pub const PRINTF_BUFFER_BYTES: usize = 4 << 20;
/// The most that one `printf` in a kernel may send, and the most that one of its conversions may print.
pub const PRINTF_BYTES: usize = 16 << 20;
