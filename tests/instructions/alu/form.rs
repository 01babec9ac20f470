//! The ways of writing an operation: where its operands are, and its modifiers.

use anyhip_tests::module::Target;
use fastrand::Rng;

use super::{Operation, dpp::Dpp, is_single};
use crate::harness::{Cases, Kind, Place, Type, ones, seeded};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Vector,
    Scalar,
    /// The register that the instruction writes.
    Result,
    Constant(u128),
}

/// Part of a register, for sub-dword addressing.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    name: &'static str,
    pub shift: u32,
    pub bits: u32,
}

const FIELDS: [Field; 7] = [
    Field { name: "BYTE_0", shift: 0, bits: 8 },
    Field { name: "BYTE_1", shift: 8, bits: 8 },
    Field { name: "BYTE_2", shift: 16, bits: 8 },
    Field { name: "BYTE_3", shift: 24, bits: 8 },
    Field { name: "WORD_0", shift: 0, bits: 16 },
    Field { name: "WORD_1", shift: 16, bits: 16 },
    Field { name: "DWORD", shift: 0, bits: 32 },
];

#[derive(Clone, Copy, Default)]
pub struct Source {
    pub origin: Origin,
    /// For each element of the result: whether it takes the upper element, and whether that is negated.
    pub upper: [bool; 2],
    pub negated: [bool; 2],
    pub absolute: bool,
    pub field: Option<Field>,
    pub sign_extended: bool,
}

#[derive(Clone)]
pub struct Form {
    pub operation: Operation,
    pub target: Target,
    pub sources: Vec<Source>,
    pub upper_result: bool,
    /// With what becomes of the other bits: `PAD`, `SEXT` or `PRESERVE`.
    pub result_field: Option<(Field, &'static str)>,
    pub clamp: bool,
    /// The output modifier, as a power of two.
    pub scale: i128,
    pub dpp: Option<Dpp>,
    masks_in_vcc: bool,
}

fn is_half(ty: Type) -> bool {
    ty.bits == 16 && ty.count == 1
}

impl Form {
    fn plain(operation: &Operation, target: Target, random: &mut Rng) -> Self {
        let source = |&(ty, is_constant): &(Type, bool)| {
            let origin = match () {
                () if is_constant => Origin::Constant(ordinary_literal(ty, random)),
                () if operation.is_scalar() => Origin::Scalar,
                () => Origin::Vector,
            };
            Source { origin, upper: [false, operation.is_packed()], ..Source::default() }
        };
        let (sources, operation) = (operation.sources.iter().map(source).collect(), operation.clone());
        let (upper_result, clamp) = (false, false);
        Self {
            operation,
            target,
            sources,
            upper_result,
            result_field: None,
            clamp,
            scale: 0,
            dpp: None,
            masks_in_vcc: true,
        }
    }

    /// The plain form comes first. Many of the others are no instructions, which the assembler finds out.
    pub(super) fn all(operation: &Operation, target: Target, random: &mut Rng) -> Vec<Self> {
        let mut forms = Vec::new();
        let mut add = |change: &dyn Fn(&mut Self, &mut Rng)| {
            change(forms.push_mut(Self::plain(operation, target, random)), random);
        };
        add(&|_, _| ());
        add(&Self::vary_origins);
        if operation.is_scalar() {
            return forms;
        }
        add(&Self::vary_modifiers);
        add(&|form, random| {
            form.vary_origins(random);
            form.vary_modifiers(random);
        });
        if target.generation() <= 10 && !operation.is_packed() {
            add(&Self::vary_fields);
        }
        if ["v_mov_b32", "v_sub_f32", "v_sub_nc_u32", "v_sub_u32"].contains(&&*operation.name) {
            (0..2 * Dpp::CONTROLS).for_each(|control| add(&|form, random| form.add_dpp(control / 2, random)));
        }
        add(&|form, random| form.add_dpp(random.usize(..Dpp::CONTROLS), random));
        let mut seen = std::collections::HashSet::new();
        forms.retain(|form| seen.insert(form.template()));
        forms
    }

