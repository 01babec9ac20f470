//! What the compiler's constructors call before `main`.

use anyhip_runtime::module::registry::{self, FatBinary};

use super::module::image;
use super::prelude::*;

const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
const KPACK_MAGIC: u32 = u32::from_le_bytes(*b"HIPK");

#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    bundle: Address,
}

exports!(
    /// What is wrong with the code is reported when it is first needed, where there is a call to fail.
    #[export(__hipRegisterFatBinary, 4.2, no_status, limited("kpack archives are not read"))]
    fn register(_: Call, wrapper: In<Wrapper>) -> Result<Plain<Handle<FatBinary>>> {
        let Wrapper { magic, version, bundle } = wrapper.get()?;
        Ok(Plain(FatBinary::register(Box::new(move || {
            require!(
                magic != KPACK_MAGIC,
                NotSupported,
                "the device code is in a kpack archive, which anyhip cannot read"
            );
            require!((magic, version) == (MAGIC, 1), InvalidImage, "the fat binary's header is damaged");
            image(bundle.into())
        }))))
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
    #[export(__hipRegisterSurface, 4.2, no_status, limited("registers only the variable"))]
    #[export(__hipRegisterTexture, 4.2, no_status, limited("registers only the variable"))]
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
