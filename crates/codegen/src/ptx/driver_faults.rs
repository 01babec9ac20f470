//! Ways round three faults of the PTX compiler in driver 580 and CUDA 13.0, in forms that LLVM cannot undo.

use anyhip_ir::{Binary, Compound, FloatCondition, Op, Type, Unary, Value};

use super::thread::{Reach, Thread};
use crate::writer::{I1, Operand};

/// Replaces each `mov` that takes a register apart with a shift. The driver's compiler takes the upper half that it
/// gives for the lower: in a loop it turns `high(x * a) * b`, as in a remainder, into `x * high(a * b)`.
pub fn without_unpacking(ptx: &str) -> String {
    let shifted = |line: &str| {
        let (bits, operands) = line.trim().strip_prefix("mov.b")?.split_once(char::is_whitespace)?;
        let (halves, whole) = operands.trim().strip_prefix('{')?.strip_suffix(';')?.split_once("}, ")?;
        let (low, high) = halves.split_once(", ").filter(|(_, high)| !high.contains([',', '_']))?;
        let half = bits.parse::<u32>().ok()? / 2;
        let narrow = |to: &str, from: &str| {
            if to == "_" { String::new() } else { format!("cvt.u{half}.u{bits} {to}, {from}; ") }
        };
        let (low, high) = (narrow(low, whole), narrow(high, "upper"));
        Some(format!("\t{{ .reg .b{bits} upper; shr.u{bits} upper, {whole}, {half}; {low}{high}}}"))
    };
    ptx.lines().map(|line| shifted(line).unwrap_or_else(|| line.into()) + "\n").collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_move_that_takes_an_upper_half_becomes_a_shift() {
        assert_eq!(
            without_unpacking("\tmov.b64 \t{_, %r2}, %rd9;\n\tmov.b32 \t{%rs1, %rs2}, %r3;\n"),
            "\t{ .reg .b64 upper; shr.u64 upper, %rd9, 32; cvt.u32.u64 %r2, upper; }\n\
             \t{ .reg .b32 upper; shr.u32 upper, %r3, 16; cvt.u16.u32 %rs1, %r3; cvt.u16.u32 %rs2, upper; }\n"
        );
        let others = "\tmov.b64 \t%rd1, {%r1, %r2};\n\tmov.b64 \t{%r1, _}, %rd1;\n\tmov.b32 \t%r1, 0;\n";
        assert_eq!(without_unpacking(others), others);
    }
}
