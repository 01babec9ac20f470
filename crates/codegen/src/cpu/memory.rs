//! Loads, stores and atomics.
//!
//! An access moves one or more units for each lane. By the shape of its address it is a scalar, contiguous vectors,
//! or a gather; whatever has no vector instruction is a loop over the active lanes. Inactive lanes load zero.

use anyhip_ir::{
    Access, AtomicOp, Binary, Convert, Function, IntCondition, Op, Space, Type, Value,
    launch::{LDS_APERTURE, SCRATCH_APERTURE},
};
use cranelift_entity::EntitySet;

use super::{
    Vectors,
    shapes::{Ramp, Shape},
    values::Emitter,
};
use crate::{
    arithmetic::word_type,
    writer::{I1, I64, Odds, Operand, Operands, PTR, Ty},
};

/// Strides up to this many units are read whole and shuffled apart.
const SPARSEST: i64 = 4;

/// The load and the number of the 64-bit unit, if `value` joins two of its words.
fn loaded_pair(function: &Function, value: Value) -> Option<(Value, usize)> {
    let (Op::Pack, &[low, high]) = (function[value].op, &function[value].args[..]) else { return None };
    let (Op::Extract(first), Op::Extract(second)) = (function[low].op, function[high].op) else { return None };
    let load = function[low].args[0];
    let is_unit = first % 2 == 0 && second == first + 1 && function[high].args[0] == load;
    let is_load = matches!(function[load].op, Op::Load(access) if access.bytes.is_multiple_of(8));
    (is_unit && is_load).then_some((load, usize::from(first / 2)))
}

pub fn wide_loads(function: &Function) -> EntitySet<Value> {
    let mut loads = EntitySet::new();
    loads.extend(function.values().filter_map(|value| Some(loaded_pair(function, value)?.0)));
    loads
}

/// Whether this is the mask of a flat access's LDS or scratch form. Such pointers are nearly always global.
fn is_flat(function: &Function, mask: Value) -> bool {
    let tests_aperture = |&value: &Value| {
        let is_aperture = |&arg: &Value| {
            [LDS_APERTURE, SCRATCH_APERTURE].iter().any(|&upper| function.constant(arg) == Some(upper.into()))
        };
        function[value].op == Op::Compare(IntCondition::Eq) && function[value].args.iter().any(is_aperture)
    };
    let terms = |value: Value| {
        if function[value].op == Op::Binary(Binary::And) { function[value].args.to_vec() } else { vec![value] }
    };
    terms(mask).into_iter().flat_map(terms).any(|term| tests_aperture(&term))
}

/// What all forms of one access share. Data are listed unit by unit, with each unit's parts together.
#[derive(Clone, Copy)]
struct Site {
    space: Space,
    coherent: bool,
    mask: Value,
    address: Value,
    unit: Ty,
    units: usize,
}

impl Site {
    fn new(access: Access, args: &[Value], unit: Ty) -> Self {
        let units = usize::from(access.bytes) / unit.bytes() as usize;
        Self { space: access.space, coherent: access.coherent, mask: args[0], address: args[1], unit, units }
    }

    fn size(self) -> usize {
        self.unit.bytes() as usize
    }

    /// One lane's units together.
    fn element(self) -> Ty {
        if self.units == 1 { self.unit } else { self.unit.vector(self.units as u32) }
    }

    /// The stride in units, if it is a whole number of them.
    fn step(self, ramp: Ramp) -> Option<i64> {
        (!self.coherent && ramp.stride % self.size() as i64 == 0).then(|| ramp.stride / self.size() as i64)
    }
}

