//! Texture and surface objects. An object is the address of its descriptors, which device code reads.

mod description;

use std::collections::BTreeMap;

use anyhip_device::{Address, MemoryKind};
use anyhip_texture::OBJECT_WORDS;
use parking_lot::Mutex;

pub(crate) use description::generation;
pub use description::{Description, Reading, Resource, View, most_pitch};

use crate::memory::{self, Allocation, Backing, Copy, Direction, Listed, Origin};
use crate::stream::Completion;
use crate::work::Work;
use crate::{Device, Result, Runtime, Status, require};

/// What an object was made for. It is destroyed only as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Texture,
    Surface,
    /// It stands behind the texture reference at this address.
    Binding(Address),
}

struct Object {
    role: Role,
    description: Description,
    memory: Listed,
}

static OBJECTS: Mutex<BTreeMap<Address, Object>> = Mutex::new(BTreeMap::new());

/// gfx94x and gfx950 have no texture unit.
pub fn are_supported(runtime: &Runtime) -> bool {
    runtime.target().processor.family().has_images()
}

pub fn create(device: &'static Device, role: Role, description: Description) -> Result<Address> {
    let target = Runtime::get().target();
    require!(are_supported(Runtime::get()), NotSupported, "{target} has no textures or surfaces");
    let words = match role {
        Role::Surface => description.surface_words(device)?,
        _ => description.texture_words(device)?,
    };
    let bytes = size_of::<[u32; OBJECT_WORDS]>() as u64;
    device.activate();
    let block = memory::block(device, MemoryKind::Device, bytes)?;
    let address = block.address();
    let allocation = Allocation::new(address, bytes, MemoryKind::Device, device, Origin::Module);
    let memory = Listed::new(allocation, Backing::Heap(block));
    let copy = Copy::linear(address, Address::of(words.as_ptr()), bytes, Direction::HostToDevice)?;
    device.setup_stream()?.execute(&Work::Copy(copy), Completion::Sync)?;
    OBJECTS.lock().insert(address, Object { role, description, memory });
    Ok(address)
}

fn unknown(object: Address, role: Role) -> crate::Error {
    let name = if role == Role::Surface { "surface" } else { "texture" };
    Status::InvalidValue.because(format_args!("{object} is no {name} object, or has been destroyed"))
}

/// Of a texture object, or of what a reference is bound to.
pub fn describe(object: Address) -> Result<Description> {
    let objects = OBJECTS.lock();
    let found = objects.get(&object).filter(|found| found.role != Role::Surface);
    found.map(|found| found.description).ok_or_else(|| unknown(object, Role::Texture))
}

/// Waits for the object's device, as freeing memory does.
pub fn destroy(object: Address, role: Role) -> Result<()> {
    let found = OBJECTS.lock().extract_if(object..=object, |_, found| found.role == role).next();
    match found {
        Some((_, found)) => found.memory.allocation().device.wait_for_streams(),
        // A reference keeps its object's address when its device is reset.
        None if object.is_null() || matches!(role, Role::Binding(_)) => Ok(()),
        None => Err(unknown(object, role)),
    }
}

/// For the reset of a device, which is idle.
pub(crate) fn destroy_all(device: &Device) {
    let _objects: Vec<_> =
        OBJECTS.lock().extract_if(.., |_, found| found.memory.allocation().device == device).collect();
}
