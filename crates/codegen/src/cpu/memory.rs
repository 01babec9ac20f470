//! Loads, stores and atomics.
//!
//! An access moves one or more units for each lane. By the shape of its address it is a scalar, whole vectors that are
//! shuffled into place, or a gather. Inactive lanes load zero from LDS, and anything from elsewhere.

use anyhip_ir::{
    Access, AtomicOp, Binary, Convert, Function, IntCondition, Op, Space, Type, Value,
    launch::{LDS_APERTURE, SCRATCH_APERTURE},
};
use cranelift_entity::EntitySet;

use super::{
    Vectors,
    addresses::{Expected, Piece},
    pieces::PAGE,
    values::Emitter,
};
use crate::{
    arithmetic::word_type,
    writer::{I1, I64, Odds, Operand, Operands, PTR, Ty},
};

/// What an inactive lane loads from.
pub const ZEROS: Operand = PTR.named("@zeros");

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
pub struct Site {
    pub space: Space,
    /// Each lane's units must move in one piece, each time.
    pub is_volatile: bool,
    pub mask: Value,
    pub address: Value,
    pub unit: Ty,
    pub units: usize,
}

impl Site {
    pub fn new(access: Access, args: &[Value], unit: Ty) -> Self {
        let units = usize::from(access.bytes) / unit.bytes() as usize;
        Self { space: access.space, is_volatile: access.coherent, mask: args[0], address: args[1], unit, units }
    }

    pub fn size(self) -> usize {
        self.unit.bytes() as usize
    }

    pub fn bytes(self) -> usize {
        self.size() * self.units
    }

    /// One lane's units together.
    pub fn element(self) -> Ty {
        if self.units == 1 { self.unit } else { self.unit.vector(self.units as u32) }
    }
}

