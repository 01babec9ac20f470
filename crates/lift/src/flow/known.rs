//! Follows code addresses through scalar registers, from `s_getpc_b64` or a call to the jump that uses them.

use std::rc::Rc;

use crate::{
    decode::{Decoded, Decoder},
    syntax::{Instruction, Modifier, Place, Register},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Address(u32),
    Caller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Number(u32),
    /// The lower word of a pointer.
    Low(Destination),
    /// The upper word of a pointer.
    High(Destination),
    /// In SCC: the carry from adding a number to the lower word of a pointer to this address, or from subtracting it.
    Carry {
        address: u32,
        number: u32,
        subtracts: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Register(Register),
    /// One lane of a vector register, which is where scalar registers are spilled.
    Lane(Register, u32),
    Scc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fact {
    content: Content,
    /// Otherwise it rests on a callee or a spill having preserved the value, as compilers arrange.
    certain: bool,
}

/// Past this, spills are not followed.
const MOST_FACTS: usize = 160;

/// What some registers hold at one instruction. Numbers are followed only while there is an address to add them to.
#[derive(Clone, Debug, Default)]
pub struct Known(Vec<(Slot, Fact)>);

impl Known {
    pub fn at_entry(link: Option<Register>) -> Self {
        let mut known = Self::default();
        link.inspect(|&link| known.set_pointer(link, Destination::Caller, true));
        known
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, slot: Slot) -> Option<Fact> {
        self.0.iter().find(|entry| entry.0 == slot).map(|entry| entry.1)
    }

    fn set(&mut self, slot: Slot, fact: Option<Fact>) {
        self.0.retain(|entry| entry.0 != slot);
        self.0.extend(fact.map(|fact| (slot, fact)));
    }

    fn set_pointer(&mut self, first: Register, to: Destination, certain: bool) {
        self.set(Slot::Register(first), Some(Fact { content: Content::Low(to), certain }));
        self.set(Slot::Register(first.plus(1)), Some(Fact { content: Content::High(to), certain }));
    }

    /// Where a pair of registers points, and whether that is certain.
    pub fn destination(&self, first: Option<Register>) -> Option<(Destination, bool)> {
        let low = self.get(Slot::Register(first?))?;
        let Content::Low(to) = low.content else { return None };
        let high = self.get(Slot::Register(first?.plus(1)));
        Some((to, low.certain && high == Some(Fact { content: Content::High(to), certain: true })))
    }

    /// Hand-written long branches test the sign of their distance, and the side not taken computes a wild address.
    pub fn takes_branch(&self, branch: &Instruction) -> Option<bool> {
        let Fact { content: Content::Number(scc), certain: true } = self.get(Slot::Scc)? else { return None };
        branch.name().strip_prefix("s_cbranch_scc").map(|wanted| (wanted == "1") == (scc == 1))
    }

    /// Keeps what `other` knows too, and tells whether that is less.
    pub fn meet(this: &mut Rc<Self>, other: &Rc<Self>) -> bool {
        if Rc::ptr_eq(this, other) || this.0.is_empty() {
            return false;
        }
        let shared = |&(slot, fact): &(Slot, Fact)| {
            let theirs = other.get(slot).filter(|theirs| theirs.content == fact.content)?;
            Some((slot, Fact { certain: fact.certain && theirs.certain, ..fact }))
        };
        let facts: Vec<_> = this.0.iter().filter_map(shared).collect();
        let changed = facts != this.0;
        if changed {
            *this = Rc::new(Self(facts));
        }
        changed
    }

    pub fn after_call(this: &mut Rc<Self>, link: Option<Register>) {
        let facts = &mut Rc::make_mut(this).0;
        let is_link = |slot| link.is_some_and(|link| [link, link.plus(1)].map(Slot::Register).contains(&slot));
        facts.retain(|&(slot, fact)| !is_link(slot) && matches!(fact.content, Content::Low(_) | Content::High(_)));
        facts.iter_mut().for_each(|(_, fact)| fact.certain = false);
    }

    /// Moves past an instruction. Gives the address whose pointer it finishes computing, if any.
    pub fn advance(this: &mut Rc<Self>, decoded: &Decoded, decoder: &Decoder) -> Option<u32> {
        if this.0.is_empty() && decoded.instruction.name() != "s_getpc_b64" {
            return None;
        }
        let mut after = Self::clone(this);
        after.forget_results(&decoded.instruction);
        let computed = after.learn(this, decoded, decoder);
        if after.0.iter().all(|(_, fact)| matches!(fact.content, Content::Number(_))) {
            after.0.clear();
        }
        if after.0 != this.0 {
            *this = Rc::new(after);
        }
        computed
    }

    fn forget_results(&mut self, instruction: &Instruction) {
        let name = instruction.name();
        let results = match name {
            _ if name.starts_with("s_movrel") => return self.0.clear(),
            _ if name.starts_with("s_cmp") || name.starts_with("s_bitcmp") => 0,
            "v_mad_u64_u32" | "v_mad_i64_i32" | "v_div_scale_f32" | "v_div_scale_f64" => 2,
            _ if name.starts_with("v_") && name.contains("_co_") => 2,
            _ => 1,
        };
        let is_result = |register| {
            instruction.operands.iter().take(results).any(|operand| match operand.place {
                Place::Registers(first, count) => (first..first.plus(count.into())).contains(&register),
                _ => false,
            })
        };
        self.0.retain(|&(slot, _)| match slot {
            // Instructions write the registers from M0 on without naming them.
            Slot::Register(register) => register < Register::M0 && !is_result(register),
            Slot::Lane(..) => true,
            Slot::Scc => !name.starts_with("s_") || name.starts_with("s_mov") || name.starts_with("s_sext"),
        });
    }

    fn source(&self, instruction: &Instruction, index: usize, word: usize) -> Option<Fact> {
        match instruction.operands.get(index)?.place {
            Place::Registers(first, _) => self.get(Slot::Register(first.plus(word))),
            _ if word == 0 => Some(Fact { content: Content::Number(instruction.number(index)?), certain: true }),
            _ => None,
        }
    }

    /// Adds what the instruction's results are, given what was known `before` it.
    fn learn(&mut self, before: &Self, decoded: &Decoded, decoder: &Decoder) -> Option<u32> {
        use {Content::*, Destination::Address};
        let instruction = &decoded.instruction;
        let source = |index| before.source(instruction, index, 0);
        let register = |index: usize| match instruction.operands.get(index)?.place {
            Place::Registers(first, _) => Some(first),
            _ => None,
        };
        let number = |index| match source(index)? {
            Fact { content: Number(number), certain: true } => Some(number),
            _ => None,
        };
        let certainly = |number| Some(Fact { content: Number(number), certain: true });
        let first = register(0)?;
        let result = Slot::Register(first);
        let name = instruction.name();
        let subtracts = name.starts_with("s_sub");
        let moved = |address: u32, by| if subtracts { address.wrapping_sub(by) } else { address.wrapping_add(by) };
        // A pointer and a number, in either order if they are added.
        let mixed = || match number(2) {
            Some(number) => Some((source(1)?, number)),
            None => Some((source(2)?, number(1).filter(|_| !subtracts)?)),
        };
        match name {
            "s_getpc_b64" => self.set_pointer(first, Address(decoded.next), true),
            "s_mov_b32" => self.set(result, source(1)),
            "s_mov_b64" => {
                (0..2).for_each(|word| self.set(Slot::Register(first.plus(word)), before.source(instruction, 1, word)))
            }
            // gfx12 sign-extends the 48 bits of the program counter.
            "s_sext_i32_i16" => self.set(result, source(1).filter(|fact| matches!(fact.content, High(_)))),
            "s_abs_i32" => self.set(result, certainly((number(1)? as i32).unsigned_abs())),
            "s_cmp_ge_i32" => self.set(Slot::Scc, certainly((number(0)? as i32 >= number(1)? as i32).into())),
            "s_add_i32" | "s_add_co_i32" => self.set(result, certainly(number(1)?.wrapping_add(number(2)?))),
            "s_add_u32" | "s_add_co_u32" | "s_sub_u32" | "s_sub_co_u32" => {
                let (fact @ Fact { content: Low(Address(address)), .. }, number) = mixed()? else { return None };
                self.set(result, Some(Fact { content: Low(Address(moved(address, number))), ..fact }));
                self.set(Slot::Scc, Some(Fact { content: Carry { address, number, subtracts }, ..fact }));
            }
            "s_addc_u32" | "s_add_co_ci_u32" | "s_subb_u32" | "s_sub_co_ci_u32" => {
                let ((high, upper), carry) = (mixed()?, before.get(Slot::Scc)?);
                let Carry { address, number, subtracts: borrows } = carry.content else { return None };
                let distance = (u64::from(upper) << 32 | u64::from(number)) as i64;
                let target = moved(address, number);
                let fits = distance == i64::from(number as i32) && borrows == subtracts;
                if fits && high.content == High(Address(address)) {
                    let certain = high.certain && carry.certain;
                    self.set(result, Some(Fact { content: High(Address(target)), certain }));
                    return Some(target);
                }
            }
            "s_load_b64" | "s_load_dwordx2" => {
                let (Address(table), certain) = before.destination(register(1))? else { return None };
                let offset = instruction.number(2).or((instruction.operands.get(2)?.place == Place::Null).then_some(0));
                let slot =
                    table.wrapping_add(offset?).wrapping_add(instruction.modifiers.get(Modifier::Offset).unwrap_or(0));
                let (image, slot) = decoder.images.find(slot);
                let target = image.place(image.code.pointer_at(slot).ok()??)?;
                // The global offset table is as writable as a variable that holds a function pointer.
                if certain && image.code.symbol_at(slot).ok()?.is_none() {
                    self.set_pointer(first, Address(target), false);
                }
                return Some(target);
            }
            "v_writelane_b32" => {
                let pointer =
                    source(1).filter(|fact| matches!(fact.content, Low(_) | High(_)) && self.len() < MOST_FACTS);
                self.set(Slot::Lane(first, number(2)?), pointer.map(|fact| Fact { certain: false, ..fact }));
            }
            "v_readlane_b32" => self.set(result, before.get(Slot::Lane(register(1)?, number(2)?))),
            _ => {}
        }
        None
    }
}