    fn vary_origins(&mut self, random: &mut Rng) {
        self.masks_in_vcc = random.bool();
        let chosen = random.usize(..self.sources.len().max(1));
        for (place, (source, &(ty, is_constant))) in self.sources.iter_mut().zip(&self.operation.sources).enumerate() {
            let narrow = ty.count == 1 && !(self.operation.is_packed() && ty.bits == 32);
            source.origin = match random.u8(..if place == chosen { 4 } else { 12 }) {
                _ if is_constant => source.origin,
                0 => Origin::Scalar,
                1 if narrow => Origin::Constant(inline(ty, random)),
                2 if narrow => Origin::Constant(literal(ty, random)),
                3..6 if self.operation.result == Some(ty) => Origin::Result,
                _ => source.origin,
            };
        }
    }

    fn vary_modifiers(&mut self, random: &mut Rng) {
        let (operation, packed) = (&self.operation, self.operation.is_packed());
        // Before gfx11, only three-source instructions can select halves.
        let ternary = self.sources.len() == 3 && !operation.name.contains("align");
        let halves = self.target.generation() >= 11 || ternary || operation.name.contains("_nc_");
        for (source, &(ty, is_constant)) in self.sources.iter_mut().zip(&operation.sources) {
            let signed = ty.is_float() && ty.count == 1 && !is_constant;
            source.negated = [signed && random.bool(), signed && packed && random.bool()];
            source.absolute = signed && !packed && random.u8(..3) == 0;
            if packed || (halves && is_half(ty) && source.origin == Origin::Vector) {
                source.upper = [random.bool(), packed && random.bool()];
            }
        }
        let Some(result) = operation.result.filter(|result| result.count == 1) else { return };
        self.upper_result = halves && !packed && is_half(result) && random.bool();
        self.clamp =
            if result.is_arithmetic() { random.u8(..3) == 0 } else { operation.has("clamp") && random.u8(..4) != 0 };
        if self.target.flushes && is_single(result) && !packed {
            self.scale = random.i128(-1..=2);
        }
    }

    fn vary_fields(&mut self, random: &mut Rng) {
        let mut field = |ty: Type, whole: bool| {
            let suits = |field: &&Field| match ty.is_float() {
                true => field.bits == ty.bits * ty.count,
                false => whole || field.bits <= ty.stride() * ty.count,
            };
            random.choice(FIELDS.iter().filter(suits).collect::<Vec<_>>()).copied()
        };
        for (source, &(ty, _)) in self.sources.iter_mut().zip(&self.operation.sources) {
            source.field = field(ty, true);
        }
        let result = self.operation.result.and_then(|ty| field(ty, false));
        let unused = if self.operation.result.is_some_and(Type::is_float) { "PAD" } else { "SEXT" };
        self.result_field = result.zip(random.choice(["PAD", "PRESERVE", unused]));
        for (source, &(ty, _)) in self.sources.iter_mut().zip(&self.operation.sources) {
            *if ty.is_float() { &mut source.negated[0] } else { &mut source.sign_extended } = random.bool();
        }
    }

    fn add_dpp(&mut self, control: usize, random: &mut Rng) {
        let writes_mask = self.operation.result.is_none() || self.operation.has("carry");
        let dpp = Dpp::generate(control, writes_mask, self.target, random);
        if let Some(source) = self.sources.first_mut().filter(|_| !writes_mask || !dpp.text().contains("bcast:")) {
            source.negated[0] = self.operation.sources[0].0.is_float() && !self.operation.is_packed() && random.bool();
            source.negated[0] &= self.operation.sources[0].0.count == 1;
            self.dpp = Some(dpp);
        }
    }

    /// From gfx11 on, a vector register's halves have names.
    fn half(&self, ty: Type, upper: bool) -> &'static str {
        let named = is_half(ty) && !self.operation.is_packed() && self.target.generation() >= 11;
        if named { [".l", ".h"][usize::from(upper)] } else { "" }
    }

