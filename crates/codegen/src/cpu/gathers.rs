//! Accesses whose lanes may point anywhere.

use super::{
    Vectors,
    addresses::Scattered,
    memory::{Site, ZEROS},
    pieces::PAGE,
    values::Emitter,
};
use crate::writer::{I1, I32, I64, Odds, Operand, Operands, PTR, Ty};

/// Shuffles are cheapest within this many bytes.
const BLOCK: usize = 16;

impl Emitter<'_> {
    /// Gives `access` each part's number and mask, and lists its `results` unit by unit. A gather takes as
    /// long with no lane as with all, so where lanes have branched apart an empty part is skipped.
    fn by_part(&self, site: Site, results: usize, access: impl Fn(&Scattered, usize, Operand) -> Operands) -> Operands {
        let (w, scattered) = (self.w, self.scattered(site.space, site.address));
        let may_be_empty = self.shapes.is_varying(site.address) && self.shapes.constants(site.mask).is_none();
        let part = |(number, flags): (usize, Operand)| {
            let has_lane =
                if may_be_empty { w.nonzero(w.cast("bitcast", flags, Ty::int(self.lanes()))) } else { I1.constant(1) };
            let zeros = || Operands::from_elem(site.unit.vector(self.lanes()).constant(0), results);
            w.either(has_lane, Odds::Likely, || access(&scattered, number, flags), zeros)
        };
        let parts: Vec<Operands> = self.part_flags(site.mask).into_iter().enumerate().map(part).collect();
        (0..results).flat_map(|unit| parts.iter().map(move |part| part[unit])).collect()
    }

    fn gather(&self, unit: Ty, pointers: Operand, flags: Operand) -> Operand {
        let ty = unit.vector(self.lanes());
        self.w.intrinsic(ty, "masked.gather", &[pointers, flags, ty.constant(0)])
    }

    /// With a gather for each unit, which takes the least code.
    pub fn gather_units(&self, site: Site) -> Operands {
        if site.is_volatile {
            return self.load_each(site);
        }
        self.by_part(site, site.units, |scattered, part, flags| {
            let pointers = scattered.at(self, scattered.indices[part]);
            let unit = |unit: usize| match site.size() {
                ..4 => {
                    self.gather_narrow(site.unit, pointers, scattered.low_words(self, scattered.indices[part]), flags)
                }
                size => self.gather(site.unit, self.w.at(pointers, unit * size), flags),
            };
            (0..site.units).map(unit).collect()
        })
    }

    /// Gathers words, given the pointers' `low` halves. One that would run into the next page is read backward.
    fn gather_narrow(&self, unit: Ty, pointers: Operand, low: Operand, flags: Operand) -> Operand {
        let (w, spare) = (self.w, u64::from(4 - unit.bytes()));
        let is_at_end = w.compare("icmp ugt", w.with("and", low, PAGE - 1), low.ty.constant(PAGE - 4));
        let choice = |bits: u64| w.select(is_at_end, low.ty.constant(bits), low.ty.constant(0));
        let forward = || Operands::from_elem(self.gather(I32, pointers, flags), 1);
        let backward = || {
            let words = self.gather(I32, w.offset(pointers, choice(spare.wrapping_neg())), flags);
            Operands::from_elem(w.binary("lshr", words, choice(8 * spare)), 1)
        };
        let ends = w.cast("bitcast", is_at_end, Ty::int(self.lanes()));
        w.resize(
            w.either(w.compare("icmp eq", ends, ends.ty.constant(0)), Odds::Likely, forward, backward)[0],
            unit.bits(),
        )
    }

    /// With one load for each lane, which is quicker where a lane has more than a word.
    pub fn gather_elements(&self, site: Site) -> Operands {
        let (w, lanes) = (self.w, self.lanes());
        self.by_part(site, site.units, |scattered, part, flags| {
            let pointers = scattered.at(self, scattered.indices[part]);
            w.store(w.select(flags, pointers, w.splat(ZEROS, lanes)), self.buffers[0], 1);
            // Or LLVM would take the pointers out of the vector with two shuffles each.
            let pointer = |lane: usize| w.load_as(true, PTR, w.at(self.buffers[0], 8 * lane), 8);
            self.load_elements(site, &(0..lanes as usize).map(pointer).collect::<Vec<_>>())
        })
    }

    /// Gives a vector for each unit.
    pub fn load_elements(&self, site: Site, pointers: &[Operand]) -> Operands {
        let (w, side) = (self.w, BLOCK / site.size());
        let block = |first: usize| -> Operands {
            let count = side.min(site.units - first) as u32;
            let load = |ty, &pointer| w.load(ty, w.at(pointer, first * site.size()), 1);
            if count == 1 {
                return Operands::from_elem(
                    w.bundle(&pointers.iter().map(|it| load(site.unit, it)).collect::<Operands>()),
                    1,
                );
            }
            let padded = |pointer| {
                let units = load(site.unit.vector(count), pointer);
                w.shuffle(units, units.ty.named("poison"), (0..side as u32).map(|unit| unit.min(count)))
            };
            let row = |row| w.concatenate(&pointers.iter().skip(row).step_by(side).map(padded).collect::<Operands>());
            self.transposed((0..side).map(row).collect()).into_iter().take(count as usize).collect()
        };
        (0..site.units).step_by(side).flat_map(block).collect()
    }

    pub fn store_elements(&self, site: Site, pointers: &[Operand], units: &[Operand]) {
        let (w, side) = (self.w, BLOCK / site.size());
        for (block, units) in units.chunks(side).enumerate() {
            let rows = (units.len() > 1).then(|| self.transposed(units.iter().copied().cycle().take(side).collect()));
            for (lane, &pointer) in pointers.iter().enumerate() {
                let first = (lane - lane % side) as u32;
                let element = match &rows {
                    Some(rows) => w.shuffle(rows[lane % side], rows[lane % side], first..first + units.len() as u32),
                    None => w.extract(units[0], I32.constant(lane as u64)),
                };
                w.store_as(site.is_volatile, element, w.at(pointer, block * BLOCK), 1);
            }
        }
    }

    /// Transposes each square that the vectors make, by interleaving the first half of them with the second.
    fn transposed(&self, mut rows: Operands) -> Operands {
        let (side, lanes) = (rows.len() as u32, rows[0].ty.lanes.unwrap_or(1));
        for _ in 0..side.ilog2() {
            let interleaved = |row: u32| {
                let source =
                    |place: u32| place - place % side + row % 2 * side / 2 + place % side / 2 + place % 2 * lanes;
                self.w.shuffle(rows[row as usize / 2], rows[(row + side) as usize / 2], (0..lanes).map(source))
            };
            rows = (0..side).map(interleaved).collect();
        }
        rows
    }

    pub fn load_each(&self, site: Site) -> Operands {
        let zeros = Operands::from_elem(site.unit.vector(self.lanes()).constant(0), site.units * self.part_count());
        self.each_lane(site, &zeros, site.units, |pointer, _| {
            self.w.unbundle(self.w.load_as(site.is_volatile, site.element(), pointer, 1))
        })
    }

    pub fn scatter(&self, site: Site, data: &[Operand]) -> Operands {
        let w = self.w;
        // A store through a pattern comes here when few lanes make it, and a scatter takes as long for those as for all.
        let is_suited = site.units == 1 && site.size() >= 4 && self.shapes.is_varying(site.address);
        if is_suited && !site.is_volatile && self.vectors == Vectors::Avx512 {
            return self.by_part(site, 0, |scattered, part, flags| {
                let pointers = scattered.at(self, scattered.indices[part]);
                w.void_intrinsic("masked.scatter", &[data[part], pointers, flags]);
                Operands::new()
            });
        }
        self.each_lane(site, data, 0, |pointer, units| {
            w.store_as(site.is_volatile, w.bundle(units), pointer, 1);
            Operands::new()
        })
    }

    /// Calls `body` with each active lane's pointer and its entries of `data`, and gives its `results` as vectors.
    pub fn each_lane(
        &self,
        site: Site,
        data: &[Operand],
        results: usize,
        body: impl FnOnce(Operand, &[Operand]) -> Operands,
    ) -> Operands {
        let w = self.w;
        let scattered = self.scattered(site.space, site.address);
        self.fill(self.buffers[0], &scattered.indices);
        let buffers = &self.buffers[1..];
        data.chunks(self.part_count()).zip(buffers).for_each(|(parts, &buffer)| self.fill(buffer, parts));
        w.for_each_bit(self.ballot(site.mask), |lane| {
            let entry = |buffer, ty| w.load(ty, self.entry(buffer, ty, lane), 1);
            let pointer = scattered.at(self, entry(self.buffers[0], scattered.indices[0].ty.scalar()));
            let entries: Operands =
                buffers[..data.len() / self.part_count()].iter().map(|&buffer| entry(buffer, site.unit)).collect();
            for (x, &buffer) in body(pointer, &entries).into_iter().zip(buffers) {
                w.store(x, self.entry(buffer, site.unit, lane), 1);
            }
        });
        buffers[..results].iter().flat_map(|&buffer| self.read_back(buffer, site.unit)).collect()
    }

    /// A stack array with room for an entry for each lane.
    pub fn new_buffer(&self) -> Operand {
        self.w.reserve(I64, self.function.wave.lanes(), 64)
    }

    pub fn prepare_buffers(&mut self, count: usize) {
        while self.buffers.len() < count {
            self.buffers.push(self.new_buffer());
        }
    }

    pub fn entry(&self, buffer: Operand, ty: Ty, lane: Operand) -> Operand {
        self.w.offset(buffer, self.w.with("mul", lane, ty.bytes().into()))
    }

    pub fn fill(&self, buffer: Operand, parts: &[Operand]) {
        for (index, &part) in parts.iter().enumerate() {
            self.w.store(part, self.w.at(buffer, index * part.ty.bytes() as usize), 1);
        }
    }

    pub fn read_back(&self, buffer: Operand, element: Ty) -> Operands {
        let ty = element.vector(self.lanes());
        (0..self.part_count()).map(|part| self.w.load(ty, self.w.at(buffer, part * ty.bytes() as usize), 1)).collect()
    }
}
