//! A wave's registers, as variables of the function being built.

use std::cell::{Cell, Ref, RefCell};

use anyhip_code_object::{Family, Kernel};
use anyhip_ir::{Block, Build, Builder, Function, Input, Op, Terminator, Type, Value, Variable, Variables, WaveSize};
use smallvec::{SmallVec, smallvec};

use crate::{
    Problem,
    images::Images,
    memory::{Apertures, Ordering},
    mode::Mode,
    syntax::Register,
};

/// The 32-bit pieces of a value or of a range of registers, lowest first.
pub type Words = SmallVec<[Value; 4]>;

const SCC: Variable = Variable(Register::END.0 as u32);

pub struct Wave {
    pub builder: Builder,
    pub family: Family,
    pub mode: Cell<Mode>,
    /// What else an instruction that computes the mode may have made it, and on what condition.
    pub other_modes: RefCell<Vec<(Value, Mode)>>,
    pub ordering: Ordering,
    /// How many vector registers are allocated, leaving out accumulators.
    pub vector_registers: usize,
    pub has_scratch: bool,
    pub apertures: Apertures,
    /// Of the pointer to a cooperative launch's record, in the argument block.
    pub grid_sync_offset: Option<u32>,
    /// Registers with error correction are written whole, so a load into one half clears the other.
    pub half_loads_clear: bool,
    /// Set by arithmetic that cannot be expressed, and makes the current instruction fail.
    pub refusal: Cell<Option<Problem>>,
    size: WaveSize,
    /// Where each image but the kernel's own starts among our addresses, and on the device.
    neighbours: Vec<(u32, u64)>,
    variables: Variables,
    /// An instruction reads all its operands before any of its results arrives.
    results: RefCell<Vec<(Variable, Value)>>,
    /// The words of EXEC when it was last read, and each lane's bit of it.
    exec: Cell<Option<([Value; 2], Value)>>,
}

impl Build for Wave {
    fn push(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        if self.mode.get().rounds_as_the_ir_does() {
            self.builder.push(op, ty, args)
        } else {
            self.push_rounded(op, ty, args)
        }
    }

    fn function(&self) -> Ref<'_, Function> {
        self.builder.function()
    }
}

impl Wave {
    pub fn new(images: &Images, kernel: &Kernel, apertures: Apertures) -> Self {
        let target = images.all()[0].code.target();
        let (family, descriptor) = (target.processor.family(), &kernel.descriptor);
        let size = if descriptor.wave_size == 32 { WaveSize::W32 } else { WaveSize::W64 };
        Self {
            builder: Builder::new(Function::new(&kernel.name, size, kernel.argument_bytes)),
            family,
            mode: Cell::new(Mode::new(descriptor.float_mode, family.generation())),
            other_modes: RefCell::default(),
            ordering: Ordering::new(family),
            vector_registers: descriptor.first_accumulator.unwrap_or(descriptor.vgpr_count).min(256) as usize,
            has_scratch: descriptor.scratch_bytes > 0 || descriptor.dynamic_stack,
            half_loads_clear: target.processor.has_sramecc() && target.sramecc != Some(false),
            grid_sync_offset: kernel.grid_sync_offset(),
            apertures,
            refusal: Cell::new(None),
            size,
            neighbours: images.all().iter().filter_map(|image| Some((image.start, image.base?))).collect(),
            variables: Variables::default(),
            results: RefCell::default(),
            exec: Cell::new(None),
        }
    }

    pub fn finish(self) -> Function {
        self.ordering.place_fences(&self.builder);
        self.variables.finish(self.builder)
    }

    pub fn start_block(&self, block: Block, mode: Mode) {
        self.builder.switch_to(block);
        self.mode.set(mode);
        self.exec.set(None);
    }

    pub fn lanes(&self) -> u32 {
        self.size.lanes()
    }

    pub fn lane(&self) -> Value {
        self.input(Input::Lane)
    }

    pub fn mask_type(&self) -> Type {
        self.size.mask_type()
    }

    pub fn image_address(&self, address: u32) -> Value {
        match self.neighbours.iter().rfind(|&&(start, _)| start <= address) {
            Some(&(start, base)) => self.u64(base + u64::from(address - start)),
            None => self.add(self.input(Input::ImageBase), self.u64(address.into())),
        }
    }

    /// What the register held before this instruction.
    pub fn get(&self, register: Register) -> Value {
        self.variables.read(&self.builder, Variable(register.0.into()), Type::B32)
    }

    /// What the register will hold after this instruction, as things stand.
    pub fn latest(&self, register: Register) -> Value {
        let result = self.results.borrow().iter().rfind(|result| result.0 == Variable(register.0.into())).copied();
        result.map_or_else(|| self.get(register), |result| result.1)
    }

