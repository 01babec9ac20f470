//! Turns one line about an ALU operation into cases for its encodings, operand kinds and modifiers.
//!
//! A row has mnemonics, a signature and a formula. The signature lists the result's type and then the sources'; `T` is
//! the last type in the mnemonic, and `W` an unsigned integer as wide. It may also hold:
//!
//! | word | meaning |
//! |---|---|
//! | `#u32` | a source that must be a constant |
//! | `truth` | as the result: a lane mask, or SCC |
//! | `flag`, `vcc` | reads a lane mask or SCC; reads VCC without naming it |
//! | `carry` | also writes a lane mask or SCC: whether the result overflows, unless the formula gives a flag |
//! | `nonzero` | sets SCC if the result is not zero |
//! | `clamp` | an integer result saturates under the clamp modifier |
//! | `noclamp` | a float result ignores the clamp modifier |
//! | `each` | the formula takes one source at a time, and gives one element of the result for it |
//! | `~` | within 1 ULP |
//! | `neg_lo:[1,0,0]` | a modifier that is always there |
//!
//! Integers are exact in a formula and wrap afterwards; floats are computed in `f64` and rounded afterwards.

mod dpp;
mod form;
mod model;

pub use model::{In, Out};

use self::form::Form;
use crate::harness::{Cases, Type, seeded};

pub type Formula = fn(&In) -> Out;

/// Adds rows written as `"mnemonics" "signature" => formula;`, where the formula reads the [`In`] named at the top.
macro_rules! rows {
    ($cases:ident, |$input:ident| $($names:literal $signature:literal => $formula:expr;)*) => {
        $($crate::alu::row($cases, $names, $signature, |$input| $formula.into());)*
    };
}
pub(crate) use rows;

pub fn row(cases: &mut Cases, names: &str, signature: &str, formula: Formula) {
    for name in cases.names(names) {
        let operation = Operation::new(&name, signature, formula);
        if name.starts_with("v_dual_") {
            form::add_pairs(cases, &operation);
        } else if !cases.target.flushes || operation.has_singles() {
            let forms = Form::all(&operation, cases.target, &mut seeded(&format!("{name}{}", cases.target)));
            forms.into_iter().enumerate().for_each(|(number, form)| form.add(cases, number != 0));
        }
    }
}

#[derive(Clone)]
struct Operation {
    name: String,
    /// `None` for a truth value.
    result: Option<Type>,
    /// Each with whether it must be a constant.
    sources: Vec<(Type, bool)>,
    words: Vec<String>,
    formula: Formula,
}

impl Operation {
    fn new(name: &str, signature: &str, formula: Formula) -> Self {
        let own = name.rsplit('_').find(|word| Type::parse(word).is_some()).unwrap_or("b32");
        let signature = signature.replace('T', own).replace('W', &format!("u{}", Type::named(own).bits));
        let (result, rest) = signature.split_once(' ').unwrap_or((&signature, ""));
        let mut operation =
            Self { name: name.into(), result: Type::parse(result), sources: vec![], words: vec![], formula };
        for word in rest.split_whitespace() {
            match Type::parse(word.trim_start_matches('#')) {
                Some(ty) => operation.sources.push((ty, word.starts_with('#'))),
                None => operation.words.push(word.into()),
            }
        }
        operation
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn has_singles(&self) -> bool {
        self.sources.iter().map(|&(ty, _)| ty).chain(self.result).any(is_single)
    }

    fn is_scalar(&self) -> bool {
        self.name.starts_with("s_") || self.name.starts_with("v_s_")
    }

    /// Whether it works on two elements at once.
    fn is_packed(&self) -> bool {
        self.name.starts_with("v_pk_")
    }

    /// Whether the old result is an operand.
    fn accumulates(&self) -> bool {
        ["mac_", "acc_", "c_f32_f16", "c_i32_", "accum"].iter().any(|part| self.name.contains(part))
    }
}

fn is_single(ty: Type) -> bool {
    ty.is_arithmetic() && ty.bits == 32
}
