//! Where lanes may run as independent threads, and where such threads must wait for each other.
//!
//! A region runs per lane if idle lanes need not ride along, and no lane in it can see another: through a cross-lane
//! operation, or through memory, where lockstep orders all lanes' accesses with no barrier.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Dominators, Masks, Uniformity,
    demand::Demands,
    records::later_fields,
    riding::{Region, is_idle_in},
};
use crate::{Block, Function, Input, Op, Space, Value};

/// Larger regions stay in lockstep, which bounds the work for deeply nested code.
const REGION_BLOCKS: usize = 200;

/// Of a grid-stride loop. A block that loads under this many masks is quickest with a thread's lanes side by side.
pub const TRIPS_AT_ONCE: usize = 4;

pub struct Independence {
    /// Blocks whose branch on `any(x)` may be each lane's own branch on `x`.
    per_lane: FxHashSet<Block>,
    /// Values that something other than such a branch uses.
    used: FxHashSet<Value>,
    meet_before: FxHashSet<Value>,
    meet_at_end: FxHashSet<Block>,
    later_fields: FxHashSet<Value>,
    detours: Vec<Detour>,
}

/// Blocks with one way in, and a loop among them, that each lane can go through alone and at any time.
pub struct Detour {
    /// The header of the loop if it is one of `blocks`, or else the block whose branch leads into them.
    pub start: Block,
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    pub join: Option<Block>,
    /// Values of `blocks` that are used after them, other than by the edges to `join`.
    pub results: FxHashSet<Value>,
}

impl Independence {
    pub fn new(function: &Function) -> Self {
        let mut masks = Masks::new(function);
        let later_fields = later_fields(function);
        let has_effect = |value: Value| function[value].op.has_effect();
        let mut regions =
            skippable(&mut masks, |region| is_self_contained(function, &later_fields, region), &has_effect);
        let used = keep_consistent(function, &mut regions);

        let per_lane = regions.iter().map(|region| region.branch).collect();
        let divergent = regions.iter().flat_map(|region| region.blocks.iter().copied()).collect();
        let (meet_before, meet_at_end) = Default::default();
        let mut independence =
            Self { per_lane, used, meet_before, meet_at_end, later_fields, detours: detours(function, regions) };
        independence.place_meetings(function, masks.dominators.order(), &divergent);
        independence
    }

    pub fn branches_per_lane(&self, block: Block) -> bool {
        self.per_lane.contains(&block)
    }

    /// False for an `any` that only such branches use. It must not be computed: some lanes may be elsewhere.
    pub fn needs_vote(&self, any: Value) -> bool {
        self.used.contains(&any)
    }

    /// Whether all lanes must have made their earlier accesses before any makes this one.
    pub fn meets_before(&self, access: Value) -> bool {
        self.meet_before.contains(&access)
    }

    /// The same, before the block's terminator.
    pub fn meets_at_end(&self, block: Block) -> bool {
        self.meet_at_end.contains(&block)
    }

    /// Whether this store and those just before it write different bytes in all lanes.
    pub fn continues_record(&self, store: Value) -> bool {
        self.later_fields.contains(&store)
    }

    /// They have no block in common.
    pub fn detours(&self) -> &[Detour] {
        &self.detours
    }

    fn place_meetings(&mut self, function: &Function, order: &[Block], divergent: &FxHashSet<Block>) {
        // What a lane may do from each divergent block until it is back in lockstep.
        let mut ahead: SecondaryMap<Block, Traffic> = SecondaryMap::new();
        let beyond = |ahead: &SecondaryMap<Block, Traffic>, block: Block| {
            function[block].terminator.successors().fold(Traffic::NONE, |all, next| all.with(ahead[next]))
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in order.iter().rev().filter(|&&block| divergent.contains(&block)) {
                let all = function[block]
                    .body
                    .iter()
                    .fold(beyond(&ahead, block), |all, &v| all.with(Traffic::of(function[v].op)));
                changed |= std::mem::replace(&mut ahead[block], all) != all;
            }
        }
        flow(function, order, |block, pending| {
            let in_lockstep = !divergent.contains(&block);
            let pending = through(function, block, pending, |access| {
                in_lockstep && !self.later_fields.contains(&access) && {
                    self.meet_before.insert(access);
                    true
                }
            });
            if in_lockstep && pending.conflicts_with(beyond(&ahead, block)) {
                self.meet_at_end.insert(block);
                return Traffic::NONE;
            }
            pending
        });
    }
}

