//! Memory ordering, which AMD's code spells in waits and cache instructions, as the IR's fences.
//!
//! An acquire invalidates a cache, and that becomes a fence where it stands. A release is often no more than a wait
//! for earlier stores, which barriers and ordinary loads need too. So a wait becomes a fence only where something that
//! can signal to another workgroup follows it, and the fence goes just before that.
//!
//! On gfx9 before gfx942, a release by a plain store looks like any store after a wait for a load. It is taken for a
//! release in a kernel that shows, by an acquire or a coherent load, that it talks to other workgroups.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
};

use anyhip_code_object::Family;
use anyhip_ir::{Block, Build, Builder, Function, Op, Scope, Type};
use rustc_hash::FxHashMap;

use crate::{step::Step, syntax::Modifier, table::Table, wave::Wave};

pub fn define(table: &mut Table) {
    let mut fence = |names, scope: fn(&Step) -> Scope| {
        table.define(names, move |step| {
            step.fence(scope(step));
            Ok(())
        });
    };
    fence("buffer_gl0_inv", |_| Scope::Workgroup);
    fence("buffer_gl1_inv buffer_wbinvl1{,_vol} s_gl1_inv s_dcache_{inv,wb} s_dcache_{inv,wb}_vol", |_| Scope::Device);
    fence("buffer_invl2", |_| Scope::System);
    fence("buffer_inv buffer_wbl2", |step| match (step.flag(Modifier::Sc1), step.flag(Modifier::Sc0)) {
        (true, false) => Scope::Device,
        (false, _) if step.family.has_architected_scratch() => Scope::Workgroup,
        _ => Scope::System,
    });
    fence("global_{inv,wb,wbinv}", |step| match step.value_of(Modifier::Scope) {
        0 | 1 => Scope::Workgroup,
        2 => Scope::Device,
        _ => Scope::System,
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A vector load from global memory or scratch.
    Load {
        coherent: bool,
    },
    /// To global memory.
    Store {
        coherent: bool,
    },
    ScratchStore,
    /// On global memory.
    Atomic {
        returns: bool,
    },
    /// An access to LDS, or a scalar load.
    OtherAccess,
    /// A wait that only a release or a barrier needs.
    WaitForStores,
    /// gfx9 has one counter for loads and stores. This waits for all but the latest few.
    WaitForAllBut(u32),
    /// A call or a return, around which compilers wait for everything.
    Call,
    Fence(Scope),
}

/// What may have happened on some path since the last device fence.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct History {
    stored: bool,
    updated: bool,
    /// Stores were waited for.
    drained: bool,
    /// Nothing but a release explains the wait. Before gfx942 and gfx12, the store that it guards is a plain one.
    released: bool,
    /// If a load may be unfinished, the fewest accesses that have followed it.
    after_load: Option<u32>,
}

impl History {
    /// Bounds how often a history can change.
    const LONGEST_COUNT: u32 = 15;

    fn either(self, other: Self) -> Self {
        Self {
            stored: self.stored | other.stored,
            updated: self.updated | other.updated,
            drained: self.drained | other.drained,
            released: self.released | other.released,
            after_load: self.after_load.into_iter().chain(other.after_load).min(),
        }
    }

    /// Tells whether a fence must come before the event. If the kernel `listens`, no load explains a wait.
    fn advance(&mut self, event: Event, listens: bool) -> bool {
        let needs_fence = match event {
            Event::Atomic { .. } | Event::Store { coherent: true } => self.drained,
            Event::Store { .. } => self.released,
            _ => false,
        };
        if needs_fence || matches!(event, Event::Fence(Scope::Device | Scope::System)) {
            *self = Self { after_load: self.after_load, ..Self::default() };
        }
        match event {
            Event::Store { .. } => self.stored = true,
            Event::Atomic { .. } => self.updated = true,
            Event::WaitForAllBut(0) if self.after_load.is_some() && !listens => self.drained |= self.stored,
            Event::WaitForAllBut(0) | Event::WaitForStores if self.stored || self.updated => {
                (self.drained, self.released) = (true, true);
            }
            Event::Call | Event::Fence(_) => self.released = false,
            _ => {}
        }
        self.after_load = match event {
            // A function starts with a wait for what its caller may be loading.
            Event::Load { .. } | Event::Atomic { returns: true } | Event::Call => Some(0),
            Event::Store { .. } | Event::ScratchStore | Event::Atomic { .. } => {
                self.after_load.map(|count| Self::LONGEST_COUNT.min(count + 1))
            }
            Event::WaitForAllBut(latest) => self.after_load.filter(|&count| count < latest),
            _ => self.after_load,
        };
        needs_fence
    }
}

pub struct Ordering {
    /// What a device fence becomes. Most families spell it as they do a fence for the system.
    outer_scope: Scope,
    has_plain_releases: bool,
    /// Each with the number of instructions before it in its block.
    events: RefCell<FxHashMap<Block, Vec<(usize, Event)>>>,
    /// The latest fence or barrier, if no access has followed it.
    fenced: Cell<Option<(Block, Scope)>>,
}

impl Ordering {
    pub fn new(family: Family) -> Self {
        let tells_them_apart = matches!(family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4 | Family::Rdna4);
        let outer_scope = if tells_them_apart { Scope::Device } else { Scope::System };
        let has_plain_releases = family.generation() < 10 && !family.has_architected_scratch();
        Self { outer_scope, has_plain_releases, events: RefCell::default(), fenced: Cell::new(None) }
    }

    /// Adds the fences for releases, once all blocks are built.
    pub fn place_fences(self, builder: &Builder) {
        let events = self.events.into_inner();
        let events_in = |block| events.get(&block).map_or(&[][..], Vec::as_slice);
        let waits = |&(_, event): &(usize, Event)| matches!(event, Event::WaitForAllBut(0) | Event::WaitForStores);
        if !events.values().flatten().any(waits) {
            return;
        }

        let listens = events.values().flatten().any(|(_, event)| {
            matches!(event, Event::Load { coherent: true } | Event::Fence(Scope::Device | Scope::System))
        });
        let listens = listens && self.has_plain_releases;
        let mut histories = FxHashMap::from_iter([(Function::ENTRY, History::default())]);
        let mut work = BTreeSet::from([Function::ENTRY]);
        while let Some(block) = work.pop_first() {
            let mut history = histories[&block];
            events_in(block).iter().for_each(|&(_, event)| _ = history.advance(event, listens));
            for successor in builder.function()[block].terminator.successors() {
                let new = histories.get(&successor).map_or(history, |old| old.either(history));
                if histories.insert(successor, new) != Some(new) {
                    work.insert(successor);
                }
            }
        }

        let blocks = builder.function().blocks.keys();
        for block in blocks {
            let mut history = histories.get(&block).copied().unwrap_or_default();
            let mut places = events_in(block).iter().filter(|&&(_, event)| history.advance(event, listens)).peekable();
            if places.peek().is_none() {
                continue;
            }
            let body = std::mem::take(&mut builder.function_mut()[block].body);
            for (index, value) in body.into_iter().enumerate() {
                if places.next_if(|place| place.0 == index).is_some() {
                    builder.set_origin(builder.function()[value].origin);
                    builder.append(block, Op::Fence(self.outer_scope), Type::Void, &[]);
                }
                builder.function_mut()[block].body.push(value);
            }
        }
    }
}

impl Wave {
    /// Called just before the event's operations are added.
    pub fn note(&self, event: Event) {
        let block = self.builder.block();
        if !matches!(event, Event::WaitForStores | Event::WaitForAllBut(_) | Event::Call | Event::Fence(_)) {
            self.ordering.fenced.set(None);
        }
        if event != Event::OtherAccess {
            let place = self.function()[block].body.len();
            self.ordering.events.borrow_mut().entry(block).or_default().push((place, event));
        }
    }

    pub fn fence(&self, scope: Scope) {
        let scope = if scope == Scope::Device { self.ordering.outer_scope } else { scope };
        let block = self.builder.block();
        self.note(Event::Fence(scope));
        if !self.ordering.fenced.get().is_some_and(|fenced| fenced.0 == block && fenced.1 >= scope) {
            self.effect(Op::Fence(scope));
            self.ordering.fenced.set(Some((block, scope)));
        }
    }

    pub fn barrier(&self) {
        self.note(Event::Fence(Scope::Workgroup));
        self.effect(Op::Barrier);
        self.ordering.fenced.set(Some((self.builder.block(), Scope::Workgroup)));
    }
}
