//! The printer. It also shows functions that do not verify, since those are the ones people need to see.

use std::fmt::{self, Display, Formatter};

use cranelift_entity::SecondaryMap;

use super::names::Named;
use crate::{BlockData, Function, Op, Terminator, Type, Value};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut printer = Printer { function: self, stored: f.alternate(), numbers: SecondaryMap::new() };
        for (value, number) in self.values().filter(|&value| self.constant(value).is_none()).zip(0..) {
            printer.numbers[value] = Some(number);
        }
        writeln!(f, "kernel \"{}\" {} arguments {}", escape(&self.name), self.wave.name(), self.argument_bytes)?;
        for (block, data) in &self.blocks {
            writeln!(f, "{block}:")?;
            for value in data.values().filter(|&value| printer.stored || self.constant(value).is_none()) {
                printer.instruction(f, data, value)?;
            }
            match data.terminator {
                Terminator::Jump(target) => writeln!(f, "  jump {target}"),
                Terminator::Branch { condition, then, otherwise } => {
                    writeln!(f, "  branch {}, {then}, {otherwise}", printer.operand(condition))
                }
                Terminator::Return => writeln!(f, "  return"),
                Terminator::Trap(trap) => writeln!(f, "  trap {}", trap.name()),
            }?;
        }
        Ok(())
    }
}

/// Writes as `\u{..}` whatever would end the name or its line.
fn escape(name: &str) -> String {
    let plain = |c: char| !c.is_control() && !matches!(c, '"' | '\\');
    name.chars().map(|c| if plain(c) { c.to_string() } else { c.escape_unicode().to_string() }).collect()
}

struct Printer<'a> {
    function: &'a Function,
    stored: bool,
    numbers: SecondaryMap<Value, Option<u32>>,
}

impl Printer<'_> {
    fn instruction(&self, f: &mut Formatter, block: &BlockData, value: Value) -> fmt::Result {
        let inst = &self.function[value];
        f.write_str("  ")?;
        if inst.ty != Type::Void {
            write!(f, "{}: {} = ", self.operand(value), inst.ty)?;
        }
        write!(f, "{}", inst.op)?;
        let source = |edge| block.predecessors.get(edge).filter(|_| inst.op == Op::Phi);
        let mut operands: Vec<_> = inst.args.iter().enumerate().map(|(edge, &arg)| (source(edge), arg)).collect();
        operands.sort_by_key(|&(source, _)| source);
        for (place, (source, arg)) in operands.into_iter().enumerate() {
            f.write_str(if place == 0 { " " } else { ", " })?;
            if let Some(source) = source {
                write!(f, "{source}: ")?;
            }
            write!(f, "{}", self.operand(arg))?;
        }
        if self.stored && inst.origin != 0 {
            write!(f, "  @{:#x}", inst.origin)?;
        }
        writeln!(f)
    }

    fn operand(&self, value: Value) -> impl Display {
        fmt::from_fn(move |f| {
            match (self.function.insts.get(value).map(|inst| (inst.op, inst.ty)), self.numbers[value]) {
                _ if self.stored => write!(f, "{value}"),
                (Some((Op::Const(bits), ty)), _) => constant(f, ty, bits),
                (_, Some(number)) => write!(f, "v{number}"),
                (_, None) => write!(f, "unlisted_{value}"),
            }
        })
    }
}

fn constant(f: &mut Formatter, ty: Type, bits: u64) -> fmt::Result {
    const LARGEST_DECIMAL: u64 = 254;
    match bits {
        _ if ty == Type::Bool => return write!(f, "{}", bits != 0),
        ..=LARGEST_DECIMAL => write!(f, "{bits}"),
        _ if bits ^ ty.ones() < LARGEST_DECIMAL => write!(f, "-{}", (bits ^ ty.ones()) + 1),
        _ => write!(f, "{bits:#x}"),
    }?;
    if ty == Type::B32 { Ok(()) } else { write!(f, "_{ty}") }
}