    fn register(&self, file: &str, ty: Type, upper: bool) -> String {
        let half = if file.ends_with('v') { self.half(ty, upper) } else { "" };
        format!("{{{file}:{}}}{half}", ty.times(if self.operation.is_packed() { 2 } else { 1 }))
    }

    fn source_text(&self, source: Source, ty: Type) -> String {
        let mut text = match source.origin {
            Origin::Vector => self.register("v", ty, source.upper[0]),
            Origin::Scalar => self.register("s", ty, false),
            Origin::Result if self.operation.is_scalar() => "{0}".into(),
            Origin::Result => format!("{{0}}{}", self.half(ty, false)),
            Origin::Constant(bits) if ty.is_float() && ty.bits == 64 && !is_inline(ty, bits) => {
                format!("{:#x}", bits >> 32)
            }
            Origin::Constant(bits) => format!("{bits:#x}"),
        };
        let negated = source.negated[0] && !self.operation.is_packed();
        for (name, applies) in [("sext", source.sign_extended), ("abs", source.absolute), ("neg", negated)] {
            text = if applies { format!("{name}({text})") } else { text };
        }
        text
    }

    /// Its placeholders are the result, any carry, the sources with registers of their own, and any flag. A scalar
    /// instruction has SCC for all its flags, last.
    fn template(&self) -> String {
        let (operation, scalar) = (&self.operation, self.operation.is_scalar());
        let mask = if self.masks_in_vcc { "vcc" } else { "mask" };
        let (mut named, mut hidden) = (Vec::new(), Vec::new());
        match operation.result {
            Some(ty) => named.push(self.register(if scalar { "=s" } else { "=v" }, ty, self.upper_result)),
            None if self.names_truth() => named.push(format!("{{={mask}}}")),
            None => {}
        }
        named.extend((!scalar && operation.has("carry")).then(|| format!("{{={mask}}}")));
        let sources = self.sources.iter().zip(&operation.sources);
        named.extend(sources.map(|(&source, &(ty, _))| self.source_text(source, ty)));
        named.extend((!scalar && operation.has("flag")).then(|| format!("{{{mask}}}")));
        hidden.extend(operation.has("vcc").then_some("{vcc}"));
        hidden.extend(scalar.then_some("{=scc}"));
        hidden.extend((!scalar).then_some(if self.writes_exec() { "{=exec}" } else { "{exec}" }));
        format!("{} {}{} ; {}", operation.name, named.join(", "), self.modifiers(), hidden.join(" "))
    }

    pub fn writes_exec(&self) -> bool {
        self.operation.name.starts_with("v_cmpx")
    }

    pub fn names_truth(&self) -> bool {
        !self.operation.is_scalar() && (!self.writes_exec() || self.target.generation() < 10)
    }

    fn modifiers(&self) -> String {
        let list = |pick: fn(&Source) -> bool| self.sources.iter().map(|it| u8::from(pick(it))).collect::<Vec<_>>();
        let mut text = String::new();
        if self.operation.is_packed() {
            let lists = [("op_sel", list(|it| it.upper[0]), 0), ("op_sel_hi", list(|it| it.upper[1]), 1)];
            let signs = [("neg_lo", list(|it| it.negated[0]), 0), ("neg_hi", list(|it| it.negated[1]), 0)];
            for (name, bits, _) in
                lists.iter().chain(&signs).filter(|(_, bits, usual)| bits.iter().any(|bit| bit != usual))
            {
                text += &format!(" {name}:{bits:?}");
            }
        } else if self.target.generation() < 11 && (self.upper_result || list(|it| it.upper[0]).contains(&1)) {
            text += &format!(" op_sel:{:?}", [list(|it| it.upper[0]), vec![self.upper_result.into()]].concat());
        }
        text.extend(self.operation.words.iter().filter(|word| word.contains(':')).map(|word| format!(" {word}")));
        text += if self.clamp { " clamp" } else { "" };
        text += [" div:2", "", " mul:2", " mul:4"][(self.scale + 1) as usize];
        text.extend(
            self.result_field.map(|(field, unused)| format!(" dst_sel:{} dst_unused:UNUSED_{unused}", field.name)),
        );
        let fields = self.sources.iter().enumerate().filter_map(|(place, source)| Some((place, source.field?.name)));
        text.extend(fields.map(|(place, name)| format!(" src{place}_sel:{name}")));
        text + &self.dpp.map(Dpp::text).unwrap_or_default()
    }

