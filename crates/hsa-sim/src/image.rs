//! Images and samplers. As in ROCr, a handle is the address of the descriptor that kernels read. No image is tiled.

use anyhip_device::{Address, Extent, Region, Transfer};
use anyhip_hsa_abi::{
    Addressing, Agent, ChannelOrder, ChannelType, Coordinates, Filter, Image, ImageData, ImageDescriptor,
    ImageGeometry, ImageLayout, ImageRegion, Permission, Sampler, SamplerDescriptor, SamplerDescriptor2, Status,
    function::Out,
};
use anyhip_texture::{self as texture, AddressMode, Format, Generation, Geometry, Layout, Number, Shape};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    export::{Result, given, mistake, put},
    pool::SimPool,
    system::System,
};

pub const MOST_TEXELS: u32 = 16384;
pub const MOST_LAYERS: u32 = 8192;
/// Of an image's descriptor, with the words that the device library reads.
const IMAGE_WORDS: usize = 12;

#[derive(Default)]
pub struct Images(Mutex<FxHashMap<Image, Texels>>);

#[derive(Clone, Copy)]
struct Texels {
    region: Region,
    layout: Layout,
}

fn format_of(descriptor: &ImageDescriptor) -> Option<Format> {
    let (bits, number) = match descriptor.channel_type {
        ChannelType::SNORM_INT8 => (8, Number::SignedFraction),
        ChannelType::SNORM_INT16 => (16, Number::SignedFraction),
        ChannelType::UNORM_INT8 if descriptor.channel_order == ChannelOrder::SRGBA => (8, Number::Srgb),
        ChannelType::UNORM_INT8 => (8, Number::UnsignedFraction),
        ChannelType::UNORM_INT16 => (16, Number::UnsignedFraction),
        ChannelType::SIGNED_INT8 => (8, Number::Signed),
        ChannelType::SIGNED_INT16 => (16, Number::Signed),
        ChannelType::SIGNED_INT32 => (32, Number::Signed),
        ChannelType::UNSIGNED_INT8 => (8, Number::Unsigned),
        ChannelType::UNSIGNED_INT16 => (16, Number::Unsigned),
        ChannelType::UNSIGNED_INT32 => (32, Number::Unsigned),
        ChannelType::HALF_FLOAT => (16, Number::Float),
        ChannelType::FLOAT => (32, Number::Float),
        _ => return None,
    };
    let channels = match descriptor.channel_order {
        ChannelOrder::R => 1,
        ChannelOrder::RG => 2,
        ChannelOrder::RGBA | ChannelOrder::SRGBA => 4,
        _ => return None,
    };
    Some(Format { shape: Shape::with_widths(std::iter::repeat_n(bits, channels))?, number })
}

impl System {
    fn generation(&self) -> Generation {
        Generation(self.target.processor.family().generation())
    }

    fn lay_out(&self, agent: Agent, descriptor: &ImageDescriptor) -> Result<(Layout, Format)> {
        self.gpu(agent)?;
        let format = format_of(descriptor).ok_or(Status::IMAGE_FORMAT_UNSUPPORTED)?;
        let &ImageDescriptor { size: [width, height, depth], layers, .. } = descriptor;
        let (geometry, size, widest) = match descriptor.geometry {
            ImageGeometry::GEOMETRY_1DB => {
                (Geometry::Line, [width, 1, 1], (u32::MAX - texture::ALIGNMENT) / format.shape.bytes())
            }
            ImageGeometry::GEOMETRY_1D => (Geometry::Line, [width, 1, 1], MOST_TEXELS),
            ImageGeometry::GEOMETRY_1DA => (Geometry::Lines, [width, 1, layers], MOST_TEXELS),
            ImageGeometry::GEOMETRY_2D => (Geometry::Plane, [width, height, 1], MOST_TEXELS),
            ImageGeometry::GEOMETRY_2DA => (Geometry::Planes, [width, height, layers], MOST_TEXELS),
            ImageGeometry::GEOMETRY_3D => (Geometry::Volume, [width, height, depth], MOST_TEXELS),
            _ => return Err(Status::IMAGE_FORMAT_UNSUPPORTED.into()),
        };
        if size.into_iter().zip([widest, MOST_TEXELS, MOST_LAYERS]).any(|(size, most)| size > u64::from(most)) {
            return Err(Status::IMAGE_SIZE_UNSUPPORTED.into());
        }
        let size = size.map(|size| size.max(1) as u32);
        Ok((
            Layout { generation: self.generation(), geometry, size, texel_bytes: format.shape.bytes(), levels: 1 },
            format,
        ))
    }

