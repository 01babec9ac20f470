//! The parser: one pass to learn the names, and one to read the lines.

use std::str::FromStr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::names::{Named, parse_number, parse_op, parse_type};
use crate::{Block, BlockData, Function, Inst, Op, Terminator, Trap, Type, Value, WaveSize};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

type Parsed<T> = Result<T, String>;

fn at<T>(line: usize, result: Parsed<T>) -> Result<T, ParseError> {
    result.map_err(|message| ParseError { line, message })
}

impl FromStr for Function {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !uncommented(line).is_empty());
        let (mut last, first) = lines.next().unwrap_or((1, ""));
        let function = header(first).ok_or_else(|| r#"expected `kernel "NAME" wave32|wave64 arguments BYTES`"#.into());
        let mut parser = Parser::new(at(last, function)?);
        let mut pending = Vec::new();
        for (number, line) in lines {
            pending.extend(at(number, parser.declare(uncommented(line)))?.map(|rest| (number, rest)));
            last = number;
        }
        at(last, parser.closed())?;
        if parser.blocks.is_empty() {
            return at(last, Err("the kernel has no block".into()));
        }
        // A phi's operands follow the edges, so terminators go first.
        pending.sort_by_key(|(_, rest)| matches!(rest, Pending::Operands(..)));
        for (number, rest) in pending {
            at(number, parser.resolve(rest))?;
        }
        let mut function = parser.function;
        function[Function::ENTRY].body.splice(..0, parser.constants);
        Ok(function)
    }
}

fn uncommented(line: &str) -> &str {
    line.split_once(';').map_or(line, |(code, _)| code).trim_end()
}

fn header(line: &str) -> Option<Function> {
    let (name, rest) = line.strip_prefix("kernel")?.trim_start().strip_prefix('"')?.split_once('"')?;
    let [wave, "arguments", bytes] = uncommented(rest).split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some(Function::new(unescape(name)?, WaveSize::named(wave)?, bytes.parse().ok()?))
}

fn unescape(text: &str) -> Option<String> {
    let mut pieces = text.split('\\');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (digits, rest) = piece.strip_prefix("u{")?.split_once('}')?;
        name.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
        name.push_str(rest);
    }
    Some(name)
}

/// The part of a line that may use names defined further down.
enum Pending<'a> {
    Terminator(Block, &'a str, &'a str),
    Operands(Block, Value, &'a str),
}

struct Parser<'a> {
    function: Function,
    /// The block that has no terminator yet.
    open: Option<Block>,
    blocks: FxHashMap<&'a str, Block>,
    values: FxHashMap<&'a str, Value>,
    constants: Vec<Value>,
}

impl<'a> Parser<'a> {
    fn new(mut function: Function) -> Self {
        function.blocks.clear();
        Self { function, open: None, blocks: FxHashMap::default(), values: FxHashMap::default(), constants: Vec::new() }
    }

    fn closed(&self) -> Parsed<()> {
        self.open.map_or(Ok(()), |_| Err("the block above does not end in `jump`, `branch`, `return` or `trap`".into()))
    }

