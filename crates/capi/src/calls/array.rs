//! Creating and describing arrays and mipmapped arrays.

use anyhip_runtime::limits;
use anyhip_runtime::memory::{Array, ArrayShape, Channel, Mipmap, Texel};

use super::prelude::*;

const LAYERED: u32 = 0x1;
const SURFACE: u32 = 0x2;
const CUBE: u32 = 0x4;
const GATHER: u32 = 0x8;
const OPAQUE: &str = "the handle is opaque in ABI 5 too";
const HIDDEN: &str = "the handle is opaque, though AMD's header shows a structure";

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

/// From the driver's `hipArray_Format` and a count.
pub fn texel_of(format: u32, channels: u32) -> Result<Texel> {
    let found = CHANNELS.into_iter().find(|&(_, code, _)| code == format);
    Texel::new(found.map_or_else(|| unknown("format of texel", format), Ok)?.0, channels)
}

fn codes(texel: Texel) -> (u32, u32) {
    CHANNELS.into_iter().find(|&(other, ..)| other == texel.channel).map_or((0, 0), |(_, format, kind)| (format, kind))
}

pub fn driver_format(texel: Texel) -> u32 {
    codes(texel).0
}

impl From<Texel> for hipChannelFormatDesc {
    fn from(texel: Texel) -> Self {
        let bits = |index| if index < texel.channels() { 8 * texel.channel.bytes() as i32 } else { 0 };
        let [x, y, z, w] = [0, 1, 2, 3].map(bits);
        Self { x, y, z, w, f: codes(texel).1 }
    }
}

impl hipChannelFormatDesc {
    pub fn texel(self) -> Result<Texel> {
        let channels = [self.x, self.y, self.z, self.w].into_iter().filter(|&bits| bits != 0).count() as u32;
        let mut texels = CHANNELS.into_iter().filter_map(|(channel, ..)| Texel::new(channel, channels).ok());
        let found = texels.find(|&texel| Self::from(texel) == self);
        found.ok_or_else(|| Status::InvalidValue.because(format_args!("no texel has {self:?}")))
    }
}

fn shape(texel: Texel, hipExtent { width, height, depth }: hipExtent, flags: u32) -> Result<ArrayShape> {
    check_flags(flags, (LAYERED | SURFACE | CUBE | GATHER).into())?;
    let [layered, writable, cube, gathered] = [LAYERED, SURFACE, CUBE, GATHER].map(|flag| flags & flag != 0);
    Ok(ArrayShape { size: [width, height, depth], texel, layered, cube, gathered, writable })
}

impl HIP_ARRAY3D_DESCRIPTOR {
    fn shape(self) -> Result<ArrayShape> {
        let size = hipExtent { width: self.Width, height: self.Height, depth: self.Depth };
        shape(texel_of(self.Format, self.NumChannels)?, size, self.Flags)
    }
}

fn create_from(call: Call, array: Out<Handle<Array>>, shape: ArrayShape) -> Result<()> {
    array.set_with(|| Array::create(call.current_device()?, shape))
}

fn describe(array: Handle<Array>) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
    let ArrayShape { size, texel, layered, cube, gathered, writable } = array.get()?.shape;
    let flags = [(layered, LAYERED), (writable, SURFACE), (cube, CUBE), (gathered, GATHER)];
    Ok(HIP_ARRAY3D_DESCRIPTOR {
        Width: size[0],
        Height: size[1],
        Depth: size[2],
        Format: driver_format(texel),
        NumChannels: texel.channels(),
        Flags: flags.into_iter().map(|(is_set, flag)| u32::from(is_set) * flag).sum(),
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
        create_from(call, array, shape(texel.get()?.texel()?, size, flags)?)
    }

    #[export(hipArrayCreate, 4.2, immediate, limited(OPAQUE))]
    fn create(call: Call, array: Out<Handle<Array>>, description: In<HIP_ARRAY_DESCRIPTOR>) -> Result<()> {
        let HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = description.get()?;
        create_from(
            call,
            array,
            HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 }.shape()?,
        )
    }

    #[export(hipArray3DCreate, 4.2, immediate, limited(OPAQUE))]
    fn create_3d(call: Call, array: Out<Handle<Array>>, description: In<HIP_ARRAY3D_DESCRIPTOR>) -> Result<()> {
        create_from(call, array, description.get()?.shape()?)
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
        texel.set_if_wanted(texel_of(found.Format, found.NumChannels)?.into());
        size.set_if_wanted(hipExtent { width: found.Width, height: found.Height, depth: found.Depth });
        flags.set_if_wanted(found.Flags);
        Ok(())
    }

    #[export(hipGetChannelDesc, 4.2)]
    fn texel(call: Call, texel: Out<hipChannelFormatDesc>, array: Handle<Array>) -> Result<()> {
        texel.check()?;
        information(call, texel, Address::NULL.into(), Address::NULL.into(), array)
    }

    #[export(hipMallocMipmappedArray, 4.2, immediate, limited(HIDDEN))]
    fn allocate_mipmap(
        call: Call,
        mipmap: Out<Handle<Mipmap>>,
        texel: In<hipChannelFormatDesc>,
        size: hipExtent,
        levels: u32,
        flags: u32,
    ) -> Result<()> {
        mipmap.set_with(|| Mipmap::create(call.current_device()?, shape(texel.get()?.texel()?, size, flags)?, levels))
    }

    #[export(hipMipmappedArrayCreate, 4.2, immediate, limited(HIDDEN))]
    fn create_mipmap(
        call: Call,
        mipmap: Out<Handle<Mipmap>>,
        description: In<HIP_ARRAY3D_DESCRIPTOR>,
        levels: u32,
    ) -> Result<()> {
        mipmap.set_with(|| Mipmap::create(call.current_device()?, description.get()?.shape()?, levels))
    }

    #[export(hipFreeMipmappedArray, 4.2, immediate)]
    #[export(hipMipmappedArrayDestroy, 4.2, immediate)]
    fn destroy_mipmap(_: Call, mipmap: Handle<Mipmap>) -> Result<()> {
        Mipmap::destroy(mipmap)
    }

    #[export(hipGetMipmappedArrayLevel, 4.2, immediate)]
    #[export(hipMipmappedArrayGetLevel, 4.2)]
    fn level(_: Call, array: Out<Handle<Array>>, mipmap: Handle<Mipmap>, level: u32) -> Result<()> {
        array.set_with(|| mipmap.get()?.level(level))
    }

    #[export(hipMipmappedArrayGetMemoryRequirements, 7.2)]
    fn requirements(
        call: Call,
        found: Out<hipArrayMemoryRequirements>,
        mipmap: Handle<Mipmap>,
        ordinal: i32,
    ) -> Result<()> {
        found.set_with(|| {
            let size = mipmap.get()?.bytes();
            call.device(ordinal).map(|_| hipArrayMemoryRequirements { alignment: limits::ALIGNMENT, size })
        })
    }
);
