//! Atomic operations on global memory and LDS, with lanes that share addresses.

use anyhip_tests::module::Target;

use super::{
    address::{MODES, Mode},
    float::{max, min},
};
use crate::harness::{Cases, Type, Wave, ones};

#[derive(Clone, Copy)]
enum Update {
    /// From the old value and two operands.
    Int(fn(i128, i128, i128) -> i128),
    Float(fn(f64, f64, f64) -> Option<f64>),
}

use Update::{Float, Int};

/// Names with the letter of their type, the number of operands, and whether the order of lanes is of no account.
const OPERATIONS: &[(&str, char, usize, bool, Update)] = &[
    ("add", 'u', 1, true, Int(|old, a, _| old + a)),
    ("sub", 'u', 1, true, Int(|old, a, _| old - a)),
    ("rsub", 'u', 1, false, Int(|old, a, _| a - old)),
    ("csub,sub_clamp", 'u', 1, true, Int(|old, a, _| (old - a).max(0))),
    ("cond_sub", 'u', 1, false, Int(|old, a, _| if old >= a { old - a } else { old })),
    ("wrap", 'b', 2, false, Int(|old, a, b| if old >= a { old - a } else { old + b })),
    ("inc", 'u', 1, false, Int(|old, a, _| if old >= a { 0 } else { old + 1 })),
    ("dec", 'u', 1, false, Int(|old, a, _| if old == 0 || old > a { a } else { old - 1 })),
    ("min,umin", 'u', 1, true, Int(|old, a, _| old.min(a))),
    ("min,smin", 'i', 1, true, Int(|old, a, _| old.min(a))),
    ("max,umax", 'u', 1, true, Int(|old, a, _| old.max(a))),
    ("max,smax", 'i', 1, true, Int(|old, a, _| old.max(a))),
    ("and", 'b', 1, true, Int(|old, a, _| old & a)),
    ("or", 'b', 1, true, Int(|old, a, _| old | a)),
    ("xor", 'b', 1, true, Int(|old, a, _| old ^ a)),
    ("mskor", 'b', 2, false, Int(|old, a, b| old & !a | b)),
    ("swap,storexchg,wrxchg", 'b', 1, false, Int(|_, a, _| a)),
    ("cmpswap,cmpstore", 'b', 2, false, Int(|old, a, b| if old == b { a } else { old })),
    ("cmpst", 'b', 2, false, Int(|old, a, b| if old == a { b } else { old })),
    ("add,pk_add", 'f', 1, false, Float(|old, x, _| Some(old + x))),
    ("min,min_num,fmin", 'f', 1, false, Float(|old, x, _| ordered(old, x).then(|| min(old, x)))),
    ("max,max_num,fmax", 'f', 1, false, Float(|old, x, _| ordered(old, x).then(|| max(old, x)))),
    ("cmpswap,cmpstore,fcmpswap", 'f', 2, false, Float(|old, x, y| Some(if old == y { x } else { old }))),
    ("cmpst", 'f', 2, false, Float(|old, x, y| Some(if old == x { y } else { old }))),
];

/// Families differ on NaNs and zeros.
fn ordered(x: f64, y: f64) -> bool {
    x < y || y < x
}

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    for mode in MODES.into_iter().filter(|mode| !mode.is_private()) {
        for &(names, letter, operands, commutes, update) in OPERATIONS {
            let packed = ["f16", "bf16"].map(|ty| (format!("_{ty}"), Type::named(ty).times(2)));
            let plain = [32, 64].map(|bits| (format!("_{letter}{bits}"), Type::named(&format!("{letter}{bits}"))));
            // Before gfx11 the type is in the name, and a float's starts with `f`.
            let untyped = names.split(',').filter(|name| name.starts_with('f') == (letter == 'f'));
            let untyped = format!("{{{}}}", untyped.collect::<Vec<_>>().join(","));
            let typed = plain.iter().chain(packed.iter().filter(|_| letter == 'f'));
            let typed = typed.map(|(suffix, ty)| (format!("{{{names}}}{{,_rtn}}{suffix}"), *ty));
            for (pattern, ty) in typed.chain([(untyped.clone(), plain[0].1), (untyped + "_x2", plain[1].1)]) {
                for name in cases.names(&format!("{}_{{,atomic_}}{pattern}", mode.prefix)) {
                    for returns in
                        [true, false].into_iter().filter(|&it| mode.prefix != "ds" || it == name.contains("rtn"))
                    {
                        Atomic { mode, ty, operands, commutes, update, returns }.add(cases, &name);
                    }
                }
            }
        }
    }
    counters(cases);
    scalar(cases);
}

#[derive(Clone, Copy)]
struct Atomic {
    mode: Mode,
    ty: Type,
    operands: usize,
    commutes: bool,
    update: Update,
    returns: bool,
}

impl Atomic {
    fn size(self) -> usize {
        4 * self.ty.words()
    }