    pub fn add(self, cases: &mut Cases, is_variant: bool) {
        let (name, approximate) = (self.operation.name.clone(), self.operation.has("~"));
        let constant =
            self.sources.iter().zip(&self.operation.sources).find_map(|(source, (ty, _))| match source.origin {
                Origin::Constant(bits) if self.operation.result.is_none() => Some(ty.int(bits) as u128),
                _ => None,
            });
        let case = cases.add(&name, &self.template(), move |wave| self.apply(&wave.clone(), wave));
        // A comparison with a constant would seldom find them equal.
        case.prepared(move |wave, random| {
            if let Some(constant) = constant.filter(|_| wave.operand(0).place == Place::Scalar && random.u8(..4) == 0) {
                wave.set(0, 0, constant);
            }
        });
        case.is_variant = is_variant;
        case.tolerance = case.tolerance.or(approximate.then_some(1));
    }
}

/// Issues the operation both before and after another, which reads the register that this one writes.
pub(super) fn add_pairs(cases: &mut Cases, operation: &Operation) {
    let form = Form::plain(operation, cases.target, &mut seeded(&operation.name));
    let template = form.template().replace(", {vcc}", "").replace("{exec}", "");
    let (own, hidden) = template.split_once(';').expect("a template has hidden operands");
    let vcc = if operation.has("flag") { "{vcc}" } else { hidden };
    let count = own.matches('{').count();
    // The results' registers differ in parity, and the sources' in bank.
    let other = "v_dual_mov_b32 v7, v8";
    for pair in [format!("{own} :: {other}"), format!("{other} :: {own}")] {
        let (form, copy) = (form.clone(), count + vcc.matches('{').count());
        cases.add(&operation.name, &format!("{pair} ; {vcc}\nv_mov_b32 {{=v:b32}}, v7"), move |wave| {
            let before = wave.clone();
            wave.update(copy, |wave, lane| wave.get(0, lane));
            form.apply(&before, wave);
        });
    }
}

const INLINE_FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];

fn is_inline(ty: Type, bits: u128) -> bool {
    bits <= 64 || INLINE_FLOATS.contains(&ty.float(bits))
}

/// Any constant may serve as either kind of number, but narrow integers have no floats.
fn inline(ty: Type, random: &mut Rng) -> u128 {
    if ty.is_exact() {
        return ty.encode(2.0);
    }
    let float = if ty.is_float() { Some(ty) } else { Type::parse(&format!("f{}", ty.bits)).filter(|_| ty.bits > 16) };
    match float.filter(|_| random.u8(..4) < if ty.is_float() { 3 } else { 1 }) {
        Some(float) => float.encode(random.choice(INLINE_FLOATS).unwrap()),
        None => random.i128(if ty.is_float() { 0 } else { -16 }..=64) as u128 & ones(ty.stride()),
    }
}

/// A literal has 32 bits: a double's upper ones, and an integer's lower ones.
fn literal(ty: Type, random: &mut Rng) -> u128 {
    let bits = ty.generate(random);
    match ty.kind {
        _ if ty.bits < 64 => bits,
        Kind::Float { .. } if bits >> 32 <= 64 => ty.encode(3.0),
        Kind::Float { .. } => bits & !ones(32),
        _ => bits & ones(31),
    }
}

/// For an operation that has no other form, where a NaN or a denormal would leave little to test.
fn ordinary_literal(ty: Type, random: &mut Rng) -> u128 {
    if ty.is_float() { ty.encode(random.f64() * 8.0 - 4.0) } else { literal(ty, random) }
}
