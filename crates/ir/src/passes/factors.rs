//! Loads the factors of matrix products straight into the lanes where a tensor core takes them.
//!
//! A lane needs a word that another lane holds. If that word comes from memory by way of lane-wise operations, the lane
//! can do what the other did: the same operations, with the other's number for its own. Which of the other's words it
//! needs depends on its place among four neighbours, so four values are followed back at once, as long as they are alike.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Access, Block, Build, Builder, Function, Input, Op, Product, Space, Stage, Type, Value,
    analysis::{Uniformity, reverse_postorder},
};

/// A factor that depends on more values than this is shuffled into place.
const MOST_STEPS: usize = 1000;

/// The value that is wanted by each of four neighbouring lanes.
type Quad = [Value; 4];

enum Step {
    Keep,
    Lane,
    /// The same operation or phi on each of these.
    Alike(Vec<Quad>),
    Load(Fetch),
    /// Each is worked out by itself.
    Choose,
}

#[derive(Clone, Copy)]
struct Fetch {
    loads: Quad,
    masks: Quad,
    bases: Quad,
    offsets: [u64; 4],
    /// Of what is loaded, from the offsets.
    bytes: u8,
    word: u8,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// Rises along every chain of dominance.
    rank: u32,
    /// Equal for values of one block with no effect between them.
    epoch: u32,
}

struct Fetcher<'a> {
    old: &'a Function,
    b: Builder,
    uniformity: Uniformity,
    homes: SecondaryMap<Value, Block>,
    places: SecondaryMap<Value, Place>,
    /// Whose number each lane takes for its own, by the kind of product and the word.
    sources: FxHashMap<(Product, u32), Value>,
    made: FxHashMap<(Quad, Value), Value>,
    loaded: FxHashMap<(Quad, [u64; 4], Value), Vec<Value>>,
    /// New instructions, by the old one that they follow. Those that follow none start the function.
    inserted: FxHashMap<Option<Value>, Vec<Value>>,
}

pub fn fetch_factors(old: &Function) -> Function {
    let mut places: SecondaryMap<Value, Place> = SecondaryMap::new();
    let mut place = Place::default();
    for block in reverse_postorder(old) {
        place.epoch += 1;
        for value in old[block].values() {
            place = Place { rank: place.rank + 1, epoch: place.epoch + u32::from(old[value].op.has_effect()) };
            places[value] = place;
        }
    }
    let (b, uniformity, homes) = (Builder::new(old.clone()), Uniformity::new(old), old.homes());
    let (sources, made, loaded, inserted) = Default::default();
    let mut fetcher = Fetcher { old, b, uniformity, homes, places, sources, made, loaded, inserted };
    for value in old.values() {
        let Op::Matrix(product, Stage::Whole) = old[value].op else { continue };
        for side in [0, 1].map(|side| side * product.factor_words()..(side + 1) * product.factor_words()) {
            if let Some(words) = fetcher.factor(product, &old[value].args[side.clone()]) {
                fetcher.b.function_mut()[value].args[side].copy_from_slice(&words);
            }
        }
    }

    let (mut new, mut inserted) = (fetcher.b.finish(), fetcher.inserted);
    let mut take = |anchor| inserted.remove(&anchor).unwrap_or_default();
    for (block, data) in &old.blocks {
        let mut body = if block == Function::ENTRY { take(None) } else { Vec::new() };
        data.phis.iter().for_each(|&phi| body.extend(take(Some(phi))));
        data.body.iter().for_each(|&value| body.extend([value].into_iter().chain(take(Some(value)))));
        new[block].body = body;
    }
    new
}

