//! A texture reference's fields, which count from its next binding on, and what it is bound to.

use anyhip_runtime::memory::{Array, Mipmap};
use anyhip_runtime::texture::{self, Reading, Resource};

use super::convert::Flags;
use crate::calls::prelude::*;

fn edit(reference: Out<textureReference>, change: impl FnOnce(&mut textureReference)) -> Result<()> {
    let mut fields = reference.get()?;
    change(&mut fields);
    reference.set(fields)
}

fn bound<T>(reference: In<textureReference>, what: &str, take: impl FnOnce(Resource) -> Option<T>) -> Result<T> {
    let resource = texture::describe(reference.get()?.textureObject)?.resource;
    take(resource).ok_or_else(|| Status::InvalidValue.because(format_args!("the reference is not bound to {what}")))
}

fn axis(axis: i32, count: usize) -> Result<usize> {
    usize::try_from(axis).ok().filter(|&axis| axis < count).map_or_else(|| unknown("dimension", axis), Ok)
}

/// AMD's runtime gives the values that concern levels, and then this.
const GIVEN_ALL_THE_SAME: Status = Status::InvalidValue;

exports!(
    #[export(hipGetTextureReference, 4.2)]
    fn of_symbol(_: Call, reference: Out<Address>, symbol: Address) -> Result<()> {
        reference.set(symbol)
    }

    /// AMD's runtime does not keep a binding's offset.
    #[export(hipGetTextureAlignmentOffset, 4.2)]
    fn offset(call: Call, offset: Out<u64>, reference: In<textureReference>) -> Result<()> {
        let null = if call.abi >= Abi::V7 { Status::InvalidTexture } else { Status::InvalidValue };
        reference.get().map_err(|error| error.with_status(null))?;
        offset.set(0)
    }

    #[export(hipTexRefGetAddress, 4.2)]
    fn address(_: Call, address: Out<Address>, reference: In<textureReference>) -> Result<()> {
        address.set(bound(reference, "memory", |resource| match resource {
            Resource::Linear { base, .. } | Resource::Pitched { base, .. } => Some(base),
            _ => None,
        })?)
    }

    #[export(hipTexRefGetArray, 4.2, [6, 7])]
    fn array(_: Call, array: Out<Handle<Array>>, reference: In<textureReference>) -> Result<()> {
        array.set(bound(reference, "an array", |it| if let Resource::Array(array) = it { Some(array) } else { None })?)
    }

    #[export(hipTexRefGetMipMappedArray, 4.2, [6, 7])]
    fn mipmap(_: Call, mipmap: Out<Handle<Mipmap>>, reference: In<textureReference>) -> Result<()> {
        let take = |it| if let Resource::Mipmap(mipmap) = it { Some(mipmap) } else { None };
        mipmap.set(bound(reference, "a mipmapped array", take)?)
    }

    #[export(hipTexRefSetFormat, 4.2)]
    fn set_format(_: Call, reference: Out<textureReference>, format: u32, channels: i32) -> Result<()> {
        edit(reference, |it| (it.format, it.numChannels) = (format, channels))
    }

    #[export(hipTexRefGetFormat, 4.2)]
    fn format(_: Call, format: Out<u32>, channels: Out<i32>, reference: In<textureReference>) -> Result<()> {
        let fields = channels.check().and(reference.get())?;
        format.set(fields.format).and_then(|()| channels.set(fields.numChannels))
    }

    #[export(hipTexRefSetFlags, 4.2)]
    fn set_flags(_: Call, reference: Out<textureReference>, flags: u32) -> Result<()> {
        let Flags { as_fractions, normalised, srgb } = flags.into();
        edit(reference, |it| {
            (it.readMode, it.normalized, it.sRGB) = (as_fractions.into(), normalised.into(), srgb.into())
        })
    }

    #[export(hipTexRefGetFlags, 4.2)]
    fn flags(_: Call, flags: Out<u32>, reference: In<textureReference>) -> Result<()> {
        flags.set(Flags::from(Reading::from(reference.get()?)).bits())
    }

    #[export(hipTexRefSetAddressMode, 4.2)]
    fn set_mode(_: Call, reference: Out<textureReference>, dimension: i32, mode: u32) -> Result<()> {
        let axis = axis(dimension, 3)?;
        edit(reference, |it| it.addressMode[axis] = mode)
    }

    /// AMD's runtime does not give the third.
    #[export(hipTexRefGetAddressMode, 4.2)]
    fn mode(_: Call, mode: Out<u32>, reference: In<textureReference>, dimension: i32) -> Result<()> {
        mode.set(reference.get()?.addressMode[axis(dimension, 2)?])
    }

    #[export(hipTexRefSetFilterMode, 4.2)]
    fn set_filter(_: Call, reference: Out<textureReference>, filter: u32) -> Result<()> {
        edit(reference, |it| it.filterMode = filter)
    }

    #[export(hipTexRefGetFilterMode, 4.2)]
    fn filter(_: Call, filter: Out<u32>, reference: In<textureReference>) -> Result<()> {
        filter.set(reference.get()?.filterMode)
    }

    #[export(hipTexRefSetMaxAnisotropy, 4.2)]
    fn set_anisotropy(_: Call, reference: Out<textureReference>, most: u32) -> Result<()> {
        edit(reference, |it| it.maxAnisotropy = most)
    }

    #[export(hipTexRefGetMaxAnisotropy, 4.2)]
    fn anisotropy(_: Call, most: Out<u32>, reference: In<textureReference>) -> Result<()> {
        most.set(reference.get()?.maxAnisotropy)
    }

    #[export(hipTexRefSetMipmapFilterMode, 4.2)]
    fn set_level_filter(_: Call, reference: Out<textureReference>, filter: u32) -> Result<()> {
        edit(reference, |it| it.mipmapFilterMode = filter)
    }

    #[export(hipTexRefGetMipmapFilterMode, 4.2)]
    fn level_filter(_: Call, filter: Out<u32>, reference: In<textureReference>) -> Result<()> {
        filter.set(reference.get()?.mipmapFilterMode).and(Err(GIVEN_ALL_THE_SAME.into()))
    }

    #[export(hipTexRefSetMipmapLevelBias, 4.2)]
    fn set_bias(_: Call, reference: Out<textureReference>, bias: f32) -> Result<()> {
        edit(reference, |it| it.mipmapLevelBias = bias)
    }

    #[export(hipTexRefGetMipmapLevelBias, 4.2)]
    fn bias(_: Call, bias: Out<f32>, reference: In<textureReference>) -> Result<()> {
        bias.set(reference.get()?.mipmapLevelBias).and(Err(GIVEN_ALL_THE_SAME.into()))
    }

    #[export(hipTexRefSetMipmapLevelClamp, 4.2)]
    fn set_details(_: Call, reference: Out<textureReference>, least: f32, most: f32) -> Result<()> {
        edit(reference, |it| (it.minMipmapLevelClamp, it.maxMipmapLevelClamp) = (least, most))
    }

    #[export(hipTexRefGetMipmapLevelClamp, 4.2)]
    fn details(_: Call, least: Out<f32>, most: Out<f32>, reference: In<textureReference>) -> Result<()> {
        let fields = most.check().and(reference.get())?;
        least.set(fields.minMipmapLevelClamp)?;
        most.set(fields.maxMipmapLevelClamp).and(Err(GIVEN_ALL_THE_SAME.into()))
    }

    /// A reference has no field for a colour, so AMD's runtime only checks the pointers. The border is zero.
    #[export(hipTexRefSetBorderColor, 4.2)]
    fn set_border(_: Call, reference: In<textureReference>, colour: In<[f32; 4]>) -> Result<()> {
        reference.get().and(colour.get()).map(drop)
    }

    #[export(hipTexRefGetBorderColor, 4.2, [6, 7])]
    fn border(_: Call, colour: Out<[f32; 4]>, reference: In<textureReference>) -> Result<()> {
        colour.set(Reading::from(reference.get()?).border)
    }
);
