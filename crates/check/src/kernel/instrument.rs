//! Puts probes in a function.

use anyhip_ir::{
    Access, Build, Builder, Function, Inst, Op, Scope, Space, Type, Value,
    analysis::{Uniformity, reverse_postorder},
};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{
    Action, MOST_BYTES, Site, Task,
    signals::{Listening, Signals},
    tickets::Tickets,
    used::Used,
};

/// The tasks that any number of probes share come first.
const SHARED: [Task; 5] =
    [Task::Use { copied: false }, Task::Use { copied: true }, Task::Fence, Task::Yield, Task::Deposit];
const FENCE: u32 = 2;
const YIELD: u32 = 3;
const DEPOSIT: u32 = 4;

/// A function that is not `checked` gets only the probes that make its global accesses.
pub fn instrument(function: Function, checked: bool) -> (Function, Vec<Task>, Listening) {
    let (uniformity, used, signals) = (Uniformity::new(&function), Used::new(&function), Signals::new(&function));
    let (order, builder) = (reverse_postorder(&function), Builder::new(function));
    let mut instrumenter = Instrumenter {
        b: &builder,
        checked,
        uniformity,
        used,
        signals,
        tickets: Tickets::new(&builder, checked),
        tasks: SHARED.into(),
        loaded: FxHashMap::default(),
        copies: EntitySet::new(),
        replaced: SecondaryMap::new(),
    };
    for block in order {
        instrumenter.tickets.start_block(block);
        let phis = builder.function()[block].phis.clone();
        phis.into_iter().for_each(|phi| instrumenter.hand_in_if_steering(phi));
        let body = std::mem::take(&mut builder.function_mut()[block].body);
        body.into_iter().for_each(|value| instrumenter.add(value));
    }
    let Instrumenter { tickets, tasks, signals, replaced, .. } = instrumenter;
    tickets.finish();
    let mut function = builder.finish();
    function.map_uses(|value| replaced[value].unwrap_or(value));
    (function, tasks, signals.listening)
}

/// A word that a load gives, unless the load itself stays to give it, and its ticket.
type Loaded = (Option<Value>, Value);

struct Instrumenter<'a> {
    b: &'a Builder,
    checked: bool,
    uniformity: Uniformity,
    used: Used,
    signals: Signals,
    tickets: Tickets<'a>,
    tasks: Vec<Task>,
    /// For loads of several words.
    loaded: FxHashMap<Value, Vec<Loaded>>,
    /// Words just as they were loaded.
    copies: EntitySet<Value>,
    replaced: SecondaryMap<Value, Option<Value>>,
}

