//! Replaces each mask by the oldest boolean that is known to equal it.
//!
//! After a divergent loop, EXEC is rebuilt from the lanes that left. This finds that it is the mask from before.

use super::tidy::Aliases;
use crate::{
    Builder, Function, Op, Type, Value,
    analysis::{Masks, Uniformity, formula::Formula},
};

pub fn recover_masks(function: Function) -> Function {
    let builder = Builder::new(function);
    let constants = [false, true].map(|value| builder.prepend(Op::Const(value.into()), Type::Bool));
    let mut function = builder.finish();

    let uniformity = Uniformity::new(&function);
    let mut masks = Masks::new(&function);
    let mut aliases = Aliases::default();
    for (block, data) in &function.blocks {
        let state = masks.state(block);
        let is_mask = |&&value: &&Value| function[value].ty == Type::Bool && !uniformity.is_uniform(value);
        for &value in data.body.iter().filter(is_mask).filter(|_| state != Formula::TRUE) {
            let entry_masks: Vec<Value> = masks.atoms(value).filter_map(|atom| masks.initial(atom)).collect();
            let operands = function[value].args.iter().filter(|&&arg| function[arg].ty == Type::Bool);
            let mut candidates = constants.iter().chain(&entry_masks).chain(operands);
            if let Some(&equal) =
                candidates.find(|&&other| masks.formulas.agree(state, masks.of(value), masks.of(other)))
            {
                aliases.set(value, equal);
            }
        }
    }
    function.map_uses(|value| aliases.resolve(value));
    function.tidy();
    function
}