    pub fn set(&self, register: Register, word: Value) {
        self.results.borrow_mut().push((Variable(register.0.into()), word));
    }

    pub fn set_lanes(&self, register: Register, mask: Value, word: Value) {
        self.set(register, self.select(mask, word, self.latest(register)));
    }

    /// Ends an instruction.
    pub fn commit(&self) {
        for (variable, value) in self.results.borrow_mut().drain(..) {
            self.variables.write(&self.builder, variable, value);
        }
    }

    pub fn scc(&self) -> Value {
        self.variables.read(&self.builder, SCC, Type::Bool)
    }

    pub fn set_scc(&self, value: Value) {
        self.results.borrow_mut().push((SCC, value));
    }

    /// A `B32` or `B64` from the registers that start at `first`.
    pub fn get_wide(&self, first: Register, ty: Type) -> Value {
        if ty == Type::B64 { self.pack(self.get(first), self.get(first.plus(1))) } else { self.get(first) }
    }

    /// EXEC, as an integer.
    pub fn exec_bits(&self) -> Value {
        self.get_wide(Register::EXEC, self.mask_type())
    }

    pub fn set_exec(&self, bits: Value) {
        self.split(bits).into_iter().enumerate().for_each(|(index, word)| self.set(Register::EXEC.plus(index), word));
    }

    /// Whether each lane is active.
    pub fn exec(&self) -> Value {
        let words = [0, self.lanes() as usize / 64].map(|index| self.get(Register::EXEC.plus(index)));
        let known = self.exec.get().filter(|known| known.0 == words);
        let active = known.map_or_else(|| self.lane_bit(self.exec_bits()), |known| known.1);
        self.exec.set(Some((words, active)));
        active
    }

    /// Each lane's bit of VCC.
    pub fn vcc(&self) -> Value {
        self.lane_bit(self.get_wide(Register::VCC, self.mask_type()))
    }

    /// Whether the lane with this number, modulo the wave size, is active.
    pub fn is_active(&self, lane: Value) -> Value {
        // A fresh ballot, so that the loops before this need not keep EXEC as an integer.
        self.bit_at(self.ballot(self.exec()), lane)
    }

    pub fn split(&self, value: Value) -> Words {
        match self.ty(value) {
            Type::B64 => smallvec![self.low(value), self.high(value)],
            _ => smallvec![self.zero_extend(Type::B32, value)],
        }
    }

    /// One word, or two as a `B64`.
    pub fn join(&self, words: &[Value]) -> Value {
        if let [low, high] = *words { self.pack(low, high) } else { words[0] }
    }

    /// A shuffle of a `B32` or a `B64`.
    pub fn shuffle_wide(&self, x: Value, lane: Value) -> Value {
        self.join(&self.split(x).into_iter().map(|word| self.shuffle(word, lane)).collect::<Words>())
    }

    /// Builds a branch on a uniform condition, and gives the values of the side that ran.
    pub fn either(&self, condition: Value, then: impl FnOnce() -> Words, otherwise: impl FnOnce() -> Words) -> Words {
        if let Some(known) = self.constant_of(condition) {
            return if known != 0 { then() } else { otherwise() };
        }
        let [first, second, after] = [(); 3].map(|()| self.builder.new_block());
        self.builder.terminate(Terminator::Branch { condition, then: first, otherwise: second });
        self.builder.switch_to(first);
        let ones = then();
        self.builder.terminate(Terminator::Jump(after));
        self.builder.switch_to(second);
        let others = otherwise();
        self.builder.terminate(Terminator::Jump(after));
        self.builder.switch_to(after);
        let merge = |(one, other)| {
            let phi = self.builder.phi(after, self.ty(one));
            self.builder.function_mut()[phi].args = smallvec![one, other];
            phi
        };
        ones.into_iter().zip(others).map(merge).collect()
    }

    /// Builds a loop. `body` is given the values from its last round, at first `initial`, and gives the next ones and
    /// a uniform condition to go round again on. The result is the last values.
    pub fn repeat<const N: usize>(
        &self,
        initial: [Value; N],
        body: impl FnOnce([Value; N]) -> ([Value; N], Value),
    ) -> [Value; N] {
        let (header, after) = (self.builder.new_block(), self.builder.new_block());
        self.builder.terminate(Terminator::Jump(header));
        self.builder.switch_to(header);
        let phis = initial.map(|value| self.builder.phi(header, self.ty(value)));
        let (next, condition) = body(phis);
        self.builder.terminate(Terminator::Branch { condition, then: header, otherwise: after });
        (0..N).for_each(|index| self.builder.function_mut()[phis[index]].args = smallvec![initial[index], next[index]]);
        self.builder.switch_to(after);
        next
    }
}