/// Whether nothing that a lane does depends on which others are in its wave, or on its place there, but by way of the
/// operations that are `excused`.
pub fn are_lanes_unaware(function: &Function, excused: &[Op]) -> bool {
    let sees_wave = |op: Op| match op {
        _ if excused.contains(&op) => false,
        Op::Input(Input::Lane | Input::Wave) | Op::LaneBit | Op::Clock => true,
        _ => op.crosses_lanes() && op != Op::Any,
    };
    if function.contains(sees_wave) {
        return false;
    }
    // A lane's own address need not be valid where its wave would have stayed out.
    let uniformity = Uniformity::new(function);
    let acts = |value: Value| match function[value].op {
        Op::Load(_) => !uniformity.is_uniform(value),
        op => op.has_effect(),
    };
    let mut regions = skippable(&mut Masks::new(function), |_| true, &acts);
    keep_consistent(function, &mut regions).into_iter().all(|value| function[value].op != Op::Any)
}

/// The regions that idle lanes need not ride through, of those that `is_wanted` accepts.
fn skippable(masks: &mut Masks, is_wanted: impl Fn(&Region) -> bool, forbidden: &dyn Fn(Value) -> bool) -> Vec<Region> {
    let (function, demands) = (masks.function, Demands::new(masks));
    let post_dominators = Dominators::backward(function);
    let mut regions = Vec::new();
    for (block, data) in &function.blocks {
        if let Some(vote) = data.terminator.condition().filter(|&condition| function[condition].op == Op::Any)
            && let Some(region) = region(function, &masks.dominators, &post_dominators, block)
            && is_wanted(&region)
            && is_idle_in(masks, &demands, &region, function[vote].args[0], forbidden)
        {
            regions.push(region);
        }
    }
    regions
}

/// The largest regions that hold a loop which lanes leave by themselves.
fn detours(function: &Function, mut regions: Vec<Region>) -> Vec<Detour> {
    let is_loop = |region: &Region| region.blocks.contains(&region.branch);
    let exits: FxHashSet<Block> = regions.iter().filter(|it| is_loop(it)).map(|region| region.branch).collect();
    regions.retain(|region| {
        region.blocks.iter().any(|block| exits.contains(block))
            && region.blocks.iter().all(|&block| function.load_masks(block) < TRIPS_AT_ONCE)
    });
    regions.sort_by_key(|region| std::cmp::Reverse(region.blocks.len()));
    let mut owners: FxHashMap<Block, usize> = FxHashMap::default();
    let mut detours: Vec<Detour> = Vec::new();
    for region in regions {
        let start = if is_loop(&region) { region.blocks[0] } else { region.branch };
        let is_inside = |from: &Block| *from == start || region.blocks.contains(from);
        let has_one_way_in =
            region.blocks.iter().all(|&it| it == start || function[it].predecessors.iter().all(is_inside));
        let is_free = region.blocks.iter().chain([&start]).all(|block| !owners.contains_key(block))
            && detours.iter().all(|other| !is_inside(&other.start));
        if has_one_way_in && is_free {
            owners.extend(region.blocks.iter().map(|&block| (block, detours.len())));
            detours.push(Detour { start, blocks: region.blocks, join: region.join, results: FxHashSet::default() });
        }
    }
    let homes = function.homes();
    for (block, data) in &function.blocks {
        let on_edges =
            data.phis.iter().flat_map(|&phi| function[phi].args.iter().copied().zip(data.predecessors.iter().copied()));
        let operands = data.body.iter().flat_map(|&value| &function[value].args).copied();
        // A lane's own branch reads the operand of the vote.
        let condition =
            data.terminator.condition().map(|it| if function[it].op == Op::Any { function[it].args[0] } else { it });
        for (value, place) in operands.chain(condition).map(|value| (value, block)).chain(on_edges) {
            if let Some(&owner) = owners.get(&homes[value]).filter(|&owner| Some(owner) != owners.get(&place)) {
                detours[owner].results.insert(value);
            }
        }
    }
    detours
}

fn region(function: &Function, dominators: &Dominators, post_dominators: &Dominators, branch: Block) -> Option<Region> {
    let join = Some(post_dominators.parent(branch)?).filter(|join| join.index() < function.blocks.len());
    let mut blocks = FxHashSet::default();
    let mut work: Vec<Block> = function[branch].terminator.successors().collect();
    while let Some(block) = work.pop() {
        if Some(block) != join && blocks.insert(block) {
            work.extend(function[block].terminator.successors());
        }
        if blocks.len() > REGION_BLOCKS {
            return None;
        }
    }
    let mut blocks = Vec::from_iter(blocks);
    blocks.sort_unstable_by_key(|&block| dominators.rank(block));
    Some(Region { branch, blocks, join })
}

