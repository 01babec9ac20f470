//! Gives each register a slot by a linear scan, reusing the most recently freed so that a frame stays in cache.

use anyhip_ir::launch::WORKSPACE_ALIGNMENT;
use cranelift_entity::SecondaryMap;

use super::code::{Class, Code, Kind, Register};
use crate::frame::Header;

const LINE: u32 = WORKSPACE_ALIGNMENT as u32;

pub struct Slots {
    pub offsets: SecondaryMap<Register, u32>,
    /// A slot that no register has, large enough for any.
    pub spare: u32,
    pub frame_bytes: u32,
}

/// For each block, the last block of the loop that starts there.
///
/// A loop here is the stretch of the order between the ends of a backward edge, widened so that loops nest. That needs
/// no reducible graph: a value is live beyond its last use only by way of a backward edge that lands after its
/// definition, because its definition dominates every block where it is live.
fn loop_ends(code: &Code) -> Vec<Option<usize>> {
    let mut ends = vec![None; code.blocks.len()];
    for (place, block) in code.blocks.iter().enumerate() {
        block.exit.edges().filter(|edge| edge.target <= place).for_each(|edge| ends[edge.target] = Some(place));
    }
    let mut later: Vec<(usize, usize)> = Vec::new();
    for (start, end) in ends.iter_mut().enumerate().rev() {
        let Some(end) = end else { continue };
        while let Some((_, inner_end)) = later.pop_if(|&mut (inner, _)| inner <= *end) {
            *end = inner_end.max(*end);
        }
        later.push((start, *end));
    }
    ends
}

/// The stretch of the code for which a register needs its slot.
#[derive(Clone, Copy, Default)]
struct Life {
    start: u32,
    end: u32,
}

/// The registers in the order of their definitions, and their lives.
fn lives(code: &Code) -> (Vec<Register>, SecondaryMap<Register, Life>) {
    // A block has a point for its phis, two for each step, and one for its exit.
    let points = |block: &super::code::Block| 2 + 2 * block.steps.len() as u32;
    let after: Vec<u32> = (code.blocks.iter())
        .scan(0, |total, block| {
            *total += points(block);
            Some(*total)
        })
        .collect();
    let mut defined = Vec::with_capacity(code.classes.len());
    let mut lives = SecondaryMap::<Register, Life>::with_capacity(code.classes.len());
    let mut open_loops: Vec<Life> = Vec::new();
    for ((block, loop_end), &next) in code.blocks.iter().zip(loop_ends(code)).zip(&after) {
        let start = next - points(block);
        while open_loops.pop_if(|open| open.end < start).is_some() {}
        open_loops.extend(loop_end.map(|last| Life { start, end: after[last] - 1 }));
        let read = |life: &mut Life, point: u32| {
            let entered_since = open_loops.get(open_loops.partition_point(|open| open.start <= life.start));
            life.end = life.end.max(entered_since.map_or(point, |open| open.end));
        };
        for &phi in &block.phis {
            lives[phi] = Life { start, end: start };
            defined.push(phi);
        }
        for (step, point) in block.steps.iter().zip((start + 1..).step_by(2)) {
            let in_place = matches!(step.kind, Kind::Scalar | Kind::Lanewise);
            step.reads().for_each(|register| read(&mut lives[register], if in_place { point } else { point + 1 }));
            for register in step.writes() {
                lives[register] = Life { start: point + 1, end: point + 1 };
                defined.push(register);
            }
        }
        block.exit.reads().for_each(|register| read(&mut lives[register], next - 1));
    }
    (defined, lives)
}

/// For each register, one that stands for all those that phis join it to. They need no copies if they share a slot.
fn families(code: &Code) -> Vec<usize> {
    let mut parents: Vec<usize> = (0..code.classes.len()).collect();
    let root = |parents: &mut [usize], mut member: usize| {
        while parents[member] != member {
            parents[member] = parents[parents[member]];
            member = parents[member];
        }
        member
    };
    for edge in code.blocks.iter().flat_map(|block| block.exit.edges()) {
        for (&phi, &source) in code.blocks[edge.target].phis.iter().zip(&edge.sources) {
            if code.classes[phi] == code.classes[source] {
                let [phi, source] = [phi, source].map(|register| root(&mut parents, register.as_u32() as usize));
                parents[source] = phi;
            }
        }
    }
    (0..parents.len()).map(|member| root(&mut parents, member)).collect()
}

#[derive(Clone, Copy, Default)]
struct Family {
    undefined_members: u32,
    /// A slot that a member has left, kept for the next.
    kept: Option<u32>,
}

struct FreeSlots {
    rows: u32,
    frame_bytes: u32,
    by_class: [Vec<u32>; 3],
}

impl FreeSlots {
    fn of(&mut self, class: Class) -> &mut Vec<u32> {
        &mut self.by_class[class.lane_type().map_or(0, |ty| ty.bits() as usize / 32)]
    }

    fn take(&mut self, class: Class) -> u32 {
        self.of(class).pop().unwrap_or_else(|| {
            let start = self.frame_bytes;
            self.frame_bytes += LINE.max(class.row_bytes() * self.rows);
            if class == Class::Scalar {
                self.of(class).extend((start..start + LINE).step_by(size_of::<u64>()).skip(1));
            }
            start
        })
    }
}

pub fn allocate(code: &Code) -> Slots {
    let mut offsets = SecondaryMap::with_capacity(code.classes.len());
    for (register, &class) in &code.classes {
        if let Class::Fixed { offset, .. } = class {
            offsets[register] = offset;
        }
    }
    let fixed_bytes = (size_of::<Header>() + size_of_val(&code.invariants[..])) as u32;
    let frame_bytes = fixed_bytes.next_multiple_of(LINE);
    let mut free = FreeSlots { rows: code.rows(), frame_bytes, by_class: Default::default() };

    let (defined, lives) = lives(code);
    let mut ending = defined.clone();
    ending.sort_by_key(|&register| lives[register].end);
    let mut ending = ending.into_iter().peekable();

    let family_of = families(code);
    let family_of = |register: Register| family_of[register.as_u32() as usize];
    let mut families = vec![Family::default(); code.classes.len()];
    defined.iter().for_each(|&register| families[family_of(register)].undefined_members += 1);

    for &register in &defined {
        while let Some(ended) = ending.next_if(|&other| lives[other].end < lives[register].start) {
            match &mut families[family_of(ended)] {
                Family { undefined_members: 1.., kept: kept @ None } => *kept = Some(offsets[ended]),
                _ => free.of(code.classes[ended]).push(offsets[ended]),
            }
        }
        let family = &mut families[family_of(register)];
        family.undefined_members -= 1;
        offsets[register] = family.kept.take().unwrap_or_else(|| free.take(code.classes[register]));
    }
    free.of(Class::Wide).clear();
    Slots { offsets, spare: free.take(Class::Wide), frame_bytes: free.frame_bytes }
}