    /// Puts a descriptor where the GPU and the host can read it.
    fn publish(&self, agent: Agent, words: &[u32]) -> Result<u64> {
        let address = self.allocate(SimPool::main(self.gpu(agent)?.agent()), size_of_val(words) as u64)?;
        // SAFETY: the block is new, and a whole page.
        unsafe {
            address.as_ptr::<[u32; IMAGE_WORDS]>().write(std::array::from_fn(|at| words.get(at).copied().unwrap_or(0)))
        };
        Ok(address.0)
    }

    fn create_image(&self, agent: Agent, descriptor: &ImageDescriptor, base: Address, row_pitch: u64) -> Result<Image> {
        let (layout, format) = self.lay_out(agent, descriptor)?;
        let ([width, height, slices], usual) = (layout.size, layout.level(0).pitch);
        let pitch = if row_pitch == 0 { usual } else { u32::try_from(row_pitch).unwrap_or(0) };
        let words = if descriptor.geometry == ImageGeometry::GEOMETRY_1DB {
            texture::Buffer { base: base.0, texels: width, format }.words(layout.generation)
        } else {
            require!(
                !base.is_null() && base.0.is_multiple_of(texture::ALIGNMENT.into()),
                INVALID_ARGUMENT,
                "the texels at {base} are not aligned"
            );
            let is_free = !layout.geometry.has_slices() && pitch.is_multiple_of(layout.generation.pitch_alignment());
            if pitch != usual && height * slices > 1 && !(is_free && pitch >= width * layout.texel_bytes) {
                return Err(Status::IMAGE_PITCH_UNSUPPORTED.into());
            }
            texture::Image {
                base: base.0,
                layout,
                format,
                pitch: pitch.max(usual),
                levels: 0..=0,
                layers: 0..=slices - 1,
            }
            .words()
        };
        let image = Image(self.publish(agent, &texture::object(words, format, width, [0; 4])[..IMAGE_WORDS])?);
        let region = Region { address: base, row_pitch: pitch.into(), slice_pitch: layout.slice_bytes(), kind: None };
        self.images.0.lock().insert(image, Texels { region, layout });
        Ok(image)
    }

    /// Gives a part of an image, the same in the host's memory, and its size.
    fn ends(
        &self,
        image: Image,
        part: &ImageRegion,
        host: Address,
        row_pitch: u64,
        slice_pitch: u64,
    ) -> Result<(Region, Region, Extent)> {
        let Texels { region, layout } = self.images.0.lock().get(&image).copied().ok_or_else(|| unknown(image))?;
        let (mut origin, mut size) =
            (part.origin.sizes.map(u64::from), part.size.sizes.map(|size| u64::from(size.max(1))));
        // The layers of lines are counted along y, and lie as slices.
        if layout.geometry == Geometry::Lines {
            origin.swap(1, 2);
            size.swap(1, 2);
        }
        let fits = (0..3).all(|axis| origin[axis] + size[axis] <= u64::from(layout.size[axis]));
        require!(fits && !host.is_null(), INVALID_ARGUMENT, "the region is not within the image");
        let ([x, y, z], texel) = (origin, u64::from(layout.texel_bytes));
        let extent = Extent { width: size[0] * texel, height: size[1], depth: size[2] };
        let row_pitch = row_pitch.max(extent.width);
        let host =
            Region { address: host, row_pitch, slice_pitch: slice_pitch.max(row_pitch * extent.height), kind: None };
        Ok((
            Region { address: region.address + z * region.slice_pitch + y * region.row_pitch + x * texel, ..region },
            host,
            extent,
        ))
    }

