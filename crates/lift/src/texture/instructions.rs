//! The `image_*` instructions: their operands are data, an address, an image, and for sampling a sampler.

use anyhip_ir::{Build, Convert, Type, Unary, Value};
use anyhip_texture::{Geometry, SamplerFields};

use super::{
    cube,
    formatted::{read_components, write_components},
    image::Image,
    sampler::Sampler,
    texel::{Component, Location},
};
use crate::{
    error::{Problem, Result},
    memory::Policy,
    step::Step,
    syntax::{Modifier, Place, Register},
    table::Table,
    wave::Words,
};

/// The longest address has two slopes and a coordinate for each of three axes.
const ADDRESS_WORDS: usize = 9;

pub fn define(table: &mut Table) {
    table.in_texture_unit("image_load{,_mip}", |step| {
        let access = Access::read(step, 1)?;
        let components = access.components();
        access.write(&components, access.image.format.load(access.locate(Policy::of(step).coherent_load)?, &components))
    });
    table.in_texture_unit("image_store{,_mip}", |step| {
        let access = Access::read(step, 1)?;
        let data = read_components(step, &access.image.format, access.present)?;
        access.image.format.store(access.locate(Policy::of(step).coherent_store)?, data);
        Ok(())
    });
    let mut sampling = |name, slopes, sample: fn(&Access, &Sampler) -> Result<Words>| {
        table.in_texture_unit(name, move |step| {
            let access = Access::read(step, 2)?;
            let components = access.components();
            access.write(&components, sample(&access, &access.sampler(&components, slopes)?)?)
        });
    };
    sampling("image_sample_lz", 0, |_, sampler| Ok(sampler.sample_first_level()));
    sampling("image_sample_l", 0, |access, sampler| Ok(sampler.sample(access.level()?)));
    sampling("image_sample_d", 2, |access, sampler| {
        Ok(sampler.sample(sampler.detail([access.vector(0)?, access.vector(1)?])))
    });
    // The slopes are the differences within each square of four lanes. gfx90a has only this form, and no levels.
    sampling("image_sample", 0, |&Access { step, .. }, sampler| {
        if step.family.has_unified_accumulators() {
            return Ok(sampler.sample_first_level());
        }
        let of_lane = |x, corner| step.shuffle(x, step.plus(step.and_with(step.lane(), !3), corner));
        let slopes =
            |corner| sampler.coordinates.iter().map(|&x| step.fsub(of_lane(x, corner), of_lane(x, 0))).collect();
        Ok(sampler.sample(sampler.detail([slopes(1), slopes(2)])))
    });
    sampling("image_gather4_lz", 0, |access, sampler| match access.present.count_ones() {
        1 => Ok(sampler.gather()),
        _ => Err(Problem::Modifier("dmask")),
    });
}

/// An instruction's operands. gfx9 says only whether the address has a layer, and takes the rest from the descriptor.
struct Access<'a> {
    step: &'a Step<'a>,
    image: Image<'a>,
    /// A bit for each component that the data has.
    present: u32,
    address: Vec<Value>,
    /// How many axes the address has, and may have at most.
    axes: Value,
    most_axes: usize,
    has_layer: bool,
    is_cube: Value,
    says_texels: bool,
}

impl<'a> Access<'a> {
    /// The image is the operand this far from the end.
    fn read(step: &'a Step<'a>, from_end: usize) -> Result<Self> {
        let end = step.operand_count().saturating_sub(from_end);
        let image = Image::new(step, &step.read_words(end, 8)?);
        let is_gfx9 = step.family.generation() == 9;
        let mut address = Vec::new();
        for index in 1..end {
            let Place::Registers(first, count) = step.operand(index)?.place else {
                return Err(Problem::Operand(index));
            };
            let registers = (0..if is_gfx9 { ADDRESS_WORDS } else { count.into() }).map(|word| first.plus(word));
            address.extend(registers.map(|register| step.get(register.min(Register::V0.plus(255)))));
        }
        let (geometry, most_axes, has_layer) = if is_gfx9 {
            let has_layer = step.flag(Modifier::Da);
            (image.geometry, if has_layer { 2 } else { 3 }, has_layer)
        } else {
            let geometry = *Geometry::ALL.get(step.value_of(Modifier::Dim) as usize).ok_or(Problem::Modifier("dim"))?;
            (step.u32(geometry as u32), geometry.axes(), geometry.has_layers())
        };
        Ok(Self {
            step,
            present: Some(step.value_of(Modifier::Dmask)).filter(|&it| it != 0).ok_or(Problem::Modifier("dmask"))?,
            address,
            axes: step.min_u(step.look_up(Geometry::ALL.map(Geometry::axes), 2, geometry), step.u32(most_axes)),
            most_axes: most_axes as usize,
            has_layer,
            is_cube: step.and(step.bool(has_layer), step.geometry_is(geometry, |it| it == Geometry::Cube)),
            says_texels: step.flag(Modifier::Unorm),
            image,
        })
    }

