//! What AMD's texture units expect: the bits of image, sampler and buffer descriptors, the formats of texels, and where
//! the texels of an image that is not tiled lie in memory.
//!
//! The runtime writes descriptors with this crate and the lifter reads them with it. It knows nothing of HIP or the IR.
#![forbid(unsafe_code)]

mod descriptor;
mod field;
mod format;
mod layout;

pub use descriptor::{AddressMode, Buffer, Filter, Image, OBJECT_WORDS, Sampler, object};
pub use field::{BufferFields, Field, FormatFields, ImageFields, SamplerFields};
pub use format::{FIRST_SELECTOR, Format, Number, ONE_SELECTOR, Shape};
pub use layout::{ALIGNMENT, Geometry, Layout, Level};

/// A GPU's major version, from 9 to 12.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(pub u32);
