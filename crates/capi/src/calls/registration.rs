//! What the compiler's constructors call before `main`.

use anyhip_runtime::module::Packed;
use anyhip_runtime::module::registry::{self, Code, FatBinary};

use super::module::image;
use super::prelude::*;
use crate::process::file_mapped_at;

const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
const KPACK_MAGIC: u32 = u32::from_le_bytes(*b"HIPK");

#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    /// Or the marker that leads to kpack archives.
    bundle: Address,
    /// With a marker, which of the library's translation units this is.
    number: u64,
}

impl Wrapper {
    fn code(self) -> Result<Code> {
        match (self.magic, self.version) {
            (MAGIC, 1) => image(self.bundle.into()).map(Code::Embedded),
            (KPACK_MAGIC, 1) => {
                let unmapped = || Status::InvalidImage.because("the fat binary's marker lies in no library");
                let (library, end) = file_mapped_at(self.bundle).ok_or_else(unmapped)?;
                Packed::find(In::from(self.bundle).slice(end - self.bundle)?, &library, self.number).map(Code::Packed)
            }
            _ => Err(Status::InvalidImage.because("the fat binary's header is damaged")),
        }
    }
}

exports!(
    /// What is wrong with the code is reported when it is first needed, where there is a call to fail.
    #[export(__hipRegisterFatBinary, 4.2, no_status)]
    fn register(_: Call, wrapper: In<Wrapper>) -> Result<Plain<Handle<FatBinary>>> {
        let wrapper = wrapper.get()?;
        Ok(Plain(FatBinary::register(Box::new(move || wrapper.code()))))
    }

    #[export(__hipUnregisterFatBinary, 4.2, no_status)]
    fn unregister(_: Call, binary: Handle<FatBinary>) -> Result<()> {
        FatBinary::unregister(binary)
    }

    #[export(__hipRegisterFunction, 4.2, no_status)]
    fn function(_: Call, binary: Handle<FatBinary>, stub: Address, _host_name: Address, name: Text) -> Result<()> {
        registry::register_function(binary, stub, name.get()?)
    }

    #[export(__hipRegisterVar, 4.2, no_status)]
    #[export(__hipRegisterSurface, 4.2, no_status)]
    #[export(__hipRegisterTexture, 4.2, no_status)]
    fn variable(_: Call, binary: Handle<FatBinary>, shadow: Address, name: Text) -> Result<()> {
        registry::register_variable(binary, shadow, name.get()?)
    }

    #[export(__hipRegisterManagedVar, 4.2, no_status)]
    fn managed_variable(
        _: Call,
        binary: Handle<FatBinary>,
        pointer: Out<Address>,
        value: In<u8>,
        name: Text,
        bytes: u64,
        alignment: u32,
    ) -> Result<()> {
        let alignment = (alignment as usize).next_power_of_two();
        pointer.set_with(|| {
            registry::register_managed(binary, pointer.address(), name.get()?, value.slice(bytes)?, alignment)
        })
    }
);
