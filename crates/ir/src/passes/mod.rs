//! The passes, and the order they run in.

mod accumulators;
mod any_size;
mod broadcasts;
mod exponentials;
mod factors;
mod inductions;
mod lane_loops;
mod masks;
mod merges;
mod narrow_products;
mod scratch;
mod shared_loads;
mod simplify;
mod specialise;
mod strided_loops;
mod tails;
mod tidy;
mod usual_case;
mod votes;
mod yields;

use simplify::{Pairs, simplify};
pub use specialise::{Facts, KnownArgument};
pub use yields::{WaitingLoop, waiting_loops};

use crate::{
    Build, Compound, Function, Input, Op, Product, Type, WaveSize,
    analysis::are_lanes_unaware,
    expand::{expand, expand_products},
    rewrite,
};

/// Recovers what the compiler knew. Every engine starts from the result.
pub fn optimise(function: Function) -> Function {
    // The first round turns masks into booleans, and the second sees through the phis that this made trivial.
    let mut function = checked("masks", simplify(&simplify(&function, Pairs::Apart), Pairs::Apart));
    if scratch::can_promote_scratch(&function) {
        function = checked("scratch", simplify(&scratch::promote_scratch(function), Pairs::Apart));
    }
    if function.blocks.len() > 1 {
        function = checked("loop masks", simplify(&masks::recover_masks(function), Pairs::Apart));
        function = checked("votes", votes::settle_votes(&function));
    }
    function = checked("merges", merges::drop_merges(function));
    checked("pairs", simplify(&simplify(&function, Pairs::Apart), Pairs::Joined))
}

/// Optimises further for workgroups with no partial wave, where a write before any branch keeps nothing old.
pub fn assume_whole_waves(function: &Function) -> Function {
    let function = rewrite(function, |b, _, inst| (inst.op == Op::Input(Input::Live)).then(|| b.bool(true)));
    checked("whole waves", with_fewer_masks(&checked("tails", tails::join_tails(function))))
}

/// Gives waves whose lanes all pass the kernel's opening test their own copy of it, with no such mask. Given `facts`,
/// the copy is also for pitches that are round enough to align its accesses.
pub fn favour_usual_case(function: Function, facts: Option<&Facts>) -> Function {
    let both = usual_case::copy_for_usual_case(&function, facts);
    both.map_or(function, |both| with_fewer_masks(&checked("usual case", both)))
}

fn with_fewer_masks(function: &Function) -> Function {
    simplify(&merges::drop_merges(simplify(function, Pairs::Apart)), Pairs::Joined)
}

/// Whether the function, before it is specialised, would do the same in waves of twice the size.
pub fn suits_any_width(function: &Function) -> bool {
    may_join_waves(function, &[])
}

/// A wave64 that does what two of these wave32s do, before they are specialised. Shuffles stay in their half.
pub fn pair_waves(function: &Function) -> Option<Function> {
    may_join_waves(function, &[Op::Input(Input::Lane), Op::Shuffle]).then(|| {
        rewrite(&Function { wave: WaveSize::W64, ..function.clone() }, |b, _, inst| {
            let lane = |bits| b.and(b.input(Input::Lane), b.u32(bits));
            match inst.op {
                Op::Input(Input::Lane) => Some(lane(31)),
                Op::Shuffle => Some(b.shuffle(inst.args[0], b.or(lane(32), b.and(inst.args[1], b.u32(31))))),
                _ => None,
            }
        })
    })
}

fn may_join_waves(function: &Function, excused: &[Op]) -> bool {
    // A wave that waits for another would hold it up for ever.
    are_lanes_unaware(function, excused) && !yields::place_yields(function.clone()).contains(|op| op == Op::Yield)
}

/// Folds in what is known at launch.
pub fn specialise(function: &Function, facts: &Facts) -> Function {
    let widened = facts.any_size.then(|| any_size::for_any_size(function));
    let function = simplify(&specialise::apply_facts(widened.as_ref().unwrap_or(function), facts), Pairs::Joined);
    checked("specialise", simplify(&function, Pairs::Joined))
}

/// Prepares a function, optimised or literal, for the interpreter: no compound operation is left, and waiting loops
/// yield.
pub fn lower(function: &Function) -> Function {
    let mut function = expand_products(expand(function, |_, _| false), |_| false);
    function.tidy();
    checked("lower", yields::place_yields(broadcasts::protect_broadcasts(function)))
}

/// [`lower`] for compiled CPU code, where it pays to simplify the expansions and to keep counters scalar.
pub fn lower_for_vectors(
    function: &Function,
    keep: impl Fn(Compound, Type) -> bool,
    keep_product: impl Fn(Product) -> bool,
) -> Function {
    let function = inductions::split_inductions(expand_products(expand(function, keep), keep_product));
    let function = simplify(&narrow_products::narrow_products(&function), Pairs::Apart);
    let function = broadcasts::protect_broadcasts(shared_loads::expose_load_votes(function));
    checked("lower", yields::place_yields(function))
}

/// [`lower`] for a GPU's threads, which keeps the compound operations and products that it has instructions for.
pub fn lower_for_threads(
    function: &Function,
    keep: impl Fn(Compound, Type) -> bool,
    keep_product: impl Fn(Product) -> bool,
) -> Function {
    let function = expand(&exponentials::shorten_exponentials(&lane_loops::shorten_lane_loops(function)), keep);
    let mut function = simplify(&expand_products(function, keep_product), Pairs::Apart);
    if function.contains(|op| matches!(op, Op::Matrix(..))) {
        function = simplify(&checked("factors", factors::fetch_factors(&function)), Pairs::Apart);
    }
    let function = checked("accumulators", accumulators::tile_accumulators(function));
    let function = checked("strided loops", strided_loops::unroll_strided_loops(function));
    checked("lower", yields::place_yields(shared_loads::expose_load_votes(function)))
}

/// Debug builds verify each pass's result.
fn checked(pass: &str, function: Function) -> Function {
    if cfg!(debug_assertions)
        && let Err(error) = function.verify()
    {
        panic!("the pass \"{pass}\" broke {}: {error}", function.name);
    }
    function
}
