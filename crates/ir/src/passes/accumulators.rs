//! Keeps the sums of matrix products in a back end's tiles from one product to the next, and round loops.
//!
//! Each product, and each set of phis that one adds to, gets a twin that works on tiles. Any other use of the originals
//! then reads the twin, untiled outside as many loops as it can be, and the originals die.

use rustc_hash::FxHashMap;

use crate::{
    Block, Build, Builder, Function, Layout, Op, Product, Stage, Type, Value,
    analysis::{Dominators, Loops},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Start(Block),
    Before(Value),
    After(Value),
    End(Block),
}

struct Twin {
    product: Product,
    words: Vec<Value>,
    home: Block,
    /// Where its words can first be used.
    ready: Place,
}

struct Tiling {
    b: Builder,
    homes: cranelift_entity::SecondaryMap<Value, Block>,
    twins: Vec<Twin>,
    of_product: FxHashMap<Value, usize>,
    of_phis: FxHashMap<(Shape, Vec<Value>), usize>,
    /// Twins of phis that have no operands yet, with the originals.
    incomplete: Vec<(usize, Vec<Value>)>,
    inserted: FxHashMap<Place, Vec<Value>>,
}

type Shape = (u8, Layout);

fn shape(product: Product) -> Shape {
    (product.size, product.layout)
}

pub fn tile_accumulators(function: Function) -> Function {
    let product_of =
        |value: Value| if let Op::Matrix(it, Stage::Whole) = function[value].op { Some((value, it)) } else { None };
    let products: Vec<(Value, Product)> = function.values().filter_map(product_of).collect();
    if products.is_empty() {
        return function;
    }
    let mut tiling = Tiling {
        homes: function.homes(),
        b: Builder::new(function),
        twins: Vec::new(),
        of_product: FxHashMap::default(),
        of_phis: FxHashMap::default(),
        incomplete: Vec::new(),
        inserted: FxHashMap::default(),
    };
    for &(value, product) in &products {
        let (args, ready) = (tiling.b.function()[value].args.clone(), Place::After(value));
        let words = tiling.insert(ready, product, Stage::Tiled, &args);
        tiling.of_product.insert(value, tiling.twins.len());
        tiling.twins.push(Twin { product, words, home: tiling.homes[value], ready });
    }
    for &(value, product) in &products {
        let (mut args, twin) = (tiling.b.function()[value].args.clone(), tiling.inserted[&Place::After(value)][0]);
        let addends = args.drain(2 * product.factor_words()..).collect();
        args.extend(tiling.tiled(product, addends, Place::Before(value)));
        tiling.b.function_mut()[twin].args = args;
    }
    tiling.complete_phis();
    tiling.splice();
    tiling.untile_other_uses();
    tiling.splice();
    let mut function = tiling.b.finish();
    function.remove_unused();
    function
}

impl Tiling {
    /// Gives the words of its result.
    fn insert(&mut self, place: Place, product: Product, stage: Stage, args: &[Value]) -> Vec<Value> {
        let count = product.sum_words(self.b.function().wave) as u8;
        let result = self.b.create(Op::Matrix(product, stage), Type::Words(count), args);
        let words: Vec<Value> = (0..count).map(|word| self.b.create(Op::Extract(word), Type::B32, &[result])).collect();
        self.inserted.entry(place).or_default().extend([result].iter().chain(&words));
        words
    }

    /// The twin and the word that a product's result has become.
    fn result_twin(&self, value: Value) -> Option<(usize, usize)> {
        let inst = &self.b.function()[value];
        let Op::Extract(word) = inst.op else { return None };
        Some((*self.of_product.get(&inst.args[0])?, word.into()))
    }

    fn tiled(&mut self, product: Product, words: Vec<Value>, place: Place) -> Vec<Value> {
        let home = self.homes[words[0]];
        if let Some((twin, _)) = self.result_twin(words[0])
            && shape(self.twins[twin].product) == shape(product)
            && words.iter().enumerate().all(|(index, &word)| self.result_twin(word) == Some((twin, index)))
        {
            return self.twins[twin].words.clone();
        }
        if words.iter().all(|&word| word == words[0] && self.b.constant_of(word).is_some()) {
            return words;
        }
        if !words.iter().all(|&word| self.b.function()[word].op == Op::Phi && self.homes[word] == home) {
            return self.insert(place, product, Stage::Tile, &words);
        }
        let twin = *self.of_phis.entry((shape(product), words.clone())).or_insert_with(|| {
            let phis = words.iter().map(|_| self.b.phi(home, Type::B32)).collect();
            self.twins.push(Twin { product, words: phis, home, ready: Place::Start(home) });
            self.incomplete.push((self.twins.len() - 1, words));
            self.twins.len() - 1
        });
        self.twins[twin].words.clone()
    }

    fn complete_phis(&mut self) {
        while let Some((twin, originals)) = self.incomplete.pop() {
            let Twin { product, home, .. } = self.twins[twin];
            let sources = self.b.function()[home].predecessors.clone();
            for (edge, from) in sources.into_iter().enumerate() {
                let words = originals.iter().map(|&phi| self.b.function()[phi].args[edge]).collect();
                for (word, &phi) in
                    self.tiled(product, words, Place::End(from)).into_iter().zip(&self.twins[twin].words)
                {
                    self.b.function_mut()[phi].args.push(word);
                }
            }
        }
    }

    fn untile_other_uses(&mut self) {
        let function = self.b.function().clone();
        let dominators = Dominators::new(&function);
        let loops = Loops::new(&function, &dominators);
        let phis = self
            .of_phis
            .iter()
            .flat_map(|((_, phis), &twin)| phis.iter().copied().zip((0..).map(move |word| (twin, word))));
        let phis: FxHashMap<Value, (usize, usize)> = phis.collect();
        let mut untiled = FxHashMap::default();
        for (block, data) in &function.blocks {
            for (user, inst) in data.values().map(|user| (user, &function[user])) {
                for (index, &arg) in inst.args.iter().enumerate() {
                    let Some((twin, word)) = self.result_twin(arg).or(phis.get(&arg).copied()) else { continue };
                    let Twin { product, home, ready, .. } = self.twins[twin];
                    let site = if inst.op == Op::Phi { data.predecessors[index] } else { block };
                    let above = |&block: &Block| dominators.parent(block).filter(|_| block != home);
                    let sites = std::iter::successors(Some(site), above);
                    let site = sites.min_by_key(|&site| (loops.depth(site), dominators.rank(site))).unwrap_or(home);
                    let place = if site == home { ready } else { Place::Start(site) };
                    let words = untiled
                        .entry((twin, site))
                        .or_insert_with(|| self.insert(place, product, Stage::Untile, &self.twins[twin].words.clone()));
                    self.b.function_mut()[user].args[index] = words[word];
                }
            }
        }
        // A twin now follows its original, so what is to follow the twin goes after its last word.
        for twin in self.twins.iter().filter(|twin| matches!(twin.ready, Place::After(_))) {
            let values = self.inserted.remove(&twin.ready).unwrap_or_default();
            self.inserted.insert(Place::After(twin.words[twin.words.len() - 1]), values);
        }
    }

    fn splice(&mut self) {
        let mut take = |place| self.inserted.remove(&place).unwrap_or_default();
        for (block, data) in &mut self.b.function_mut().blocks {
            let mut body = take(Place::Start(block));
            for &value in &data.body {
                body.extend(take(Place::Before(value)).into_iter().chain([value]).chain(take(Place::After(value))));
            }
            body.extend(take(Place::End(block)));
            data.body = body;
        }
    }
}
