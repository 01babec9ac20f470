//! Creating and describing arrays.

use anyhip_runtime::memory::{Array, ArrayShape, Channel};

use super::prelude::*;

const LAYERED: u32 = 0x1;
const SURFACE: u32 = 0x2;
const GATHER: u32 = 0x8;
const OPAQUE: &str = "the handle is opaque in ABI 5 too";

/// Each type of channel, with its `hipArray_Format` and its `hipChannelFormatKind`.
const CHANNELS: [(Channel, u32, u32); 8] = [
    (Channel::Unsigned { bytes: 1 }, 0x01, 1),
    (Channel::Unsigned { bytes: 2 }, 0x02, 1),
    (Channel::Unsigned { bytes: 4 }, 0x03, 1),
    (Channel::Signed { bytes: 1 }, 0x08, 0),
    (Channel::Signed { bytes: 2 }, 0x09, 0),
    (Channel::Signed { bytes: 4 }, 0x0a, 0),
    (Channel::Float { bytes: 2 }, 0x10, 2),
    (Channel::Float { bytes: 4 }, 0x20, 2),
];

impl hipChannelFormatDesc {
    /// `None` unless the format is one that arrays have.
    fn of(format: u32, channels: u32) -> Option<Self> {
        let (channel, _, kind) = CHANNELS.into_iter().find(|&(_, code, _)| code == format)?;
        let [x, y, z, w] = [0, 1, 2, 3].map(|index| if index < channels { 8 * channel.bytes() as i32 } else { 0 });
        Some(Self { x, y, z, w, f: kind })
    }

    /// The driver's description of an array of these texels.
    fn array(self, size: hipExtent, flags: u32) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
        let channels = [self.x, self.y, self.z, self.w].into_iter().filter(|&bits| bits != 0).count() as u32;
        let format = CHANNELS.into_iter().map(|(_, code, _)| code).find(|&code| Self::of(code, channels) == Some(self));
        let format = format.ok_or_else(|| Status::InvalidValue.because(format_args!("no array has {self:?}")))?;
        let hipExtent { width, height, depth } = size;
        Ok(HIP_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: format,
            NumChannels: channels,
            Flags: flags,
        })
    }
}

fn create_from(call: Call, array: Out<Handle<Array>>, given: HIP_ARRAY3D_DESCRIPTOR) -> Result<()> {
    check_flags(given.Flags, (LAYERED | SURFACE | GATHER).into())?;
    let found = CHANNELS.into_iter().find(|&(_, code, _)| code == given.Format);
    let (channel, ..) = found.map_or_else(|| unknown("format of array", given.Format), Ok)?;
    let [layered, writable, gathered] = [LAYERED, SURFACE, GATHER].map(|flag| given.Flags & flag != 0);
    let size = [given.Width, given.Height, given.Depth];
    let shape = ArrayShape { size, channel, channels: given.NumChannels, layered, gathered, writable };
    array.set_with(|| Array::create(call.current_device()?, shape))
}

fn describe(array: Handle<Array>) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
    let ArrayShape { size, channel, channels, layered, gathered, writable } = array.get()?.shape;
    Ok(HIP_ARRAY3D_DESCRIPTOR {
        Width: size[0],
        Height: size[1],
        Depth: size[2],
        Format: CHANNELS.into_iter().find(|&(other, ..)| other == channel).map_or(0, |(_, code, _)| code),
        NumChannels: channels,
        Flags: u32::from(layered) * LAYERED + u32::from(writable) * SURFACE + u32::from(gathered) * GATHER,
    })
}

exports!(
    #[export(hipCreateChannelDesc, 4.2, no_status)]
    fn channel_format(_: Call, x: i32, y: i32, z: i32, w: i32, f: u32) -> Result<Plain<hipChannelFormatDesc>> {
        Ok(Plain(hipChannelFormatDesc { x, y, z, w, f }))
    }

    #[export(hipMallocArray, 4.2, immediate, limited(OPAQUE))]
    fn allocate(
        call: Call,
        array: Out<Handle<Array>>,
        texel: In<hipChannelFormatDesc>,
        width: u64,
        height: u64,
        flags: u32,
    ) -> Result<()> {
        allocate_3d(call, array, texel, hipExtent { width, height, depth: 0 }, flags)
    }

    #[export(hipMalloc3DArray, 4.2, immediate, limited(OPAQUE))]
    fn allocate_3d(
        call: Call,
        array: Out<Handle<Array>>,
        texel: In<hipChannelFormatDesc>,
        size: hipExtent,
        flags: u32,
    ) -> Result<()> {
        create_from(call, array, texel.get()?.array(size, flags)?)
    }

    #[export(hipArrayCreate, 4.2, immediate, limited(OPAQUE))]
    fn create(call: Call, array: Out<Handle<Array>>, description: In<HIP_ARRAY_DESCRIPTOR>) -> Result<()> {
        let HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = description.get()?;
        create_from(call, array, HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 })
    }

    #[export(hipArray3DCreate, 4.2, immediate, limited(OPAQUE))]
    fn create_3d(call: Call, array: Out<Handle<Array>>, description: In<HIP_ARRAY3D_DESCRIPTOR>) -> Result<()> {
        create_from(call, array, description.get()?)
    }

    #[export(hipFreeArray, 4.2, immediate)]
    #[export(hipArrayDestroy, 4.3, immediate)]
    fn destroy(_: Call, array: Handle<Array>) -> Result<()> {
        Array::destroy(array)
    }

    #[export(hipArray3DGetDescriptor, 5.6)]
    fn description_3d(_: Call, description: Out<HIP_ARRAY3D_DESCRIPTOR>, array: Handle<Array>) -> Result<()> {
        description.set(describe(array)?)
    }

    #[export(hipArrayGetDescriptor, 5.6)]
    fn description(_: Call, description: Out<HIP_ARRAY_DESCRIPTOR>, array: Handle<Array>) -> Result<()> {
        let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, .. } = describe(array)?;
        description.set(HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
    }

    #[export(hipArrayGetInfo, 5.6)]
    fn information(
        _: Call,
        texel: Out<hipChannelFormatDesc>,
        size: Out<hipExtent>,
        flags: Out<u32>,
        array: Handle<Array>,
    ) -> Result<()> {
        let found = describe(array)?;
        texel.set_if_wanted(hipChannelFormatDesc::of(found.Format, found.NumChannels).unwrap_or_default());
        size.set_if_wanted(hipExtent { width: found.Width, height: found.Height, depth: found.Depth });
        flags.set_if_wanted(found.Flags);
        Ok(())
    }

    #[export(hipGetChannelDesc, 4.2)]
    fn texel(call: Call, texel: Out<hipChannelFormatDesc>, array: Handle<Array>) -> Result<()> {
        texel.check()?;
        information(call, texel, Address::NULL.into(), Address::NULL.into(), array)
    }
);