impl Fetcher<'_> {
    /// Words that are equal to these, by way of [`Stage::Spread`].
    fn factor(&mut self, product: Product, words: &[Value]) -> Option<Vec<Value>> {
        let run = product.depth_words() / 4;
        let count = product.fragment_words(self.old.wave) as u32;
        let quad = |word: u32| [0, 1, 2, 3].map(|lane| words[(lane * run + word % run) as usize % words.len()]);
        if words.len() < 2 || !self.can_follow((0..run).map(quad).collect(), run) {
            return None;
        }
        let mut fragment = Vec::new();
        for word in 0..count {
            let source = self.source(product, word / run);
            fragment.push(self.gather(quad(word), source, run));
        }
        Some(self.after(self.latest(words), |b| {
            let spread = b.push(Op::Matrix(product, Stage::Spread), Type::Words(words.len() as u8), &fragment);
            (0..words.len() as u8).map(|word| b.push(Op::Extract(word), Type::B32, &[spread])).collect()
        }))
    }

    /// The lane that has the words which each lane needs of one of its rows.
    fn source(&mut self, product: Product, row: u32) -> Value {
        if let Some(&source) = self.sources.get(&(product, row)) {
            return source;
        }
        let (size, halves) = (u32::from(product.size), self.old.wave.lanes() / 32);
        let source = self.after(None, |b| {
            let field = |from: u32, mask: u32| b.and(b.shr_u(b.input(Input::Lane), b.u32(from)), b.u32(mask));
            let group = b.shr_u(b.mul(field(0, 3), b.u32(product.groups.into())), b.u32(2));
            let parts = [(field(2, 7), size / 8), (field(5, halves - 1), size / 16), (group, size)];
            parts.into_iter().fold(b.u32(row), |sum, (part, weight)| b.or(sum, b.mul(part, b.u32(weight))))
        });
        *self.sources.entry((product, row)).or_insert(source)
    }

    fn can_follow(&self, data: Vec<Quad>, run: u32) -> bool {
        let mut work: Vec<(Quad, bool)> = data.into_iter().map(|quad| (quad, true)).collect();
        let mut seen = FxHashSet::default();
        while let Some((quad, is_data)) = work.pop() {
            match self.step(quad, run) {
                _ if !seen.insert((quad, is_data)) => {}
                Some(Step::Keep | Step::Lane) => {}
                Some(Step::Alike(operands)) => work.extend(operands.into_iter().map(|it| (it, is_data))),
                Some(Step::Load(fetch)) => work.extend([(fetch.masks, false), (fetch.bases, false)]),
                // Working out four words to keep one would cost more than shuffles.
                Some(Step::Choose) if !is_data || quad.iter().all(|&it| self.uniformity.is_uniform(it)) => {
                    work.extend(quad.map(|value| ([value; 4], false)));
                }
                Some(Step::Choose) | None => return false,
            }
        }
        seen.len() <= MOST_STEPS
    }

    /// A lane needs `run` neighbouring words of a row.
    fn step(&self, quad: Quad, run: u32) -> Option<Step> {
        let (old, first) = (self.old, &self.old[quad[0]]);
        let is_one = quad.iter().all(|&value| value == quad[0]);
        if quad.iter().any(|&value| self.uniformity.is_uniform(value)) {
            return Some(if is_one { Step::Keep } else { Step::Choose });
        }
        let is_alike = quad.iter().all(|&value| {
            (old[value].op, old[value].ty) == (first.op, first.ty)
                && (first.op != Op::Phi || self.homes[value] == self.homes[quad[0]])
                && first.args.iter().map(|&arg| old[arg].ty).eq(old[value].args.iter().map(|&arg| old[arg].ty))
        });
        let is_lane_wise = match first.op {
            Op::Input(_) | Op::LaneBit | Op::Extract(_) => false,
            op => op == Op::Phi || (op.is_pure() && !op.crosses_lanes()),
        };
        match self.fetch(quad, run) {
            Some(fetch) => Some(Step::Load(fetch)),
            None if is_alike && is_lane_wise => {
                Some(Step::Alike((0..first.args.len()).map(|index| quad.map(|it| old[it].args[index])).collect()))
            }
            None if is_one => (first.op == Op::Input(Input::Lane)).then_some(Step::Lane),
            None => Some(Step::Choose),
        }
    }

    /// One load that can stand for the four that these words come from.
    fn fetch(&self, quad: Quad, run: u32) -> Option<Fetch> {
        let old = self.old;
        let parts = quad.map(|it| if let Op::Extract(word) = old[it].op { (old[it].args[0], word) } else { (it, 0) });
        let loads = parts.map(|(load, _)| load);
        let Op::Load(access @ Access { space: Space::Global | Space::Lds, coherent: false, .. }) = old[loads[0]].op
        else {
            return None;
        };
        let is_like_first =
            |&load: &Value| old[load].op == Op::Load(access) && self.places[load].epoch == self.places[loads[0]].epoch;
        if !loads.iter().all(is_like_first) {
            return None;
        }
        let word = parts[0].1 % run as u8;
        let is_run = access.words().is_multiple_of(run as usize) && parts.iter().all(|it| it.1 % run as u8 == word);
        let (bytes, word) = if is_run { (access.bytes.min(4 * run as u8), word) } else { (access.bytes.min(4), 0) };
        let addresses = loads.map(|load| old.split_offset(old[load].args[1]));
        let offsets = [0, 1, 2, 3].map(|it| addresses[it].1.wrapping_add(4 * u64::from(parts[it].1 - word)));
        let (masks, bases) = (loads.map(|load| old[load].args[0]), addresses.map(|(base, _)| base));
        Some(Fetch { loads, masks, bases, offsets, bytes, word })
    }

    /// What the `source` lane has for the value that each lane wants.
    fn gather(&mut self, quad: Quad, source: Value, run: u32) -> Value {
        if let Some(&made) = self.made.get(&(quad, source)) {
            return made;
        }
        let (first, anchor) = (&self.old[quad[0]], self.latest(&quad));
        let made = match self.step(quad, run).expect("it was followed before") {
            Step::Keep => quad[0],
            Step::Lane => source,
            Step::Alike(operands) if first.op == Op::Phi => {
                let phi = self.b.phi(self.homes[quad[0]], first.ty);
                self.made.insert((quad, source), phi);
                let args = operands.into_iter().map(|operand| self.gather(operand, source, run)).collect();
                self.b.function_mut()[phi].args = args;
                phi
            }
            Step::Alike(operands) => {
                let args: Vec<Value> = operands.into_iter().map(|it| self.gather(it, source, run)).collect();
                self.after(anchor, |b| b.push(first.op, first.ty, &args))
            }
            Step::Load(fetch) => self.load(fetch, source, run),
            Step::Choose => {
                let each = quad.map(|value| self.gather([value; 4], source, run));
                self.after(anchor, |b| choose(b, each))
            }
        };
        *self.made.entry((quad, source)).or_insert(made)
    }

    fn load(&mut self, fetch: Fetch, source: Value, run: u32) -> Value {
        let (mask, base) = (self.gather(fetch.masks, source, run), self.gather(fetch.bases, source, run));
        let key = (fetch.loads, fetch.offsets, source);
        if let Some(&word) = self.loaded.get(&key).and_then(|words| words.get(usize::from(fetch.word))) {
            return word;
        }
        let (space, least) = (self.old[fetch.loads[0]].op.space().expect("a load has one"), fetch.offsets[0]);
        let words = self.after(self.latest(&fetch.loads), |b| {
            let own = choose(b, fetch.offsets.map(|offset| b.like(base, offset.wrapping_sub(least))));
            b.load(Access::new(space, fetch.bytes), mask, b.add(b.add(base, own), b.like(base, least)))
        });
        self.loaded.entry(key).insert_entry(words).get()[usize::from(fetch.word)]
    }

    fn latest(&self, values: &[Value]) -> Option<Value> {
        values.iter().copied().max_by_key(|&value| self.places[value].rank)
    }

    /// Builds instructions that follow `anchor`, and those that were put there before.
    fn after<T>(&mut self, anchor: Option<Value>, build: impl FnOnce(&Builder) -> T) -> T {
        let start = self.b.function()[Function::ENTRY].body.len();
        let result = build(&self.b);
        self.inserted.entry(anchor).or_default().extend(self.b.function_mut()[Function::ENTRY].body.drain(start..));
        result
    }
}

/// Each lane's own of the four.
fn choose(b: &Builder, quad: Quad) -> Value {
    let pick = |bit, clear, set| b.select(b.eq(b.and(b.input(Input::Lane), b.u32(bit)), b.u32(0)), clear, set);
    pick(2, pick(1, quad[0], quad[1]), pick(1, quad[2], quad[3]))
}
