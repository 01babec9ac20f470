//! Asking what a pointer is. Programs ask this of any pointer, so "not HIP's" is an answer and is not reported.

use anyhip_device::MemoryKind;
use anyhip_runtime::memory::{self, Allocation, Array, Origin};

use super::prelude::*;

const NO_DEVICE: i32 = -2;
const MEMORY_TYPE: u32 = 2;
const SYNCHRONOUS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryType {
    Host,
    Device,
    Managed,
    Array,
    Unified,
}

impl MemoryType {
    /// ABI 6 renumbered `hipMemoryType`.
    pub fn code(self, abi: Abi) -> u32 {
        (if abi == Abi::V5 { [0, 1, 4, 2, 3] } else { [1, 2, 3, 10, 11] })[self as usize]
    }

    pub fn from_code(code: u32, abi: Abi) -> Result<Self> {
        let all = [Self::Host, Self::Device, Self::Managed, Self::Array, Self::Unified];
        all.into_iter().find(|kind| kind.code(abi) == code).map_or_else(|| unknown("memory type", code), Ok)
    }
}

fn find(pointer: Address) -> Result<Allocation> {
    memory::find(pointer).ok_or(Status::InvalidValue.into())
}

exports!(
    #[export(hipPointerGetAttributes, 4.2)]
    fn attributes(call: Call, attributes: Out<hipPointerAttribute_t>, pointer: Address) -> Result<()> {
        attributes.set(hipPointerAttribute_t { device: NO_DEVICE, ..<_>::default() })?;
        let Some(memory) = memory::find(pointer) else {
            let answered = call.abi >= if pointer.is_null() { Abi::V7 } else { Abi::V6 };
            return anyhip_runtime::ensure(answered, Status::InvalidValue);
        };
        let kind = match memory.kind {
            MemoryKind::Device => MemoryType::Device,
            MemoryKind::Managed if call.abi > Abi::V5 => MemoryType::Managed,
            _ => MemoryType::Host,
        };
        attributes.set(hipPointerAttribute_t {
            r#type: kind.code(call.abi),
            device: memory.device.ordinal(),
            devicePointer: memory.address_on(memory.device, pointer),
            hostPointer: if kind == MemoryType::Device { Address::NULL } else { pointer },
            isManaged: (memory.kind == MemoryKind::Managed).into(),
            allocationFlags: memory.flags,
        })
    }

    /// The widths are those that AMD's runtime writes.
    #[export(hipPointerGetAttribute, 5.0)]
    fn attribute(call: Call, value: Out<()>, attribute: u32, pointer: Address) -> Result<()> {
        if attribute == MEMORY_TYPE && Handle::<Array>::from_bits(pointer.0).find().is_some() {
            return value.cast().set(MemoryType::Array.code(call.abi));
        }
        let memory = find(pointer)?;
        let on_host = memory.kind != MemoryKind::Device;
        match attribute {
            MEMORY_TYPE => value.cast().set(if on_host { MemoryType::Host } else { MemoryType::Device }.code(call.abi)),
            3 => value.cast().set(memory.address_on(call.current_device()?, pointer)),
            4 if on_host => value.cast().set(pointer),
            4 => value.cast().set(Address::NULL).and(Err(Status::InvalidValue.into())),
            SYNCHRONOUS => value.cast().set(memory.synchronous),
            7 => value.cast().set(memory.id as u32),
            8 => value.cast().set(memory.kind == MemoryKind::Managed),
            9 => value.cast().set(memory.device.ordinal()),
            11 => value.cast().set(memory.base),
            12 => value.cast().set(memory.bytes as u32),
            13 => value.cast().set(true),
            16 => value.cast().set(memory.flags),
            1 | 5 | 10 | 14 | 15 | 17 => Err(Status::NotSupported.into()),
            _ => unknown("pointer attribute", attribute),
        }
    }

    /// An attribute that the memory lacks does not fail the call.
    #[export(hipDrvPointerGetAttributes, 5.0)]
    fn several_attributes(
        call: Call,
        count: u32,
        attributes: In<u32>,
        values: In<Out<()>>,
        pointer: Address,
    ) -> Result<()> {
        require!(count != 0 && !pointer.is_null(), InvalidValue, "no attribute is asked for, or of no pointer");
        let pairs = attributes.slice(count.into())?.iter().zip(values.slice(count.into())?);
        pairs.for_each(|(&which, &value)| drop(attribute(call, value, which, pointer)));
        Ok(())
    }

    #[export(hipPointerSetAttribute, 4.2)]
    fn set_attribute(_: Call, value: In<u8>, attribute: u32, pointer: Address) -> Result<()> {
        let value = value.get()?;
        require!(
            attribute == SYNCHRONOUS && !pointer.is_null(),
            InvalidValue,
            "only SYNC_MEMOPS can be set, on memory"
        );
        memory::set_synchronous(&memory::find(pointer).ok_or(Status::InvalidDevicePointer)?, value != 0);
        Ok(())
    }

    #[export(hipMemGetAddressRange, 4.2)]
    fn range(_: Call, base: Out<Address>, bytes: Out<u64>, pointer: Address) -> Result<()> {
        let memory = memory::find(pointer).ok_or(Status::NotFound)?;
        base.set_if_wanted(memory.base);
        bytes.set_if_wanted(memory.bytes);
        Ok(())
    }

    #[export(hipMemPtrGetInfo, 4.2)]
    fn size(call: Call, pointer: Address, bytes: Out<u64>) -> Result<()> {
        bytes.set(if pointer.is_null() && call.abi == Abi::V7 { 0 } else { find(pointer)?.bytes })
    }

    #[export(hipHostGetDevicePointer, 4.2)]
    fn device_pointer(call: Call, mapped: Out<Address>, pointer: Address, flags: u32) -> Result<()> {
        check_flags(flags, 0)?;
        mapped.set(find(pointer)?.address_on(call.current_device()?, pointer))
    }

    #[export(hipHostGetFlags, 4.2)]
    fn host_flags(_: Call, flags: Out<u32>, pointer: Address) -> Result<()> {
        let memory = find(pointer)?;
        anyhip_runtime::ensure(
            memory.kind != MemoryKind::Device && memory.origin != Origin::Registered,
            Status::InvalidValue,
        )?;
        flags.set(memory.flags)
    }
);