    fn declare(&mut self, line: &'a str) -> Parsed<Option<Pending<'a>>> {
        if let Some(label) = line.strip_suffix(':') {
            self.closed()?;
            let block = self.function.blocks.push(BlockData::default());
            self.open = Some(block);
            return define(&mut self.blocks, label, block).map(|()| None);
        }
        let block = self.open.ok_or("expected a block's label, such as `b0:`")?;
        let (line, origin) = line.split_once('@').unwrap_or((line, "0"));
        let origin = parse_number(origin).and_then(|origin| origin.try_into().ok());
        let origin = origin.ok_or("expected a 32-bit address after `@`")?;
        let (result, line) = line.split_once('=').map_or((None, line), |(result, rest)| (Some(result), rest));
        let (name, operands) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        if result.is_none() && matches!(name, "jump" | "branch" | "return" | "trap") {
            self.open = None;
            return Ok(Some(Pending::Terminator(block, name, operands)));
        }

        let op = parse_op(name).ok_or_else(|| format!("`{name}` is not an operation"))?;
        let value = self.function.insts.push(Inst { op, ty: Type::Void, args: SmallVec::new(), origin });
        if let Some(result) = result {
            let (name, ty) = result.split_once(':').ok_or("expected `NAME: TYPE` before `=`")?;
            self.function[value].ty = parse_type(ty.trim()).ok_or_else(|| format!("`{}` is not a type", ty.trim()))?;
            define(&mut self.values, name.trim(), value)?;
        }
        let data = &mut self.function[block];
        match op {
            Op::Phi if !data.body.is_empty() => return Err("a phi must come before other instructions".into()),
            Op::Phi => data.phis.push(value),
            _ => data.body.push(value),
        }
        Ok(Some(Pending::Operands(block, value, operands)))
    }

    fn resolve(&mut self, pending: Pending<'a>) -> Parsed<()> {
        match pending {
            Pending::Terminator(block, name, operands) => {
                let terminator = self.terminator(name, &list(operands))?;
                self.function[block].terminator = terminator;
                terminator.successors().for_each(|target| self.function[target].predecessors.push(block));
            }
            Pending::Operands(block, value, operands) => {
                let mut operands = list(operands);
                if self.function[value].op == Op::Phi {
                    operands = self.in_edge_order(block, &operands)?;
                }
                self.function[value].args = operands.iter().map(|text| self.value(text)).collect::<Parsed<_>>()?;
            }
        }
        Ok(())
    }

    fn terminator(&mut self, name: &str, operands: &[&'a str]) -> Parsed<Terminator> {
        Ok(match (name, operands) {
            ("jump", [target]) => Terminator::Jump(self.block(target)?),
            ("branch", [condition, then, otherwise]) => {
                let condition = self.value(condition)?;
                Terminator::Branch { condition, then: self.block(then)?, otherwise: self.block(otherwise)? }
            }
            ("return", []) => Terminator::Return,
            ("trap", [cause]) => {
                Terminator::Trap(Trap::named(cause).ok_or_else(|| format!("`{cause}` is not a trap"))?)
            }
            _ => return Err(format!("`{name}` does not take {} operands", operands.len())),
        })
    }

    /// Predecessors are in rising order, since terminators are read from the top down.
    fn in_edge_order(&self, block: Block, operands: &[&'a str]) -> Parsed<Vec<&'a str>> {
        let labelled = operands.iter().map(|operand| {
            let (source, value) = operand.split_once(':').ok_or("expected `BLOCK: VALUE` in a phi")?;
            Ok((self.block(source.trim())?, value.trim()))
        });
        let mut labelled = labelled.collect::<Parsed<Vec<_>>>()?;
        labelled.sort_unstable();
        if !labelled.iter().map(|(source, _)| source).eq(&self.function[block].predecessors) {
            return Err("a phi must name each block that leads here, once".into());
        }
        Ok(labelled.into_iter().map(|(_, value)| value).collect())
    }

    fn block(&self, name: &str) -> Parsed<Block> {
        self.blocks.get(name).copied().ok_or_else(|| format!("no block is called `{name}`"))
    }

    fn value(&mut self, text: &'a str) -> Parsed<Value> {
        if let Some(&value) = self.values.get(text) {
            return Ok(value);
        }
        let (ty, bits) =
            constant(text).ok_or_else(|| format!("`{text}` is neither a value nor a constant that fits"))?;
        let value = self.function.insts.push(Inst { op: Op::Const(bits), ty, args: SmallVec::new(), origin: 0 });
        self.values.insert(text, value);
        self.constants.push(value);
        Ok(value)
    }
}

fn list(text: &str) -> Vec<&str> {
    text.split_terminator(',').map(str::trim).collect()
}

fn define<'a, T>(names: &mut FxHashMap<&'a str, T>, name: &'a str, meaning: T) -> Parsed<()> {
    let word = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !word || constant(name).is_some() {
        return Err(format!("`{name}` cannot be a name"));
    }
    names.insert(name, meaning).map_or(Ok(()), |_| Err(format!("`{name}` is defined twice")))
}

fn constant(text: &str) -> Option<(Type, u64)> {
    if let Ok(truth) = text.parse::<bool>() {
        return Some((Type::Bool, truth.into()));
    }
    let (number, ty) = text.split_once('_').unwrap_or((text, "b32"));
    let ty = parse_type(ty).filter(|ty| matches!(ty, Type::B16 | Type::B32 | Type::B64))?;
    let bits = match number.strip_prefix('-') {
        Some(size) => parse_number(size).filter(|&size| size <= ty.sign_bit())?.wrapping_neg() & ty.ones(),
        None => parse_number(number).filter(|&bits| bits <= ty.ones())?,
    };
    Some((ty, bits))
}