impl Instrumenter<'_> {
    fn keep(&self, value: Value) {
        self.b.function_mut()[self.b.block()].body.push(value);
    }

    fn probe(&self, number: u32, uniform: bool, args: &[Value], results: usize) -> Vec<Value> {
        let ty = [Type::Void, Type::B32].get(results).copied().unwrap_or(Type::Words(results as u8));
        let probe = self.b.append(self.b.block(), Op::Probe { number, uniform }, ty, args);
        let word = |word| if results == 1 { probe } else { self.b.push(Op::Extract(word), Type::B32, &[probe]) };
        (0..results as u8).map(word).collect()
    }

    fn hand_in(&self, mask: Option<Value>, ticket: Option<Value>, copied: bool) {
        let (b, Some(ticket)) = (self.b, ticket) else { return };
        let has_one = b.ne(ticket, b.u32(0));
        self.probe(copied.into(), false, &[mask.map_or(has_one, |mask| b.and(mask, has_one)), ticket], 0);
    }

    fn hand_in_if_steering(&mut self, value: Value) {
        let ticket = self.tickets.take_if_steering(value);
        self.hand_in(None, ticket, false);
    }

    fn add(&mut self, value: Value) {
        let inst = self.b.function()[value].clone();
        self.b.set_origin(inst.origin);
        match inst.op {
            op if op.space().is_some_and(|space| self.checked || space == Space::Global) => self.access(value, &inst),
            Op::Extract(word) if let Some(words) = self.loaded.get(&inst.args[0]) => {
                self.deliver(value, words[usize::from(word)])
            }
            Op::Fence(Scope::Device | Scope::System) | Op::Yield => {
                self.probe(if inst.op == Op::Yield { YIELD } else { FENCE }, true, &[self.b.bool(true)], 0);
                self.keep(value);
            }
            op => {
                self.keep(value);
                if op.is_pure() {
                    self.tickets.follow(value);
                }
            }
        }
        self.hand_in_if_steering(value);
    }

    fn deliver(&mut self, value: Value, (word, ticket): Loaded) {
        if word.is_none() {
            self.keep(value);
        }
        self.replaced[value] = word;
        self.copies.insert(value);
        if self.checked {
            self.tickets.give(value, ticket);
        }
    }

    fn access(&mut self, value: Value, inst: &Inst) {
        let (b, mask, address) = (self.b, inst.args[0], inst.args[1]);
        let (action, Access { space, bytes, .. }) = match inst.op {
            Op::Load(access) => (Action::Load, access),
            Op::Store(access) => (Action::Store, access),
            Op::Atomic(space, op) => (Action::Atomic(op), Access::new(space, inst.ty.bits() as u8 / 8)),
            _ => unreachable!("it touches memory"),
        };
        let is_copy = |&word: &Value| action == Action::Store && self.copies.contains(word);
        // Staging a value in LDS is not yet a use of it.
        let (deposited, used) = inst.args[2..].split_at(if (space, action) == (Space::Lds, Action::Store) {
            inst.args.len() - 2
        } else {
            0
        });
        let (copied, computed): (Vec<_>, Vec<_>) = used.iter().copied().partition(is_copy);
        let ticket = self.tickets.of(&[&[address][..], &computed].concat());
        self.hand_in(Some(mask), ticket, false);
        // One bad word must not hide behind another that a copy may have.
        for word in copied {
            let ticket = self.tickets.of(&[word]);
            self.hand_in(Some(mask), ticket, true);
        }

        let split = |&arg: &Value| if b.ty(arg) == Type::B64 { vec![b.low(arg), b.high(arg)] } else { vec![arg] };
        let has_words = space == Space::Global || (space, action) == (Space::Lds, Action::Store);
        let words: Vec<_> = inst.args[2..].iter().filter(|_| has_words).flat_map(split).collect();
        let uniform = !matches!(action, Action::Atomic(_))
            && [address].iter().chain(&words).all(|&arg| self.uniformity.is_uniform(arg));
        let (used, mut loaded) = (self.used.bytes(&b.function(), value), Vec::new());
        for start in (0..bytes).step_by(MOST_BYTES.into()) {
            let bytes = MOST_BYTES.min(bytes - start);
            let count = usize::from(bytes).div_ceil(4);
            let used = (used >> start & ((1 << bytes) - 1)) as u16;
            let (marked, listens) = (self.signals.is_marked(value), self.signals.listens(value));
            self.tasks.push(Task::Access(Site { origin: inst.origin, action, space, bytes, used, marked, listens }));
            let address = if start == 0 { address } else { b.add(address, b.like(address, start.into())) };
            let operands =
                [mask, address].into_iter().chain(words.iter().copied().skip(usize::from(start) / 4).take(4));
            let given = if space == Space::Global && action != Action::Store { count } else { 0 };
            let tickets = if space != Space::Scratch && action == Action::Load { count } else { 0 };
            let results = self.probe(self.tasks.len() as u32 - 1, uniform, &Vec::from_iter(operands), given + tickets);
            loaded.extend((0..tickets).map(|word| (results[..given].get(word).copied(), results[given + word])));
            if let (Action::Atomic(_), &[low, ref high @ ..]) = (action, &results[..]) {
                self.replaced[value] = Some(high.first().map_or(low, |&high| b.pack(low, high)));
            }
        }
        for (offset, &word) in (0..).step_by(4).zip(deposited) {
            if let Some(ticket) = self.tickets.of(&[word]) {
                let has_one = b.and(mask, b.ne(ticket, b.u32(0)));
                self.probe(DEPOSIT, false, &[has_one, b.add(address, b.u32(offset)), ticket], 0);
            }
        }
        match loaded[..] {
            [only] if inst.ty == Type::B32 => return self.deliver(value, only),
            [] => {}
            _ => _ = self.loaded.insert(value, loaded),
        }
        if space != Space::Global {
            self.keep(value);
        }
    }
}