/// Votes are left to [`keep_consistent`], since those that become branches of single lanes go away.
fn is_self_contained(function: &Function, later_fields: &FxHashSet<Value>, region: &Region) -> bool {
    let is_private = |op: Op| match op {
        Op::Load(access) | Op::Store(access) => !access.coherent,
        Op::Clock => false,
        _ => op == Op::Any || !(op.crosses_lanes() || op.has_effect()),
    };
    let mut contained =
        region.blocks.iter().flat_map(|&block| &function[block].body).all(|&v| is_private(function[v].op));
    if contained {
        flow(function, &region.blocks, |block, pending| {
            through(function, block, pending, |access| {
                !later_fields.contains(&access) && std::mem::take(&mut contained)
            })
        });
    }
    contained
}

/// Drops regions that hold a vote of the whole wave, or that end inside a region they did not start in. Gives the
/// values that are used by something other than the branches of those that remain.
fn keep_consistent(function: &Function, regions: &mut Vec<Region>) -> FxHashSet<Value> {
    let operands: FxHashSet<Value> = function.values().flat_map(|value| function[value].args.iter().copied()).collect();
    loop {
        let per_lane: FxHashSet<Block> = regions.iter().map(|region| region.branch).collect();
        let mut votes = operands.clone();
        let in_lockstep = function.blocks.iter().filter(|&(block, _)| !per_lane.contains(&block));
        votes.extend(in_lockstep.filter_map(|(_, data)| data.terminator.condition()));
        let mut within: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for region in regions.iter() {
            region.blocks.iter().for_each(|&block| within[block].push(region.branch));
        }

        let count = regions.len();
        regions.retain(|region| {
            let mut values = region.blocks.iter().flat_map(|&block| &function[block].body);
            let encloses = |outer: &Block| *outer == region.branch || within[region.branch].contains(outer);
            !values.any(|&value| function[value].op == Op::Any && votes.contains(&value))
                && region.join.is_none_or(|join| within[join].iter().all(encloses))
        });
        if regions.len() == count {
            return votes;
        }
    }
}

/// Accesses made since the lanes last met, with a bit for global memory and one for LDS.
#[derive(Clone, Copy, Default, PartialEq)]
struct Traffic {
    reads: u8,
    writes: u8,
}

impl Traffic {
    const NONE: Self = Self { reads: 0, writes: 0 };

    fn of(op: Op) -> Self {
        let space = match op.space() {
            Some(Space::Global) => 1,
            Some(Space::Lds) => 2,
            _ => 0,
        };
        match op {
            Op::Load(access) if !access.coherent => Self { reads: space, writes: 0 },
            // One lane may fence, or poll a flag, on behalf of the whole wave.
            Op::Load(_) | Op::Fence(_) => Self { reads: 0, writes: 3 },
            _ => Self { reads: 0, writes: space },
        }
    }

    fn with(self, other: Self) -> Self {
        Self { reads: self.reads | other.reads, writes: self.writes | other.writes }
    }

    fn conflicts_with(self, next: Self) -> bool {
        (self.writes & (next.reads | next.writes)) | (self.reads & next.writes) != 0
    }
}

/// Carries pending traffic along the edges among `blocks` until it stops growing.
fn flow(function: &Function, blocks: &[Block], mut transfer: impl FnMut(Block, Traffic) -> Traffic) {
    let mut after: FxHashMap<Block, Traffic> = Default::default();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in blocks {
            let sources = function[block].predecessors.iter().filter_map(|from| after.get(from));
            let pending = transfer(block, sources.fold(Traffic::NONE, |all, &more| all.with(more)));
            let known = after.entry(block).or_default();
            changed |= std::mem::replace(known, known.with(pending)) != *known;
        }
    }
}

/// Calls `meet` at each access that conflicts with a pending one; it says whether the lanes meet there.
fn through(function: &Function, block: Block, mut pending: Traffic, mut meet: impl FnMut(Value) -> bool) -> Traffic {
    for &value in &function[block].body {
        let (op, traffic) = (function[value].op, Traffic::of(function[value].op));
        let met = op.suspends() || (pending.conflicts_with(traffic) && meet(value));
        pending = if met { traffic } else { pending.with(traffic) };
    }
    pending
}