    /// Operand 2 holds all the data, and operand 3 takes the old value.
    fn text(self, target: Target, name: &str) -> String {
        let Self { mode, ty, .. } = self;
        let others = format!("{{=v:{}}} {{=v:{ty}}}", ty.times(self.operands as u32));
        let data = match (mode.prefix, self.operands) {
            ("ds", 2) => format!("{{2.0-{}}}, {{2.{}-{}}}", ty.words() - 1, ty.words(), 2 * ty.words() - 1),
            _ => "{2}".into(),
        };
        let returning = match target.processor {
            _ if !self.returns || mode.prefix == "ds" => "",
            "gfx942" | "gfx950" => " sc0",
            _ if target.generation() >= 12 => " th:TH_ATOMIC_RETURN",
            _ => " glc",
        };
        let result = (self.returns && mode.prefix != "buffer").then_some("{3}");
        mode.start(target, ty, self.size(), true, &others)
            + &mode.instruction(target, name, result, Some(&data))
            + returning
    }

    fn add(self, cases: &mut Cases, name: &str) {
        let case = cases.add(name, &self.text(cases.target, name), move |wave| self.run(wave));
        case.is_variant = !self.mode.is_usual() || (!self.returns && self.mode.prefix != "ds");
        case.prepared(move |wave, random| {
            self.mode.scatter(wave, random, self.size(), true);
            for lane in wave.active() {
                let (old, place) = (self.mode.load(wave, lane, 0..self.size()), random.usize(..3) * self.size());
                if place < self.operands * self.size() && random.bool() {
                    wave.write(2, lane, place..place + self.size(), Some(old));
                }
            }
        });
    }

    fn combine(self, old: u128, data: u128) -> Option<u128> {
        let ty = self.ty;
        let element = |shift: u32| {
            let parts = [old, data, data >> (8 * self.size())].map(|bits| bits >> shift);
            let bits = match self.update {
                Int(update) => update(ty.int(parts[0]), ty.int(parts[1]), ty.int(parts[2])) as u128,
                Float(update) => {
                    // Whether denormals are kept depends on the chip and the memory.
                    let [old, x, y] = parts.map(|bits| ty.float(bits));
                    let normal = |x: &f64| *x == 0.0 || x.is_nan() || x.abs() >= ty.least_normal();
                    ty.encode(update(old, x, y).filter(|new| [old, x, y, *new].iter().all(normal))?)
                }
            };
            Some((bits & ones(ty.bits)) << shift)
        };
        (0..ty.count).map(|place| element(place * ty.bits)).sum()
    }

    fn run(self, wave: &mut Wave) {
        let (mode, size, before) = (self.mode, self.size(), wave.clone());
        let active = before.active();
        for &lane in &active {
            let sharing: Vec<_> = active.iter().filter(|&&other| before.get(1, other) == before.get(1, lane)).collect();
            let old = mode.load(&before, lane, 0..size);
            let new = sharing.iter().try_fold(old, |old, &&other| self.combine(old, before.get(2, other)));
            mode.store(wave, size, [(lane, 0, new.filter(|_| self.commutes || sharing.len() == 1))]);
            if self.returns {
                wave.write(
                    if mode.prefix == "buffer" { 2 } else { 3 },
                    lane,
                    0..size,
                    (sharing.len() == 1).then_some(old),
                );
            }
        }
    }
}

/// One counter for the wave, moved by the number of active lanes.
fn counters(cases: &mut Cases) {
    for (name, sign) in [("ds_append", 1), ("ds_consume", -1)] {
        cases.add(
            name,
            &format!("; {{=lds:u32}}\ns_mov_b32 m0, {{0}}\ns_nop 0\n{name} {{=v:u32}} offset:4"),
            move |wave| {
                let old = wave.get(0, 1);
                wave.update(1, |_, _| old);
                wave.set(0, 1, old.wrapping_add_signed(sign * wave.active().len() as i128));
            },
        );
    }
}

fn scalar(cases: &mut Cases) {
    for &(names, letter, operands, commutes, update) in OPERATIONS.iter().filter(|row| row.1 != 'f') {
        for (suffix, bits) in [("", 32), ("_x2", 64)] {
            let ty = Type::named(&format!("{letter}{bits}"));
            let atomic = Atomic { mode: MODES[0], ty, operands, commutes, update, returns: true };
            for name in cases.names(&format!("s_atomic_{{{names}}}{suffix}")) {
                let text = format!("{name} {{=s:{}}}, {{=global:{ty}}}, 0 glc", ty.times(operands as u32));
                let case = cases.add(&name, &text, move |wave| {
                    let old = wave.get(1, 0);
                    wave.set(1, 0, atomic.combine(old, wave.get(0, 0)));
                    wave.set_element(0, 0, 0, old);
                });
                case.prepared(move |wave, random| {
                    if random.bool() {
                        wave.set_element(0, 0, operands - 1, wave.get(1, 0));
                    }
                });
            }
        }
    }
}
