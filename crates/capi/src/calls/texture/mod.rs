//! Textures and surfaces.

mod binding;
mod convert;
mod object;
mod reference;

use crate::export::Export;

pub const EXPORTS: &[&[Export]] = &[object::EXPORTS, binding::EXPORTS, reference::EXPORTS];