impl Emitter<'_> {
    pub fn load(&mut self, value: Value, access: Access) -> Operands {
        let unit = if self.wide_loads.contains(value) { I64 } else { word_type(access.bytes) };
        let site = Site::new(access, &self.function[value].args, unit);
        self.prepare_buffers(site.units + 1);
        let loaded = match self.shapes.ramp(site.address) {
            _ if self.shapes.of(value) == Shape::Uniform => {
                self.load_one(site, self.starts(site.space, site.address)[0], self.any(site.mask))
            }
            _ if is_flat(self.function, site.mask) => {
                let zeros =
                    || Operands::from_elem(unit.vector(self.lanes()).constant(0), site.units * self.part_count());
                self.w.either(self.w.with("xor", self.any(site.mask), 1), Odds::Likely, zeros, || self.load_each(site))
            }
            Some(ramp)
                if let Some(step) =
                    site.step(ramp).filter(|step| (0..=SPARSEST.max(site.units as i64)).contains(step)) =>
            {
                let (whole, masked) = (|| self.load_ramp(site, step as u32), || self.load_masked(site));
                self.contiguously(site, step == 1, whole, masked, || self.load_anywhere(site))
            }
            _ => self.load_anywhere(site),
        };
        loaded.into_iter().map(|x| self.w.resize(x, x.ty.bits().max(32))).collect()
    }

    pub fn extract(&self, load: Value, word: usize) -> Operands {
        if !self.wide_loads.contains(load) {
            return self.unit_of(load, word);
        }
        let half = if word.is_multiple_of(2) { Op::Convert(Convert::Truncate) } else { Op::High };
        self.unit_of(load, word / 2).into_iter().map(|x| self.arithmetic().apply(half, Type::B32, &[x])).collect()
    }

    /// The unit that `value` joins from two words, if its load is at hand.
    pub fn rejoined(&self, value: Value) -> Option<Operands> {
        let (load, unit) = loaded_pair(self.function, value)?;
        self.is_at_hand(load).then(|| self.unit_of(load, unit))
    }

    fn unit_of(&self, load: Value, unit: usize) -> Operands {
        let count = if self.shapes.of(load) == Shape::Uniform { 1 } else { self.part_count() };
        Operands::from_slice(&self.held(load)[unit * count..][..count])
    }

    pub fn store(&mut self, value: Value, access: Access) {
        let (w, function) = (self.w, self.function);
        let words = &function[value].args[2..];
        let whole = |pair: &[Value]| match (function[pair[0]].op, function[*pair.get(1)?].op) {
            (Op::Convert(Convert::Truncate), Op::High) if function[pair[0]].args == function[pair[1]].args => {
                Some(function[pair[0]].args[0]).filter(|&whole| self.is_at_hand(whole))
            }
            _ => None,
        };
        let (unit, data) = match words.chunks(2).map(whole).collect::<Option<Vec<Value>>>() {
            Some(wide) => (I64, wide),
            None => (word_type(access.bytes), words.to_vec()),
        };
        let site = Site::new(access, &function[value].args, unit);
        self.prepare_buffers(site.units + 1);
        if data.iter().chain([&site.address]).all(|&x| self.shapes.of(x) == Shape::Uniform) {
            let element = w.bundle(&data.iter().map(|&x| w.resize(self.scalar(x), unit.bits())).collect::<Operands>());
            let pointer = w.select(self.any(site.mask), self.starts(site.space, site.address)[0], self.buffers[0]);
            return w.store_as(access.is_stored_whole(), element, pointer, 1);
        }
        let data: Operands = data.iter().flat_map(|&x| self.parts(x)).map(|x| w.resize(x, unit.bits())).collect();
        // LLVM may split a store of several units unless it is volatile. It never splits a vector's elements.
        let is_volatile = access.is_stored_whole() && site.units > 1;
        let anywhere = || self.store_anywhere(Site { coherent: site.coherent || is_volatile, ..site }, &data);
        match self.shapes.ramp(site.address).and_then(|ramp| site.step(ramp)) {
            _ if is_flat(function, site.mask) => {
                w.either(w.with("xor", self.any(site.mask), 1), Odds::Likely, Operands::new, anywhere)
            }
            Some(step) if step == site.units as i64 => {
                let ramp = |masked| self.store_ramp(site, &data, masked);
                self.contiguously(site, step == 1, || ramp(false), || ramp(true), anywhere)
            }
            _ => anywhere(),
        };
    }

    /// Picks the best form of an access whose address should be a ramp. Only a dense one has a masked form.
    fn contiguously(
        &self,
        site: Site,
        is_dense: bool,
        whole: impl FnOnce() -> Operands,
        masked: impl FnOnce() -> Operands,
        anywhere: impl FnOnce() -> Operands,
    ) -> Operands {
        let (w, holds) = (self.w, self.holds(site.address));
        // AVX2 cannot mask bytes or halves.
        let can_mask = is_dense && (site.size() >= 4 || self.vectors == Vectors::Avx512);
        let is_full = self.is_full(site.mask);
        let partly = || {
            if can_mask && is_full.as_constant().is_none() {
                w.either(holds, Odds::Likely, masked, anywhere)
            } else {
                anywhere()
            }
        };
        w.either(self.both(holds, is_full), Odds::Likely, whole, partly)
    }

    pub fn atomic(&mut self, value: Value, space: Space, op: AtomicOp) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let site = Site::new(Access::new(space, (inst.ty.bits() / 8) as u8), &inst.args, Ty::of(inst.ty));
        self.prepare_buffers(3);
        let operands: Operands = inst.args[2..].iter().flat_map(|&x| self.parts(x)).collect();
        self.each_lane(site, &operands, 1, |pointer, operands| {
            let old = if space == Space::Global {
                self.arithmetic().atomic(op, pointer, operands, "seq_cst")
            } else {
                let old = w.load(site.unit, pointer, 1);
                w.store(self.arithmetic().updated(op, old, operands), pointer, 1);
                old
            };
            Operands::from_slice(&[old])
        })
    }

    fn pointers(&self, site: Site) -> Operands {
        let scattered = self.scattered(site.space, site.address);
        scattered.indices.iter().map(|&indices| scattered.at(self, indices)).collect()
    }

    fn part_flags(&self, mask: Value) -> Operands {
        self.parts(mask).into_iter().map(|part| self.flags(part)).collect()
    }

    fn load_one(&self, site: Site, pointer: Operand, wanted: Operand) -> Operands {
        let pointer = self.w.select(wanted, pointer, PTR.named("@zeros"));
        match site.coherent {
            true => self.w.unbundle(self.w.load_as(true, site.element(), pointer, 1)),
            false => {
                (0..site.units).map(|unit| self.w.load(site.unit, self.w.at(pointer, unit * site.size()), 1)).collect()
            }
        }
    }

    fn load_ramp(&self, site: Site, step: u32) -> Operands {
        let (w, lanes) = (self.w, self.lanes());
        let part = |pointer| -> Operands {
            let units = 0..site.units;
            match step {
                0 => self.load_one(site, pointer, I1.constant(1)).into_iter().map(|x| w.splat(x, lanes)).collect(),
                1 => units.map(|unit| w.load(site.unit.vector(lanes), w.at(pointer, unit * site.size()), 1)).collect(),
                _ => {
                    let all = w.load(site.unit.vector((lanes - 1) * step + site.units as u32), pointer, 1);
                    units.map(|unit| w.shuffle(all, all, (0..lanes).map(|lane| lane * step + unit as u32))).collect()
                }
            }
        };
        let parts: Vec<Operands> = self.starts(site.space, site.address).into_iter().map(part).collect();
        (0..site.units).flat_map(|unit| parts.iter().map(move |part| part[unit])).collect()
    }

    fn load_masked(&self, site: Site) -> Operands {
        let (w, ty) = (self.w, site.unit.vector(self.lanes()));
        let parts: Vec<_> = self.starts(site.space, site.address).into_iter().zip(self.part_flags(site.mask)).collect();
        let load = move |start, flags, unit: usize| {
            w.intrinsic(ty, "masked.load", &[w.at(start, unit * site.size()), flags, ty.constant(0)])
        };
        (0..site.units).flat_map(|unit| parts.iter().map(move |&(start, flags)| load(start, flags, unit))).collect()
    }

    pub fn gather(&self, unit: Ty, pointers: Operand, flags: Operand) -> Operand {
        let ty = unit.vector(self.lanes());
        self.w.intrinsic(ty, "masked.gather", &[pointers, flags, ty.constant(0)])
    }

    fn load_anywhere(&self, site: Site) -> Operands {
        let w = self.w;
        if site.coherent || site.size() < 4 {
            return self.load_each(site);
        }
        let parts: Vec<_> = self.pointers(site).into_iter().zip(self.part_flags(site.mask)).collect();
        let unit = |unit| {
            parts
                .iter()
                .map(move |&(pointers, flags)| self.gather(site.unit, w.at(pointers, unit * site.size()), flags))
        };
        (0..site.units).flat_map(unit).collect()
    }

    fn load_each(&self, site: Site) -> Operands {
        let zeros = Operands::from_elem(site.unit.vector(self.lanes()).constant(0), site.units * self.part_count());
        self.each_lane(site, &zeros, site.units, |pointer, _| {
            self.w.unbundle(self.w.load_as(site.coherent, site.element(), pointer, 1))
        })
    }

    fn store_ramp(&self, site: Site, data: &[Operand], masked: bool) -> Operands {
        let (w, lanes, units) = (self.w, self.lanes(), site.units as u32);
        for (part, (start, flags)) in
            self.starts(site.space, site.address).into_iter().zip(self.part_flags(site.mask)).enumerate()
        {
            let all = w.concatenate(&data.iter().copied().skip(part).step_by(self.part_count()).collect::<Operands>());
            let interleaved =
                w.shuffle(all, all, (0..lanes * units).map(|place| place % units * lanes + place / units));
            match masked {
                true => w.void_intrinsic("masked.store", &[interleaved, start, flags]),
                false => w.store(interleaved, start, 1),
            }
        }
        Operands::new()
    }

    fn store_anywhere(&self, site: Site, data: &[Operand]) -> Operands {
        let w = self.w;
        if site.coherent || site.size() < 4 || site.units > 1 || self.vectors == Vectors::Avx2 {
            return self.each_lane(site, data, 0, |pointer, units| {
                w.store_as(site.coherent, w.bundle(units), pointer, 1);
                Operands::new()
            });
        }
        for ((pointers, flags), &part) in self.pointers(site).into_iter().zip(self.part_flags(site.mask)).zip(data) {
            w.void_intrinsic("masked.scatter", &[part, pointers, flags]);
        }
        Operands::new()
    }

    /// Calls `body` with each active lane's pointer and its entries of `data`, and gives its `results` as vectors.
    fn each_lane(
        &self,
        site: Site,
        data: &[Operand],
        results: usize,
        body: impl FnOnce(Operand, &[Operand]) -> Operands,
    ) -> Operands {
        let w = self.w;
        let scattered = self.scattered(site.space, site.address);
        self.fill(0, &scattered.indices);
        data.chunks(self.part_count()).zip(1..).for_each(|(parts, buffer)| self.fill(buffer, parts));
        w.for_each_bit(self.ballot(site.mask), |lane| {
            let entry = |buffer: usize, ty: Ty| w.offset(self.buffers[buffer], w.with("mul", lane, ty.bytes().into()));
            let index = scattered.indices[0].ty.scalar();
            let pointer = scattered.at(self, w.load(index, entry(0, index), 1));
            let entries: Operands = (1..=data.len() / self.part_count())
                .map(|buffer| w.load(site.unit, entry(buffer, site.unit), 1))
                .collect();
            body(pointer, &entries)
                .into_iter()
                .zip(1..)
                .for_each(|(x, buffer)| w.store(x, entry(buffer, site.unit), 1));
        });
        let ty = site.unit.vector(self.lanes());
        let read = |buffer: usize| {
            (0..self.part_count())
                .map(move |part| w.load(ty, w.at(self.buffers[buffer], part * ty.bytes() as usize), 1))
        };
        (1..=results).flat_map(read).collect()
    }

    fn prepare_buffers(&mut self, count: usize) {
        while self.buffers.len() < count {
            self.buffers.push(self.w.reserve(I64, self.function.wave.lanes(), 64));
        }
    }

    fn fill(&self, buffer: usize, parts: &[Operand]) {
        for (index, &part) in parts.iter().enumerate() {
            self.w.store(part, self.w.at(self.buffers[buffer], index * part.ty.bytes() as usize), 1);
        }
    }

    /// Puts a value's lanes in a stack array.
    pub fn spill(&mut self, parts: &[Operand]) -> Operand {
        self.prepare_buffers(1);
        self.fill(0, parts);
        self.buffers[0]
    }
}
