//! Ways round two faults of the PTX compiler in driver 580 and CUDA 13.0. Inline assembly keeps LLVM from undoing them.

use anyhip_ir::{Binary, Compound, FloatCondition, Op, Type, Unary, Value};

use super::thread::{Reach, Thread};
use crate::writer::{I1, Operand};

impl Thread<'_> {
    /// The same bits, from an integer instruction. When a store is narrower than a register that a float operation
    /// wrote, the compiler in driver 580 stores the float converted to an integer, not its low bits.
    pub fn as_integer(&self, x: Operand) -> Operand {
        self.assembly("prmt.b32 $0, $1, 0, 0x3210;", 1, &[(x, "r")], Reach::Operands)[0]
    }

    /// An ordered comparison, as the opposite of an unordered one, where the driver's compiler might get it wrong:
    /// knowing the sign of `|x|`, of `ex2` or of a maximum of those, it decides `|x| >= 0` and forgets NaN.
    pub fn guarded_comparison(&self, value: Value, args: &[Operand]) -> Option<Operand> {
        let inst = &self.function[value];
        let Op::FCompare(condition) = inst.op else { return None };
        let includes = |outcome| condition.includes(outcome);
        let opposite = match (includes(FloatCondition::LESS), includes(FloatCondition::GREATER)) {
            _ if includes(FloatCondition::UNORDERED) => return None,
            (true, false) => {
                if includes(FloatCondition::EQUAL) {
                    "gtu"
                } else {
                    "geu"
                }
            }
            (false, true) => {
                if includes(FloatCondition::EQUAL) {
                    "ltu"
                } else {
                    "leu"
                }
            }
            _ => return None,
        };
        let may_have_known_sign = |&arg: &Value| {
            use Binary::{And, FMax, FMin, Or};
            matches!(
                self.function[arg].op,
                Op::Unary(Unary::FAbs | Unary::FNeg)
                    | Op::Binary(And | Or | FMin | FMax)
                    | Op::Compound(Compound::Exp2)
                    | Op::Select
                    | Op::Phi
            )
        };
        (self.function[inst.args[0]].ty == Type::B32 && inst.args.iter().any(may_have_known_sign)).then(|| {
            let [x, y] = [args[0], args[1]].map(|arg| self.arithmetic().float(arg));
            let code = format!("setp.{opposite}.f32 $0, $1, $2; not.pred $0, $0;");
            self.w
                .value(I1, format_args!(r#"call i1 asm "{code}", "=b,f,f"({x}, {y}) nounwind willreturn memory(none)"#))
        })
    }
}
