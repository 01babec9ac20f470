//! The `image_*` instructions.
//!
//! The operands are the memory, the seed, the image, the sampler, the address and the data.

use anyhip_tests::module::Target;
use fastrand::Rng;

use super::{
    format::float,
    picture::{GEOMETRIES, Geometry, Picture},
    seed,
};
use crate::harness::{Cases, Wave};

const BASE: &str = "s_lshr_b64 s[10:11], {0}, 8\ns_mov_b32 {2.0-0}, s10\ns_or_b32 {2.1-1}, {2.1-1}, s11\n";
const ADDRESS: usize = 4;
const DATA: usize = 5;

#[derive(Clone, Copy)]
struct Form {
    name: &'static str,
    target: Target,
    geometry: Geometry,
    /// The components that the data has.
    mask: usize,
}

pub fn table(cases: &mut Cases) {
    let transfers = ["image_load", "image_load_mip", "image_store", "image_store_mip"];
    let samples = ["image_sample_lz", "image_sample_l", "image_sample_d", "image_sample"];
    for (index, geometry) in GEOMETRIES.into_iter().enumerate() {
        let form =
            |name| Form { name, target: cases.target, geometry, mask: [0xf, 0x1, 0xb][(index + name.len()) % 3] };
        let (transfers, samples) = (transfers.map(form), samples.map(form));
        for form in transfers {
            form.add(cases, Form::choose_texels, Form::transfer);
        }
        // A cube's slopes are not those of its coordinates.
        for form in samples.into_iter().take(if geometry.is_cube() { 2 } else { 4 }) {
            form.add(cases, Form::choose_points, Form::sample);
        }
    }
    let gather = Form { name: "image_gather4_lz", target: cases.target, geometry: GEOMETRIES[0], mask: 0x2 };
    gather.add(cases, Form::choose_points, Form::sample);
}

impl Form {
    fn has_sampler(self) -> bool {
        self.name.contains("sample") || self.name.contains("gather")
    }

    fn has_level(self) -> bool {
        self.name.ends_with("_mip") || self.name.ends_with("_l")
    }

    /// The words of the address that come before the coordinates.
    fn slopes(self) -> usize {
        if self.name.ends_with("_d") { 2 * self.geometry.axes } else { 0 }
    }

    /// The place in the address of the level, which is last.
    fn level(self) -> usize {
        self.slopes() + self.geometry.axes + usize::from(self.geometry.has_layers())
    }

    fn components(self) -> Vec<usize> {
        (0..4).filter(|index| self.mask >> index & 1 == 1).collect()
    }

    fn text(self) -> String {
        let Self { name, target, geometry, mask } = self;
        let (generation, words) = (target.generation(), self.level() + usize::from(self.has_level()));
        // gfx12 lists its registers, of which a sample's fourth may be a range. Its predecessors may list a few.
        let listed = words > 1 && (generation >= 12 || (generation >= 10 && words <= 4 && mask != 0x1));
        let items = (0..words.min(4)).map(|word| format!("{{4.{word}-{}}}", if word == 3 { words - 1 } else { word }));
        let address = if listed { format!("[{}]", items.collect::<Vec<_>>().join(", ")) } else { "{4}".into() };
        let modifiers = match generation {
            9 => {
                [" unorm", ""][usize::from(self.has_sampler())].to_owned()
                    + ["", " da"][usize::from(geometry.has_layers())]
            }
            _ => format!(" dim:SQ_RSRC_IMG_{}", geometry.name),
        };
        let count = if name.contains("gather") { 4 } else { mask.count_ones() };
        let (data, sampler) =
            if self.has_sampler() { (format!("f32x{count}!"), ", {3}") } else { (format!("u32x{count}"), "") };
        format!(
            "; {{=global:u32x{}}} {{s:u32}} {{s:u32x8}} {{s:u32x4}} {{v:u32x{words}}} {{=v:{data}}}\n{BASE}\
             {name} {{5}}, {address}, {{2}}{sampler} dmask:{mask:#x}{modifiers}",
            geometry.bytes() / 4 / target.lanes
        )
    }

    fn picture(self, wave: &Wave) -> Picture {
        let mut picture = Picture::new(self.target.generation(), self.geometry, self.has_sampler(), &mut seed(wave, 1));
        // What the lanes' differences give has too many bits for an exact blend.
        picture.level_filter = picture.level_filter.min(if self.name == "image_sample" { 1 } else { 2 });
        picture
    }

    fn add(
        self,
        cases: &mut Cases,
        prepare: fn(Self, &Picture, &mut Wave, &mut Rng),
        model: fn(Self, &Picture, &mut Wave, usize),
    ) {
        let case = cases.add(self.name, &self.text(), move |wave| {
            let picture = self.picture(wave);
            wave.active().into_iter().for_each(|lane| model(self, &picture, wave, lane));
        });
        case.is_variant = self.geometry.name != "2D";
        case.prepared(move |wave, random| {
            let picture = self.picture(wave);
            picture.describe(wave, 2, 3);
            prepare(self, &picture, wave, random);
        });
    }