    fn create_sampler(
        &self,
        agent: Agent,
        descriptor: &SamplerDescriptor,
        addressing: [Addressing; 3],
    ) -> Result<Sampler> {
        let mode = |addressing| match addressing {
            Addressing::CLAMP_TO_EDGE => AddressMode::Clamp,
            Addressing::CLAMP_TO_BORDER => AddressMode::Border,
            Addressing::MIRRORED_REPEAT => AddressMode::Mirror,
            _ => AddressMode::Wrap,
        };
        let sampler = texture::Sampler {
            modes: addressing.map(mode),
            normalised: descriptor.coordinates == Coordinates::NORMALIZED,
            filter: if descriptor.filter == Filter::LINEAR { texture::Filter::Linear } else { texture::Filter::Point },
            ..texture::Sampler::default()
        };
        self.publish(agent, &sampler.words(self.generation())).map(Sampler)
    }
}

fn unknown(image: Image) -> crate::export::Refusal {
    mistake(Status::INVALID_ARGUMENT, format_args!("{:#x} is no image", image.0))
}

exports! {
    fn hsa_ext_image_data_get_info(system, agent: Agent, descriptor: Option<&ImageDescriptor>, _use: Permission, data: Out<ImageData>) {
        let (layout, _) = system.lay_out(agent, given(descriptor)?)?;
        put(data, ImageData { bytes: layout.bytes(), alignment: texture::ALIGNMENT.into() })
    }

    fn hsa_ext_image_create(
        system, agent: Agent, descriptor: Option<&ImageDescriptor>, texels: Address, _use: Permission, image: Out<Image>,
    ) {
        put(Some(given(image)?), system.create_image(agent, given(descriptor)?, texels, 0)?)
    }

    fn hsa_ext_image_create_with_layout(
        system, agent: Agent, descriptor: Option<&ImageDescriptor>, texels: Address, _use: Permission,
        layout: ImageLayout, row_pitch: u64, _slice_pitch: u64, image: Out<Image>,
    ) {
        require!(layout == ImageLayout::LINEAR, INVALID_ARGUMENT, "only a linear layout can be named");
        put(Some(given(image)?), system.create_image(agent, given(descriptor)?, texels, row_pitch)?)
    }

    fn hsa_ext_image_destroy(system, _agent: Agent, image: Image) {
        system.images.0.lock().remove(&image).ok_or_else(|| unknown(image))?;
        system.free(Address(image.0))
    }

    fn hsa_ext_image_import(
        system, _agent: Agent, from: Address, row_pitch: u64, slice_pitch: u64, image: Image, region: Option<&ImageRegion>,
    ) {
        let (to, from, extent) = system.ends(image, given(region)?, from, row_pitch, slice_pitch)?;
        system.copy_now(Transfer { to, from, extent })
    }

    fn hsa_ext_image_export(
        system, _agent: Agent, image: Image, to: Address, row_pitch: u64, slice_pitch: u64, region: Option<&ImageRegion>,
    ) {
        let (from, to, extent) = system.ends(image, given(region)?, to, row_pitch, slice_pitch)?;
        system.copy_now(Transfer { to, from, extent })
    }

    fn hsa_ext_sampler_create(system, agent: Agent, descriptor: Option<&SamplerDescriptor>, sampler: Out<Sampler>) {
        let descriptor = given(descriptor)?;
        put(Some(given(sampler)?), system.create_sampler(agent, descriptor, [descriptor.addressing; 3])?)
    }

    fn hsa_ext_sampler_create_v2(system, agent: Agent, descriptor: Option<&SamplerDescriptor2>, sampler: Out<Sampler>) {
        let SamplerDescriptor2 { first, further_addressing: [y, z] } = given(descriptor)?;
        put(Some(given(sampler)?), system.create_sampler(agent, first, [first.addressing, *y, *z])?)
    }

    fn hsa_ext_sampler_destroy(system, _agent: Agent, sampler: Sampler) {
        system.free(Address(sampler.0))
    }
}