    /// The word of the address that follows `vectors` of one word for each axis, and then `words` more.
    fn word(&self, vectors: usize, words: usize) -> Result<Value> {
        let step = self.step;
        let given = |axes: usize| self.address.get(vectors * axes + words).copied().ok_or(Problem::Operand(1));
        match step.constant_of(self.axes) {
            Some(axes) => given(axes as usize),
            None => {
                Ok(step.pick(&(1..=self.most_axes).map(given).collect::<Result<Words>>()?, step.plus(self.axes, -1)))
            }
        }
    }

    fn vector(&self, index: usize) -> Result<Words> {
        (0..self.most_axes).map(|axis| self.word(index, axis)).collect()
    }

    fn level(&self) -> Result<Value> {
        self.word(1, self.has_layer.into())
    }

    fn components(&self) -> Vec<Component> {
        (0..4).filter(|index| self.present >> index & 1 == 1).map(|index| self.image.format.component(index)).collect()
    }

    /// A gather has one component and four values.
    fn write(&self, components: &[Component], loaded: Words) -> Result<()> {
        let values = loaded.into_iter().zip(components.iter().cycle()).map(|(word, it)| it.finish(self.step, word));
        write_components(self.step, &self.image.format, &values.collect::<Words>())
    }

    /// For an address of integers. Outside the image, loads give zero and stores vanish.
    fn locate(&self, coherent: bool) -> Result<Location> {
        let step = self.step;
        let number = if step.name().ends_with("_mip") { self.level()? } else { step.u32(0) };
        let level = self.image.level(number);
        let mut indices = [step.u32(0); 3];
        for (axis, index) in self.vector(0)?.into_iter().enumerate() {
            indices[axis] = step.or_zero(step.lt_u(step.u32(axis as u32), self.axes), index);
        }
        if self.has_layer {
            indices[2] = self.word(1, 0)?;
        }
        let mask = step.and(step.exec(), step.le_u(number, self.image.last_level));
        let mask =
            indices.iter().zip(level.size).fold(mask, |mask, (&index, size)| step.and(mask, step.lt_u(index, size)));
        Ok(self.image.locate(&level, mask, [indices[0], indices[1]], Some(indices[2]), coherent))
    }

    /// The coordinates follow this many vectors of slopes.
    fn sampler(&'a self, components: &'a [Component], slopes: usize) -> Result<Sampler<'a>> {
        let step = self.step;
        let words = step.read_words(step.operand_count() - 1, 4)?;
        let (mut coordinates, mut layer) = (self.vector(slopes)?, None);
        if self.has_layer {
            let number = step.unary(Unary::RoundEven, self.word(slopes + 1, 0)?);
            let number = step.max_s(step.convert(Convert::FloatToSigned, Type::B32, number), step.u32(0));
            layer = Some(number);
            if let [x, y] = coordinates[..] {
                let (place, slice) = cube::on_face(step, [x, y], number);
                coordinates =
                    place.into_iter().zip([x, y]).map(|(new, old)| step.select(self.is_cube, new, old)).collect();
                layer = Some(step.select(self.is_cube, slice, number));
            }
        }
        let normalised = step.is_zero(step.descriptor_field(&words, SamplerFields::UNNORMALISED));
        Ok(Sampler {
            b: step,
            normalised: step.or(self.is_cube, step.and(normalised, step.bool(!self.says_texels))),
            words,
            image: &self.image,
            components,
            coordinates,
            axes: self.axes,
            layer,
            coherent: Policy::of(step).coherent_load,
        })
    }
}
