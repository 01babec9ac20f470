//! Binding a texture reference: making an object for it, and bringing the device's copy of the variable up to date.

use std::sync::Mutex;
use std::sync::PoisonError;
use std::sync::atomic::AtomicU64;

use anyhip_runtime::memory::{Array, Mipmap, Texel};
use anyhip_runtime::module::{Module, Variable, registry};
use anyhip_runtime::texture::{self, Description, Resource, Role, View};

use crate::calls::array::{driver_format, texel_of};
use crate::calls::copy::with_device;
use crate::calls::prelude::*;

const BYTES: usize = size_of::<textureReference>();
const OVERRIDE_FORMAT: u32 = 1;

/// The host's side of a reference in a module, which has no variable in the program to stand for it.
struct Lent {
    module: Handle<Module>,
    variable: Variable,
    memory: Box<[AtomicU64; BYTES / 8]>,
}

impl Lent {
    fn reference(&self) -> Out<textureReference> {
        Address::of(self.memory.as_ptr()).into()
    }

    /// Those of modules that are still loaded.
    fn with_all<T>(action: impl FnOnce(&mut Vec<Self>) -> T) -> T {
        static ALL: Mutex<Vec<Lent>> = Mutex::new(Vec::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        let unloaded: Vec<_> = all.extract_if(.., |lent| lent.module.find().is_none()).collect();
        let result = action(&mut all);
        drop(all);
        unloaded.iter().for_each(|lent| drop(release(lent.reference(), Address::NULL)));
        result
    }
}

/// Gives the reference another object, and destroys the one that it had.
fn release(reference: Out<textureReference>, object: Address) -> Result<()> {
    let old = reference.get()?;
    reference.set(textureReference { textureObject: object, ..old })?;
    texture::destroy(old.textureObject, Role::Binding(reference.address()))
}

fn bind(call: Call, reference: Out<textureReference>, resource: Resource, texel: Option<Texel>) -> Result<()> {
    let (device, address) = (call.current_device()?, reference.address());
    reference.check()?;
    let lent =
        Lent::with_all(|all| all.iter().find(|lent| lent.reference().address() == address).map(|it| it.variable));
    let on_device = lent.map_or_else(|| registry::variable(address, device), Ok)?.part(0, BYTES as u64)?;
    let view = texel.map(|texel| View { texel: Some(texel), ..View::default() });
    let description = Description { resource, reading: reference.get()?.into(), view };
    release(reference, texture::create(device, Role::Binding(address), description)?)?;
    call.perform(with_device(on_device, address, BYTES as u64)?)
}

/// The program adds `offset` to what it fetches, and must ask for it unless it is zero.
fn bind_memory(call: Call, offset: Out<u64>, reference: Out<textureReference>, mut memory: Resource) -> Result<()> {
    let distance = memory.align();
    require!(
        distance == 0 || !offset.is_null(),
        InvalidValue,
        "the memory is not aligned, and the offset is not wanted"
    );
    bind(call, reference, memory, None)?;
    offset.set_if_wanted(distance);
    Ok(())
}

/// The driver's style takes the format from the array.
fn bind_as_it_is(
    call: Call,
    reference: Out<textureReference>,
    resource: Resource,
    first: Handle<Array>,
    flags: u32,
) -> Result<()> {
    require!(flags == OVERRIDE_FORMAT, InvalidValue, "the flags must be HIP_TRSA_OVERRIDE_FORMAT, and are {flags:#x}");
    let texel = first.get().map_err(|error| error.with_status(Status::InvalidValue))?.shape.texel;
    let (format, channels) = (driver_format(texel), texel.channels() as i32);
    reference.set(textureReference { format, numChannels: channels, ..reference.get()? })?;
    bind(call, reference, resource, None)
}

exports!(
    #[export(hipBindTexture, 4.2)]
    fn linear(
        call: Call,
        offset: Out<u64>,
        reference: Out<textureReference>,
        base: Address,
        texel: In<hipChannelFormatDesc>,
        bytes: u64,
    ) -> Result<()> {
        bind_memory(call, offset, reference, Resource::Linear { base, texel: texel.get()?.texel()?, bytes })
    }

    #[export(hipTexRefSetAddress, 4.2)]
    fn driver_linear(
        call: Call,
        offset: Out<u64>,
        reference: Out<textureReference>,
        base: Address,
        bytes: u64,
    ) -> Result<()> {
        let textureReference { format, numChannels, .. } = reference.get()?;
        bind_memory(
            call,
            offset,
            reference,
            Resource::Linear { base, texel: texel_of(format, numChannels as u32)?, bytes },
        )
    }

    #[export(hipBindTexture2D, 4.2)]
    fn pitched(
        call: Call,
        offset: Out<u64>,
        reference: Out<textureReference>,
        base: Address,
        texel: In<hipChannelFormatDesc>,
        width: u64,
        height: u64,
        pitch: u64,
    ) -> Result<()> {
        bind_memory(
            call,
            offset,
            reference,
            Resource::Pitched { base, texel: texel.get()?.texel()?, width, height, pitch },
        )
    }

    #[export(hipTexRefSetAddress2D, 4.2)]
    fn driver_pitched(
        call: Call,
        reference: Out<textureReference>,
        shape: In<HIP_ARRAY_DESCRIPTOR>,
        base: Address,
        pitch: u64,
    ) -> Result<()> {
        let HIP_ARRAY_DESCRIPTOR { Width: width, Height: height, Format, NumChannels } = shape.get()?;
        bind(
            call,
            reference,
            Resource::Pitched { base, texel: texel_of(Format, NumChannels)?, width, height, pitch },
            None,
        )
    }

    #[export(hipBindTextureToArray, 4.2)]
    fn array(
        call: Call,
        reference: Out<textureReference>,
        array: Handle<Array>,
        texel: In<hipChannelFormatDesc>,
    ) -> Result<()> {
        bind(call, reference, Resource::Array(array), Some(texel.get()?.texel()?))
    }

    #[export(hipTexRefSetArray, 4.2)]
    fn driver_array(call: Call, reference: Out<textureReference>, array: Handle<Array>, flags: u32) -> Result<()> {
        bind_as_it_is(call, reference, Resource::Array(array), array, flags)
    }

    #[export(hipBindTextureToMipmappedArray, 4.2)]
    fn mipmap(
        call: Call,
        reference: Out<textureReference>,
        mipmap: Handle<Mipmap>,
        texel: In<hipChannelFormatDesc>,
    ) -> Result<()> {
        bind(call, reference, Resource::Mipmap(mipmap), Some(texel.get()?.texel()?))
    }

    #[export(hipTexRefSetMipmappedArray, 4.2)]
    fn driver_mipmap(call: Call, reference: Out<textureReference>, mipmap: Handle<Mipmap>, flags: u32) -> Result<()> {
        let first = mipmap.get().map_err(|error| error.with_status(Status::InvalidValue))?.level(0)?;
        bind_as_it_is(call, reference, Resource::Mipmap(mipmap), first, flags)
    }

    #[export(hipUnbindTexture, 4.2)]
    fn unbind(_: Call, reference: Out<textureReference>) -> Result<()> {
        release(reference, Address::NULL)
    }

    /// The same name always gives the same reference.
    #[export(hipModuleGetTexRef, 4.2)]
    fn of_module(_: Call, reference: Out<Address>, module: Handle<Module>, name: Text) -> Result<()> {
        let name = reference.check().and(name.name())?;
        let variable = module.get()?.variable(&name)?;
        require!(variable.bytes == BYTES as u64, NotFound, "the variable {name:?} is not a texture reference");
        let lend = |all: &mut Vec<Lent>| -> Result<Address> {
            if let Some(known) = all.iter().find(|it| it.module == module && it.variable.address == variable.address) {
                return Ok(known.reference().address());
            }
            let new = all.push_mut(Lent { module, variable, memory: Box::default() }).reference();
            // As the constructor of `texture<char>` leaves it.
            let texel = hipChannelFormatDesc { x: 8, ..Default::default() };
            new.set(textureReference { addressMode: [1; 3], channelDesc: texel, ..Default::default() })?;
            Ok(new.address())
        };
        reference.set(Lent::with_all(lend)?)
    }
);
