//! Writes one function's body as LLVM assembly.

use std::{
    cell::{Cell, RefCell},
    fmt::{self, Display, Write},
};

use anyhip_ir::Type;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Element {
    Int(u32),
    Float(u32),
    /// In this address space.
    Pointer(u32),
}

/// A scalar, or a vector of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ty {
    pub element: Element,
    pub lanes: Option<u32>,
}

pub const I1: Ty = Ty::int(1);
pub const I32: Ty = Ty::int(32);
pub const I64: Ty = Ty::int(64);
pub const PTR: Ty = Ty::pointer(0);

impl Ty {
    pub const fn int(bits: u32) -> Self {
        Self { element: Element::Int(bits), lanes: None }
    }

    pub const fn pointer(space: u32) -> Self {
        Self { element: Element::Pointer(space), lanes: None }
    }

    pub const fn of(ty: Type) -> Self {
        Self::int(ty.bits())
    }

    pub fn vector(self, lanes: u32) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    pub fn scalar(self) -> Self {
        Self { lanes: None, ..self }
    }

    /// As many integers of another width.
    pub fn ints(self, bits: u32) -> Self {
        Self { element: Element::Int(bits), ..self }
    }

    /// As many floats of another width.
    pub fn floats(self, bits: u32) -> Self {
        Self { element: Element::Float(bits), ..self }
    }