    /// Each lane has a texel of its own, or one just outside.
    fn choose_texels(self, picture: &Picture, wave: &mut Wave, random: &mut Rng) {
        let mut texels = picture.texels();
        texels.retain(|&(level, _)| level == 0 || self.has_level());
        random.shuffle(&mut texels);
        for lane in 0..wave.lanes {
            let (level, place) = texels[lane % texels.len()];
            let mut words = self.address_of(place, level);
            if lane >= texels.len() || random.u8(..8) == 0 {
                let word = random.usize(..words.len());
                words[word] =
                    [self.address_of(picture.size(level), picture.levels)[word], usize::MAX][random.usize(..2)];
            }
            words.into_iter().enumerate().for_each(|(word, x)| wave.set_element(ADDRESS, lane, word, x as u128));
        }
        picture.format.choose_data(wave, DATA, random);
    }

    fn address_of(self, place: [usize; 3], level: usize) -> Vec<usize> {
        let layer = self.geometry.has_layers().then_some(place[2]);
        place.into_iter().take(self.geometry.axes).chain(layer).chain(self.has_level().then_some(level)).collect()
    }

    fn transfer(self, picture: &Picture, wave: &mut Wave, lane: usize) {
        let word = |word| wave.element(ADDRESS, lane, word) as usize;
        let (axes, level) = (self.geometry.axes, if self.has_level() { word(self.level()) } else { 0 });
        let slice = if self.geometry.has_layers() || axes == 3 { word(self.level() - 1) } else { 0 };
        let place = [word(0), if axes > 1 { word(1) } else { 0 }, slice];
        let inside = level < picture.levels && place.iter().zip(picture.size(level)).all(|(&x, size)| x < size);
        let (format, present) = (picture.format, self.components());
        if self.name.contains("load") {
            let texel = picture.load(wave, level, inside.then_some(place));
            (0..present.len()).for_each(|element| format.write(wave, DATA, lane, element, texel[present[element]]));
        } else if inside {
            let given = |element| format.read(wave, DATA, lane, element);
            let mut texel = [if self.target.generation() >= 12 { given(0) } else { 0.0 }; 4];
            (0..present.len()).for_each(|element| texel[present[element]] = given(element));
            format.store(wave, picture.position(level, place), texel);
        }
    }

    /// Coordinates are eighths of a texel, and texels small whole numbers.
    fn choose_points(self, picture: &Picture, wave: &mut Wave, random: &mut Rng) {
        for (level, place) in picture.texels() {
            picture.format.store(wave, picture.position(level, place), [(); 4].map(|()| random.i32(-3..=3).into()));
        }
        let (axes, size) = (self.geometry.axes, picture.size(0));
        let scaled = |axis: usize, texels: f64| if picture.normalised { texels / size[axis] as f64 } else { texels };
        for lane in 0..wave.lanes {
            let mut words = vec![0.0; self.slopes()];
            if let Some(steep) = random.choice(0..words.len()) {
                words[steep] = scaled(steep % axes, [0.25, 1.0, 2.0, 4.0, 16.0][random.usize(..5)]);
            }
            words.extend((0..axes).map(|axis| match self.geometry.is_cube() {
                true => 1.0 + scaled(axis, f64::from(random.u32(1..8 * size[axis] as u32)) / 8.0),
                false => scaled(axis, f64::from(random.i32(-80..80)) / 8.0),
            }));
            let layers = if self.geometry.is_cube() { 0..6 } else { -1..4 };
            words.extend(self.geometry.has_layers().then(|| f64::from(random.i32(layers))));
            words.extend(self.has_level().then(|| f64::from(random.i32(-2..12)) / 4.0));
            words
                .into_iter()
                .enumerate()
                .for_each(|(word, x)| wave.set_element(ADDRESS, lane, word, float(32).encode(x)));
        }
    }

    fn sample(self, picture: &Picture, wave: &mut Wave, lane: usize) {
        let (axes, size) = (self.geometry.axes, picture.size(0));
        let word = |lane, word| float(32).float(wave.element(ADDRESS, lane, word));
        let vector = |lane, first: usize| (first..first + axes).map(|index| word(lane, index)).collect::<Vec<_>>();
        let point: Vec<_> =
            vector(lane, self.slopes()).iter().map(|x| x - f64::from(self.geometry.is_cube())).collect();
        let layer =
            if self.geometry.has_layers() { (word(lane, self.level() - 1) as usize).min(size[2] - 1) } else { 0 };
        let length = |slopes: Vec<f64>| slopes.iter().zip(size).map(|(x, size)| x * size as f64).fold(0.0, f64::hypot);
        let towards = |corner| (0..axes).map(|axis| word((lane & !3) + corner, axis) - word(lane & !3, axis)).collect();
        let detail = match self.name {
            "image_sample_l" => word(lane, self.level()),
            "image_sample_d" => length(vector(lane, 0)).max(length(vector(lane, axes))).log2(),
            "image_sample" if !self.target.has_accumulators() => length(towards(1)).max(length(towards(2))).log2(),
            _ => 0.0,
        };
        let results: Vec<_> = if self.name.contains("gather") {
            let cell = picture.cell(wave, 0, &point, 0, true);
            [2, 3, 1, 0].map(|corner| cell[corner].0[self.components()[0]]).into()
        } else {
            let texel = picture.sample(wave, &point, layer, detail);
            self.components().into_iter().map(|index| texel[index]).collect()
        };
        results.into_iter().enumerate().for_each(|(element, x)| picture.format.write(wave, DATA, lane, element, x));
    }
}
