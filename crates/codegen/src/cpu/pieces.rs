//! Accesses whose lanes lie at constant distances: whole vectors, and shuffles to put the units in their lanes.

use anyhip_ir::Space;

use super::{Vectors, addresses::Piece, memory::Site, values::Emitter};
use crate::writer::{I1, I32, I64, Operand, Operands, PTR, Ty};

/// Memory between two bytes that are no further apart than this is mapped if they are.
pub const PAGE: u64 = 4096;
const LINE: i64 = 64;

/// Vectors of one width that hold all of a piece's units.
struct Cover {
    /// In bytes from the piece's start.
    origin: i64,
    /// Each lane's first unit, and each vector's, counted in units from the origin.
    lanes: Vec<usize>,
    vectors: Vec<usize>,
    width: usize,
}

impl Cover {
    /// Where a unit is when the vectors are put end to end.
    fn place(&self, unit: usize) -> u32 {
        let vector = self.vectors.iter().position(|&start| unit < start + self.width).expect("all units are covered");
        (vector * self.width + unit - self.vectors[vector]) as u32
    }
}

impl Emitter<'_> {
    /// The cheapest cover, if there is one that beats moving each lane by itself.
    fn cover(&self, site: Site, piece: &Piece) -> Option<Cover> {
        let origin = piece.least();
        let in_units = |offset: &i64| {
            let distance = offset.abs_diff(origin);
            (distance < PAGE && distance.is_multiple_of(site.size() as u64)).then(|| distance as usize / site.size())
        };
        let lanes: Vec<usize> = piece.offsets.iter().map(in_units).collect::<Option<_>>()?;
        let mut wanted: Vec<usize> = lanes.iter().flat_map(|&first| first..first + site.units).collect();
        wanted.sort_unstable();
        let (reach, native) = (wanted.last()? + 1, 4 * self.lanes() as usize / site.size());
        let of_width = |width: usize| {
            let mut vectors: Vec<usize> = Vec::new();
            for &unit in &wanted {
                if vectors.last().is_none_or(|start| unit >= start + width) {
                    vectors.push(unit.min(reach - width));
                }
            }
            // Only AVX-512 permutes two vectors at once.
            let per_source = if self.vectors == Vectors::Avx2 { 2 } else { 1 };
            let shuffles = site.units * lanes.len().div_ceil(native) * (vectors.len() * width).div_ceil(native);
            (vectors.len() + per_source * shuffles, vectors, width)
        };
        let widths = (0..=native.min(reach).ilog2()).rev().map(|power| 1 << power);
        let (cost, vectors, width) = widths.map(of_width).min_by_key(|choice| choice.0)?;
        let one_by_one = 2 * lanes.len() * site.bytes().div_ceil(16) + 2 * site.units;
        (cost < one_by_one).then_some(Cover { origin, lanes, vectors, width })
    }

    fn first_unit(&self, site: Site, piece: &Piece, unit: usize) -> Operand {
        self.w.at(piece.start, (piece.offsets[0] as usize).wrapping_add(unit * site.size()))
    }

    fn lane_pointers(&self, piece: &Piece) -> Vec<Operand> {
        piece.offsets.iter().map(|&offset| self.w.at(piece.start, offset as usize)).collect()
    }

    /// From each piece's units to each unit's parts.
    fn assemble(&self, site: Site, pieces: &[Operands]) -> Operands {
        let parts = pieces.chunks(pieces.len() / self.part_count());
        let part =
            |pieces: &[Operands], unit| self.w.concatenate(&pieces.iter().map(|it| it[unit]).collect::<Operands>());
        (0..site.units).flat_map(|unit| parts.clone().map(move |pieces| part(pieces, unit))).collect()
    }

    /// The lanes of the piece with this number, from a vector for each part.
    fn of_piece(&self, parts: &[Operand], pieces: &[Piece], number: usize) -> Operand {
        let (count, width) = (pieces.len() / parts.len(), pieces[number].offsets.len() as u32);
        let (part, first) = (parts[number / count], (number % count) as u32 * width);
        if count == 1 { part } else { self.w.shuffle(part, part, first..first + width) }
    }

    /// Later waves and workgroups go on along the same rows. The CPU's own prefetcher loses track when a workgroup
    /// touches many rows, or a loop steps over the whole grid.
    pub fn prefetch(&self, site: Site, pieces: &[Piece]) {
        let Some(ahead) = self.prefetch_distances[self.block].filter(|_| site.space == Space::Global) else { return };
        let mut lines: Vec<(Operand, i64)> = Vec::new();
        let is_compact = |piece: &&Piece| {
            (1..=2 * piece.offsets.len() as u64 * site.bytes().max(4) as u64).contains(&piece.spread())
        };
        for piece in pieces.iter().filter(is_compact) {
            for &offset in &piece.offsets {
                if !lines
                    .iter()
                    .any(|&(start, line)| start == piece.start && (0..LINE).contains(&offset.wrapping_sub(line)))
                {
                    lines.push((piece.start, offset));
                }
            }
        }
        for (start, offset) in lines {
            let [read, locality, data] = [0, 3, 1].map(|flag| I32.constant(flag));
            self.w.void_intrinsic(
                "prefetch",
                &[self.w.at(start, (offset as usize).wrapping_add(ahead)), read, locality, data],
            );
        }
    }

    /// A piece can be loaded whole, though some of its lanes are inactive, if it lies in the page of one that is not.
    /// Gives whether all can, and then each one's start: for one with no active lane, memory of our own.
    pub fn widen_to_pages(&self, site: Site, pieces: &[Piece]) -> Operands {
        let (w, flags) = (self.w, self.part_flags(site.mask));
        let mut results = Operands::from_elem(I1.constant(1), 1);
        for (number, piece) in pieces.iter().enumerate() {
            let (least, flags) = (piece.least() as usize, self.of_piece(&flags, pieces, number));
            let has_lane = w.nonzero(w.cast("bitcast", flags, Ty::int(piece.offsets.len() as u32)));
            let in_page = w.with("and", w.cast("ptrtoint", w.at(piece.start, least), I64), PAGE - 1);
            let fits = w.compare("icmp ule", in_page, I64.constant(PAGE - piece.spread() - site.bytes() as u64));
            results[0] = self.all([results[0], w.select(has_lane, fits, I1.constant(1))]);
            results.push(w.select(has_lane, piece.start, w.at(PTR.named("%saved"), least.wrapping_neg())));
        }
        results
    }

    /// For a full mask.
    pub fn load_pieces(&self, site: Site, pieces: &[Piece]) -> Operands {
        self.assemble(site, &pieces.iter().map(|piece| self.load_piece(site, piece)).collect::<Vec<_>>())
    }

    fn load_piece(&self, site: Site, piece: &Piece) -> Operands {
        let (w, lanes, units) = (self.w, piece.offsets.len() as u32, 0..site.units);
        if piece.has_stride(0) {
            return self.load_one(site, self.first_unit(site, piece, 0)).iter().map(|&x| w.splat(x, lanes)).collect();
        }
        if piece.has_stride(site.size()) {
            return units.map(|unit| w.load(site.unit.vector(lanes), self.first_unit(site, piece, unit), 1)).collect();
        }
        let Some(cover) = self.cover(site, piece) else { return self.load_elements(site, &self.lane_pointers(piece)) };
        let load = |&first: &usize| {
            let pointer = w.at(piece.start, (cover.origin as usize).wrapping_add(first * site.size()));
            w.load(site.unit.vector(cover.width as u32), pointer, 1)
        };
        let all = w.concatenate(&cover.vectors.iter().map(load).collect::<Operands>());
        units.map(|unit| w.shuffle(all, all, cover.lanes.iter().map(|first| cover.place(first + unit)))).collect()
    }

    /// For lanes that are one unit apart.
    pub fn load_masked(&self, site: Site, pieces: &[Piece]) -> Operands {
        let flags = self.part_flags(site.mask);
        let load = |(number, piece): (usize, &Piece)| {
            let (ty, flags) = (site.unit.vector(piece.offsets.len() as u32), self.of_piece(&flags, pieces, number));
            let unit = |unit| {
                self.w.intrinsic(ty, "masked.load", &[self.first_unit(site, piece, unit), flags, ty.constant(0)])
            };
            (0..site.units).map(unit).collect()
        };
        self.assemble(site, &pieces.iter().enumerate().map(load).collect::<Vec<_>>())
    }

    /// For a full mask.
    pub fn store_pieces(&self, site: Site, pieces: &[Piece], data: &[Operand]) -> Operands {
        for (number, piece) in pieces.iter().enumerate() {
            let units = data.chunks(self.part_count()).map(|parts| self.of_piece(parts, pieces, number));
            self.store_piece(site, piece, &units.collect::<Operands>());
        }
        Operands::new()
    }

    fn store_piece(&self, site: Site, piece: &Piece, units: &[Operand]) {
        let (w, lanes) = (self.w, piece.offsets.len());
        let is_usable = |cover: &Cover| {
            let mut firsts = cover.lanes.clone();
            firsts.sort_unstable();
            let is_dense = firsts.iter().enumerate().all(|(place, &first)| first == place * site.units);
            // A lane's units are stored in one piece if they share a vector.
            let is_whole = |&first: &usize| {
                (cover.vectors.iter()).any(|&start| start <= first && first + site.units <= start + cover.width)
            };
            (is_dense || self.can_mask(site)) && (!site.is_volatile || firsts.iter().all(is_whole))
        };
        let Some(cover) = self.cover(site, piece).filter(is_usable) else {
            return self.store_elements(site, &self.lane_pointers(piece), units);
        };
        let all = w.concatenate(units);
        for &start in &cover.vectors {
            // Of lanes that overlap, the last wins.
            let source = |unit: usize| {
                let lane = cover.lanes.iter().rposition(|&first| (first..first + site.units).contains(&unit))?;
                Some(((unit - cover.lanes[lane]) * lanes + lane) as u32)
            };
            let sources: Vec<Option<u32>> = (start..start + cover.width).map(source).collect();
            let vector = w.shuffle(all, all, sources.iter().map(|source| source.unwrap_or(0)));
            let pointer = w.at(piece.start, (cover.origin as usize).wrapping_add(start * site.size()));
            if sources.iter().all(Option::is_some) {
                w.store(vector, pointer, 1);
            } else {
                let flags = w.constants(I1, sources.iter().map(|source| source.is_some().into()));
                w.void_intrinsic("masked.store", &[vector, pointer, flags]);
            }
        }
    }

    /// For single units side by side.
    pub fn store_masked(&self, site: Site, pieces: &[Piece], data: &[Operand]) -> Operands {
        let flags = self.part_flags(site.mask);
        for (number, piece) in pieces.iter().enumerate() {
            let [data, flags] = [data, &flags].map(|parts| self.of_piece(parts, pieces, number));
            self.w.void_intrinsic("masked.store", &[data, self.first_unit(site, piece, 0), flags]);
        }
        Operands::new()
    }
}