    /// Of one element.
    pub fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer(_) => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        (self.bits() * self.lanes.unwrap_or(1)).div_ceil(8)
    }

    /// The same bits in every element.
    pub fn constant(self, bits: u64) -> Operand {
        Operand { ty: self, name: Name::Integer(bits & (u64::MAX >> 64u32.saturating_sub(self.bits()))) }
    }

    pub const fn named(self, name: &'static str) -> Operand {
        Operand { ty: self, name: Name::Given(name) }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.lanes, self.element) {
            (Some(lanes), _) => write!(f, "<{lanes} x {}>", self.scalar()),
            (None, Element::Int(bits)) => write!(f, "i{bits}"),
            (None, Element::Float(16)) => f.write_str("half"),
            (None, Element::Float(32)) => f.write_str("float"),
            (None, Element::Float(_)) => f.write_str("double"),
            (None, Element::Pointer(space)) => write!(f, "ptr addrspace({space})"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Register(u32),
    Integer(u64),
    Given(&'static str),
}

/// Prints as its type and its name, and with `{:#}` as its name alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operand {
    pub ty: Ty,
    name: Name,
}

pub type Operands = SmallVec<[Operand; 4]>;

impl Operand {
    pub fn as_constant(self) -> Option<u64> {
        match self.name {
            Name::Integer(bits) => Some(bits),
            _ => None,
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !f.alternate() {
            write!(f, "{} ", self.ty)?;
        }
        match self.name {
            Name::Register(number) => write!(f, "%v{number}"),
            Name::Given(name) => f.write_str(name),
            Name::Integer(0) => f.write_str("zeroinitializer"),
            Name::Integer(bits) if self.ty.lanes.is_some() => write!(f, "splat ({} {bits})", self.ty.scalar()),
            Name::Integer(bits) => write!(f, "{bits}"),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Label(u32);

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

struct List<I>(I);

impl<I: Iterator<Item: Display> + Clone> Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .clone()
            .enumerate()
            .try_for_each(|(place, item)| write!(f, "{}{item}", if place == 0 { "" } else { ", " }))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Odds {
    Even,
    Likely,
}

/// Its methods take `&self`, so that calls nest.
#[derive(Default)]
pub struct Writer {
    stack: RefCell<String>,
    body: RefCell<String>,
    names: Cell<u32>,
    current: Cell<Label>,
}

impl Writer {
    /// `head` is everything before the opening brace.
    pub fn function(self, head: &str) -> String {
        format!("{head} {{\nb0:\n{}{}}}\n", self.stack.into_inner(), self.body.into_inner())
    }

    /// The function, and what the module's functions refer to.
    pub fn finish(self, head: &str) -> String {
        self.function(head) + "!0 = !{}\n!1 = !{!\"branch_weights\", i32 2000, i32 1}\n"
    }

    fn fresh(&self) -> u32 {
        self.names.set(self.names.get() + 1);
        self.names.get()
    }

    pub fn statement(&self, text: fmt::Arguments) {
        writeln!(self.body.borrow_mut(), "  {text}").expect("strings grow");
    }

    /// A name that is used before [`Self::define`] gives it a value.
    pub fn declare(&self, ty: Ty) -> Operand {
        Operand { ty, name: Name::Register(self.fresh()) }
    }

    pub fn define(&self, name: Operand, text: fmt::Arguments) -> Operand {
        self.statement(format_args!("{name:#} = {text}"));
        name
    }

    pub fn value(&self, ty: Ty, text: fmt::Arguments) -> Operand {
        self.define(self.declare(ty), text)
    }

    pub fn binary(&self, op: &str, x: Operand, y: Operand) -> Operand {
        self.value(x.ty, format_args!("{op} {x}, {y:#}"))
    }

    pub fn with(&self, op: &str, x: Operand, constant: u64) -> Operand {
        self.binary(op, x, x.ty.constant(constant))
    }

    /// `op` is `icmp` or `fcmp`, with its condition.
    pub fn compare(&self, op: &str, x: Operand, y: Operand) -> Operand {
        self.value(x.ty.ints(1), format_args!("{op} {x}, {y:#}"))
    }

    pub fn nonzero(&self, x: Operand) -> Operand {
        self.compare("icmp ne", x, x.ty.constant(0))
    }

    pub fn select(&self, condition: Operand, x: Operand, y: Operand) -> Operand {
        match condition.as_constant() {
            Some(bits) => [y, x][bits as usize],
            None => self.value(x.ty, format_args!("select {condition}, {x}, {y}")),
        }
    }

    /// Leaves a value that already has the type as it is.
    pub fn cast(&self, op: &str, x: Operand, ty: Ty) -> Operand {
        if x.ty == ty { x } else { self.value(ty, format_args!("{op} {x} to {ty}")) }
    }

    /// Truncates or zero-extends each element.
    pub fn resize(&self, x: Operand, bits: u32) -> Operand {
        self.cast(if bits < x.ty.bits() { "trunc" } else { "zext" }, x, x.ty.ints(bits))
    }

    /// LLVM declares the intrinsic, and completes an overloaded one's name.
    pub fn intrinsic(&self, ty: Ty, name: &str, args: &[Operand]) -> Operand {
        self.value(ty, format_args!("call {ty} @llvm.{name}({})", List(args.iter())))
    }

    pub fn void_intrinsic(&self, name: &str, args: &[Operand]) {
        self.statement(format_args!("call void @llvm.{name}({})", List(args.iter())));
    }

    pub fn constants(&self, element: Ty, values: impl Iterator<Item = u64> + Clone) -> Operand {
        let ty = element.vector(values.clone().count() as u32);
        self.value(ty, format_args!("bitcast {ty} <{}> to {ty}", List(values.map(|bits| element.constant(bits)))))
    }

    /// Elements of `x` followed by `y`.
    pub fn shuffle(&self, x: Operand, y: Operand, places: impl Iterator<Item = u32> + Clone) -> Operand {
        let count = places.clone().count() as u32;
        let places = List(places.map(|place| I32.constant(place.into())));
        self.value(x.ty.vector(count), format_args!("shufflevector {x}, {y}, <{count} x i32> <{places}>"))
    }

    /// Vectors of one type, end to end, and padded to a power of two of them.
    pub fn concatenate(&self, vectors: &[Operand]) -> Operand {
        if let &[only] = vectors {
            return only;
        }
        let join = |pair: &[Operand]| self.shuffle(pair[0], pair[pair.len() - 1], 0..2 * pair[0].ty.lanes.unwrap_or(1));
        self.concatenate(&vectors.chunks(2).map(join).collect::<Operands>())
    }

    pub fn splat(&self, x: Operand, lanes: u32) -> Operand {
        let ty = x.ty.vector(lanes);
        if let Some(bits) = x.as_constant() {
            return ty.constant(bits);
        }
        let first = self.insert(ty.named("poison"), x, 0);
        self.value(ty, format_args!("shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer"))
    }

    pub fn insert(&self, vector: Operand, x: Operand, place: u32) -> Operand {
        self.value(vector.ty, format_args!("insertelement {vector}, {x}, i32 {place}"))
    }

    pub fn extract(&self, vector: Operand, place: Operand) -> Operand {
        self.value(vector.ty.scalar(), format_args!("extractelement {vector}, {place}"))
    }

    /// Scalars as one vector, or a single one as itself.
    pub fn bundle(&self, scalars: &[Operand]) -> Operand {
        if let &[only] = scalars {
            return only;
        }
        let empty = scalars[0].ty.vector(scalars.len() as u32).named("poison");
        scalars.iter().zip(0..).fold(empty, |vector, (&x, place)| self.insert(vector, x, place))
    }

    pub fn unbundle(&self, bundle: Operand) -> Operands {
        match bundle.ty.lanes {
            Some(count) => (0..count).map(|place| self.extract(bundle, I32.constant(place.into()))).collect(),
            None => Operands::from_slice(&[bundle]),
        }
    }

    /// Stack memory that lives for the whole call.
    pub fn reserve(&self, ty: Ty, count: u32, alignment: u32) -> Operand {
        let place = self.declare(PTR);
        writeln!(self.stack.borrow_mut(), "  {place:#} = alloca {ty}, i32 {count}, align {alignment}")
            .expect("strings grow");
        place
    }

    /// A mutable variable, which LLVM turns into phis.
    pub fn variable(&self, ty: Ty) -> Variable {
        Variable { place: self.reserve(ty, 1, ty.bytes().next_power_of_two()), ty }
    }

    pub fn get(&self, variable: Variable) -> Operand {
        self.load(variable.ty, variable.place, 1)
    }

    pub fn set(&self, variable: Variable, x: Operand) {
        self.store(x, variable.place, 1);
    }

    /// `bytes` is signed, and may be a vector.
    pub fn offset(&self, pointer: Operand, bytes: Operand) -> Operand {
        let ty = Ty { lanes: bytes.ty.lanes.or(pointer.ty.lanes), ..pointer.ty };
        self.value(ty, format_args!("getelementptr i8, {pointer}, {bytes}"))
    }

    pub fn at(&self, pointer: Operand, bytes: usize) -> Operand {
        if bytes == 0 { pointer } else { self.offset(pointer, I64.constant(bytes as u64)) }
    }

    pub fn load(&self, ty: Ty, pointer: Operand, alignment: u32) -> Operand {
        self.load_as(false, ty, pointer, alignment)
    }

    pub fn load_as(&self, volatile: bool, ty: Ty, pointer: Operand, alignment: u32) -> Operand {
        let volatile = if volatile { " volatile" } else { "" };
        self.value(ty, format_args!("load{volatile} {ty}, {pointer}, align {alignment}"))
    }

    /// A field that does not change while the function runs.
    pub fn field(&self, ty: Ty, record: Operand, offset: usize) -> Operand {
        self.value(ty, format_args!("load {ty}, {}, !invariant.load !0", self.at(record, offset)))
    }

    pub fn store(&self, x: Operand, pointer: Operand, alignment: u32) {
        self.store_as(false, x, pointer, alignment);
    }

    pub fn store_as(&self, volatile: bool, x: Operand, pointer: Operand, alignment: u32) {
        let volatile = if volatile { " volatile" } else { "" };
        self.statement(format_args!("store{volatile} {x}, {pointer}, align {alignment}"));
    }

    pub fn label(&self) -> Label {
        Label(self.fresh())
    }

    pub fn start(&self, label: Label) {
        writeln!(self.body.borrow_mut(), "b{}:", label.0).expect("strings grow");
        self.current.set(label);
    }

    pub fn jump(&self, to: Label) {
        self.statement(format_args!("br label {to}"));
    }

    /// Ends the current block by going on to this one.
    pub fn enter(&self, label: Label) {
        self.jump(label);
        self.start(label);
    }

    pub fn branch(&self, condition: Operand, odds: Odds, then: Label, otherwise: Label) {
        let weights = if odds == Odds::Likely { ", !prof !1" } else { "" };
        self.statement(format_args!("br {condition}, label {then}, label {otherwise}{weights}"));
    }

    /// Runs one side or the other, and gives its results.
    pub fn either(
        &self,
        condition: Operand,
        odds: Odds,
        then: impl FnOnce() -> Operands,
        otherwise: impl FnOnce() -> Operands,
    ) -> Operands {
        match condition.as_constant() {
            Some(1) => return then(),
            Some(_) => return otherwise(),
            None => {}
        }
        let [first, second, join] = [(); 3].map(|()| self.label());
        self.branch(condition, odds, first, second);
        self.start(first);
        let (xs, from_first) = (then(), self.current.get());
        self.jump(join);
        self.start(second);
        let (ys, from_second) = (otherwise(), self.current.get());
        self.enter(join);
        let phi = |(x, y): (&Operand, &Operand)| {
            self.value(x.ty, format_args!("phi {} [{x:#}, {from_first}], [{y:#}, {from_second}]", x.ty))
        };
        xs.iter().zip(&ys).map(phi).collect()
    }

    /// Runs `body` with the number of each set bit, lowest first.
    pub fn for_each_bit(&self, bits: Operand, body: impl FnOnce(Operand)) {
        let ([head, inside, after], before) = ([(); 3].map(|()| self.label()), self.current.get());
        let (latch, fewer) = (self.label(), self.declare(bits.ty));
        self.enter(head);
        let rest = self.value(bits.ty, format_args!("phi {} [{bits:#}, {before}], [{fewer:#}, {latch}]", bits.ty));
        self.branch(self.nonzero(rest), Odds::Even, inside, after);
        self.start(inside);
        body(self.resize(self.intrinsic(bits.ty, "cttz", &[rest, I1.constant(1)]), 64));
        self.enter(latch);
        self.define(fewer, format_args!("and {rest}, {:#}", self.with("sub", rest, 1)));
        self.jump(head);
        self.start(after);
    }
}

#[derive(Clone, Copy)]
pub struct Variable {
    place: Operand,
    ty: Ty,
}