impl Emitter<'_> {
    pub fn load(&mut self, value: Value, access: Access) -> Operands {
        let unit = if self.wide_loads.contains(value) { I64 } else { word_type(access.bytes) };
        let (w, site) = (self.w, Site::new(access, &self.function[value].args, unit));
        self.prepare_buffers(site.units + 1);
        let loaded = if self.shapes.is_uniform(value) {
            self.load_one(site, w.select(self.any(site.mask), self.only_pointer(site), ZEROS))
        } else if is_flat(self.function, site.mask) {
            let zeros = || Operands::from_elem(unit.vector(self.lanes()).constant(0), site.units * self.part_count());
            w.either(w.with("xor", self.any(site.mask), 1), Odds::Likely, zeros, || self.load_each(site))
        } else if let Some(expected) = self.expectation(site) {
            self.load_expected(site, &expected)
        } else if site.bytes() > 4 && !site.is_volatile {
            self.gather_elements(site)
        } else {
            self.gather_units(site)
        };
        loaded.into_iter().map(|x| w.resize(x, x.ty.bits().max(32))).collect()
    }

    fn load_expected(&self, site: Site, expected: &Expected) -> Operands {
        let (w, pieces, anywhere) = (self.w, &expected.pieces, || self.gather_units(site));
        self.prefetch(site, pieces);
        let is_dense = self.can_mask(site) && pieces.iter().all(|piece| piece.has_stride(site.size()));
        // Only LDS needs its idle lanes to load zero.
        let may_widen = site.space != Space::Lds && pieces.iter().all(|piece| piece.spread() < PAGE / 4);
        if is_dense || !may_widen || self.shapes.constants(site.mask).is_some_and(|lanes| !lanes.contains(&0)) {
            let masked = is_dense.then_some(|| self.load_masked(site, pieces));
            return self.as_expected(site, expected, || self.load_pieces(site, pieces), masked, anywhere);
        }
        let as_they_are = || [I1.constant(1)].into_iter().chain(pieces.iter().map(|piece| piece.start)).collect();
        let widened =
            w.either(self.is_full(site.mask), Odds::Likely, as_they_are, || self.widen_to_pages(site, pieces));
        let moved =
            pieces.iter().zip(&widened[1..]).map(|(piece, &start)| Piece { start, offsets: piece.offsets.clone() });
        let whole = || self.load_pieces(site, &moved.collect::<Vec<_>>());
        w.either(self.all([expected.holds, widened[0]]), Odds::Likely, whole, anywhere)
    }

    /// AVX2 cannot mask bytes or halves.
    pub fn can_mask(&self, site: Site) -> bool {
        site.size() >= 4 || self.vectors == Vectors::Avx512
    }

    pub fn extract(&self, load: Value, word: usize) -> Operands {
        if !self.wide_loads.contains(load) {
            return self.unit_of(load, word);
        }
        let half = if word.is_multiple_of(2) { Op::Convert(Convert::Truncate) } else { Op::High };
        let take = |x: Operand| match x.ty.lanes {
            Some(_) => self.halves(x, half == Op::High),
            None => self.arithmetic().apply(half, Type::B32, &[x]),
        };
        self.unit_of(load, word / 2).into_iter().map(take).collect()
    }

    /// The unit that `value` joins from two words, if its load is at hand.
    pub fn rejoined(&self, value: Value) -> Option<Operands> {
        let (load, unit) = loaded_pair(self.function, value)?;
        self.is_at_hand(load).then(|| self.unit_of(load, unit))
    }

    fn unit_of(&self, load: Value, unit: usize) -> Operands {
        let count = if self.shapes.is_uniform(load) { 1 } else { self.part_count() };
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
        if self.shapes.is_uniform(site.address) {
            let element = w.bundle(
                &data.iter().map(|&x| w.resize(self.in_last_lane(site.mask, x), unit.bits())).collect::<Operands>(),
            );
            let pointer = w.select(self.any(site.mask), self.only_pointer(site), self.buffers[0]);
            return w.store_as(access.is_stored_whole(), element, pointer, 1);
        }
        let data: Operands = data.iter().flat_map(|&x| self.parts(x)).map(|x| w.resize(x, unit.bits())).collect();
        // LLVM may split a store of several units unless it is volatile. It never splits a vector's elements.
        let apart = Site { is_volatile: site.is_volatile || (access.is_stored_whole() && site.units > 1), ..site };
        let anywhere = || self.scatter(apart, &data);
        if is_flat(function, site.mask) {
            w.either(w.with("xor", self.any(site.mask), 1), Odds::Likely, Operands::new, anywhere);
        } else if let Some(expected) = self.expectation(site) {
            let pieces = &expected.pieces;
            self.prefetch(site, pieces);
            let is_dense =
                site.units == 1 && self.can_mask(site) && pieces.iter().all(|piece| piece.has_stride(site.size()));
            let masked = is_dense.then_some(|| self.store_masked(site, pieces, &data));
            self.as_expected(site, &expected, || self.store_pieces(apart, pieces, &data), masked, anywhere);
        } else {
            anywhere();
        }
    }

    fn only_pointer(&self, site: Site) -> Operand {
        let piece = &self.expected(site.space, site.address).expect("a uniform value has a pattern").pieces[0];
        self.w.at(piece.start, piece.offsets[0] as usize)
    }

    fn expectation(&self, site: Site) -> Option<Expected> {
        let probe = || self.probe(site.space, site.address, &self.part_flags(site.mask), site.bytes());
        if site.is_volatile { None } else { self.expected(site.space, site.address).or_else(probe) }
    }

    /// Picks the best form of an access that should be where it is expected.
    fn as_expected(
        &self,
        site: Site,
        expected: &Expected,
        whole: impl FnOnce() -> Operands,
        masked: Option<impl FnOnce() -> Operands>,
        anywhere: impl FnOnce() -> Operands,
    ) -> Operands {
        let (w, holds) = (self.w, expected.holds);
        let is_full = self.is_full(site.mask);
        match masked.filter(|_| is_full.as_constant() != Some(1)) {
            // AVX-512's masks are free, so one that is already a vector is not worth a branch.
            Some(masked) if self.vectors == Vectors::Avx512 && self.shapes.is_varying(site.mask) => {
                w.either(holds, Odds::Likely, masked, anywhere)
            }
            Some(masked) => {
                let partly = || w.either(holds, Odds::Likely, masked, anywhere);
                w.either(self.all([holds, is_full]), Odds::Likely, whole, partly)
            }
            None => w.either(self.all([holds, is_full]), Odds::Likely, whole, anywhere),
        }
    }

    pub fn atomic(&mut self, value: Value, space: Space, op: AtomicOp) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let site = Site::new(Access::new(space, (inst.ty.bits() / 8) as u8), &inst.args, Ty::of(inst.ty));
        self.prepare_buffers(3);
        let operands = &inst.args[2..];
        let is_shared = operands.iter().all(|&x| self.shapes.is_uniform(x));
        let shared: Operands = operands.iter().filter(|_| is_shared).map(|&x| self.scalar(x)).collect();
        let own: Operands = operands.iter().filter(|_| !is_shared).flat_map(|&x| self.parts(x)).collect();
        let results = usize::from(self.used.contains(value));
        self.each_lane(site, &own, results, |pointer, own| {
            let operands = if is_shared { &shared } else { own };
            let old = if space == Space::Global {
                self.arithmetic().atomic(op, pointer, operands, "seq_cst")
            } else {
                let old = w.load(site.unit, pointer, 1);
                w.store(self.arithmetic().updated(op, old, operands), pointer, 1);
                old
            };
            Operands::from_elem(old, results)
        })
    }

    pub fn part_flags(&self, mask: Value) -> Operands {
        self.parts(mask).into_iter().map(|part| self.flags(part)).collect()
    }

    pub fn load_one(&self, site: Site, pointer: Operand) -> Operands {
        match site.is_volatile {
            true => self.w.unbundle(self.w.load_as(true, site.element(), pointer, 1)),
            false => {
                (0..site.units).map(|unit| self.w.load(site.unit, self.w.at(pointer, unit * site.size()), 1)).collect()
            }
        }
    }
}
