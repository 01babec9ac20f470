//! Seeded C++ kernels with no undefined behaviour and no races, for `compare.h` to run on both sides.
//!
//! In a template, `$e` is a 32-bit expression, `$w` a 64-bit one, `$f` a float, `$c` a condition and `$k` a small
//! constant; `$a`, `$W`, `$F`, `$p` and `$u` are variables of those types and a uniform one; `$b` is a block, and
//! `$l` the body of a loop.

use std::ops::Range;

use fastrand::Rng;

const PRELUDE: &str = r#"#include "compare.h"

// Whichever way a kernel ends, it reports these.
struct Variables {
    const Thread& t;
    u32 a0 = t.word(0), a1 = t.word(1), a2 = t.word(2), a3 = t.local, u0 = t.in[t.group], u1 = t.in[t.group + 9];
    u64 w0 = t.wide(3), w1 = t.wide(4);
    float f0 = i32(a1) / 65536.0f, f1 = u8(a2);
    u16 h = a0;
    u8 c = a1;
    bool p0 = a0 & 16, p1 = a1 & 16;

    INLINE ~Variables() {
        t.out[0] = a0 | u64(a1) << 32, t.out[1] = a2 | u64(a3) << 32, t.out[2] = w0, t.out[3] = w1;
        t.out[4] = h | c << 16 | p0 << 24 | p1 << 25, t.put(5, f0), t.put(6, f1);
    }
};

CALLED u32 called(u32 x, u32 y) {
    for (u32 n = 0; n < y % 4; n++) x = x * 7 + y;
    return x;
}
"#;

const LEAVES: [(char, &[&str]); 10] = [
    ('a', &["v.a0", "v.a1", "v.a2", "v.a3"]),
    ('W', &["v.w0", "v.w1"]),
    ('F', &["v.f0", "v.f1"]),
    ('p', &["v.p0", "v.p1"]),
    ('u', &["v.u0", "v.u1"]),
    ('k', &["1u", "2u", "3u", "4u", "5u", "7u", "12u", "16u", "31u"]),
    ('e', &["$a", "$a", "$a", "$a", "$u", "$k", "u32(v.h)", "u32(v.c)", "t.id", "0xfffffff0u"]),
    ('w', &["$W", "$W", "u64($a)", "u64(i32($a))"]),
    ('f', &["$F", "$F", "0.75f"]),
    ('c', &["$p", "$a & 1", "$a % 3 == 0", "$u & 2", "t.local < $k"]),
];

const OPERATIONS: [(char, &[&str]); 4] = [
    (
        'e',
        &[
            "$e + $e",
            "$e - $e",
            "$e * $e",
            "$e ^ $e",
            "$e & $e",
            "$e | $e",
            "$e << $e % 32",
            "$e >> $k",
            "$e / ($e | 1)",
            "$e % $k",
            "u32(i32($e) >> $k)",
            "u32(int8_t($e))",
            "$c ? $e : $e",
            "u32(bool($c))",
            "u32($w)",
            "u32($w >> 32)",
            "u32(__builtin_popcount($e))",
            "u32(i32(fminf(fmaxf($f, -1e9f), 1e9f)))",
            "t.in[$e % INPUTS]",
            "t.in[t.id * $k % INPUTS]",
            "load<u32>((const u8*)t.in + $e % 9999)",
            "u32(load<u16>((const u8*)t.in + t.id + $k))",
            "array[$e % 6]",
        ],
    ),
    (
        'w',
        &[
            "$w + $w",
            "$w - $w",
            "$w * $w",
            "$w ^ $w",
            "$w << $e % 64",
            "u64(i64($w) >> $k)",
            "$c ? $w : $w",
            "u64($e) * $e",
            "load<u64>((const u8*)t.in + t.local * $k)",
        ],
    ),
    ('f', &["$f + $f", "$f * $f", "$f - $f", "$f / $f", "fmaf($f, $f, $f)", "float(int16_t($e))", "$c ? $f : $f"]),
    ('c', &["$e < $e", "i32($e) >= i32($e)", "$w > $w", "$f < $f", "$c && $c", "$c || $c", "!$c", "!$c != !$c"]),
];

const STATEMENTS: &[&str] = &[
    "$a = $e;",
    "$a += $e;",
    "$a ^= $e;",
    "$W += $w;",
    "$F = $f;",
    "$p = $c;",
    "v.h = u32(v.h) * 3 + $e;",
    "v.c += $e;",
    "$u = $u * 5 + $k;",
    "array[$e % 6] = $e;",
    "t.out[8 + $e % 4] += $w;",
    "store<u32>((u8*)(t.out + 12) + $e % 28, $e);",
    "t.shared[512 + t.local] += $e;",
    "$a -= t.shared[512 + t.local];",
    "__atomic_fetch_add(t.counters + $e % 8, $e, __ATOMIC_RELAXED);",
    "$a = called($e, $e);",
];

const NESTED: &[&str] = &[
    "if ($c) $b",
    "if ($c) $b else $b",
    "for (u32 n = $e % 5; n > 0; n--) $l",
    "for (u32 n = 0, end = $u % 4; n < end; n++) $l",
    "for (u32 n = 0; n < 6 && $c; n++, $a += n) $l",
    "switch ($e % 5) { case 0: $b case 1: $b break; case 3: $b }",
];

/// Only where the whole workgroup is together. Its size is then a multiple of any wave's.
const COLLECTIVE: &[&str] = &[
    "$W ^= t.ballot($c);",
    "$a += t.shuffle($e, $e);",
    "$a ^= t.shuffle($e, t.lane ^ $k);",
    "$a += t.first($e);",
    "if (t.ballot($c) % 3 == 0) $b",
    "t.shared[t.local] = $e; t.barrier(); $a += t.shared[$e % t.size]; t.barrier();",
    "t.shared[t.local] = $e; t.sync_wave(); $a += t.shared[t.local ^ $k]; t.barrier();",
];

struct Generator {
    random: Rng,
    depth: usize,
    in_loop: bool,
    may_return: bool,
}

pub fn program(seeds: Range<u64>) -> String {
    PRELUDE.to_owned() + &seeds.map(kernel).collect::<String>()
}

fn kernel(seed: u64) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), depth: 0, in_loop: false, may_return: false };
    let phases = generator.random.usize(..4).saturating_sub(1);
    let size = if phases == 0 { generator.random.u32(1..130) } else { 64 * generator.random.u32(1..=2) };
    let mut text = format!(
        "\nKERNEL(seed_{seed}, 3, {size}) {{\n    Variables v{{t}};\n    u32 array[6] = {{1, 2, 3, 4, 5, 6}};\n"
    );
    text += "    t.shared[512 + t.local] = 0;\n";
    for _ in 0..phases {
        text += &generator.statements();
        let collective = generator.choose(COLLECTIVE, 2);
        text += &format!("    {collective}\n");
    }
    generator.may_return = true;
    text + &generator.statements() + &generator.statements() + "}\n"
}

impl Generator {
    fn statements(&mut self) -> String {
        self.depth += 1;
        let mut text = String::new();
        for _ in 0..self.random.usize(1..4) {
            let choices = match self.random.usize(..10) {
                0 if self.in_loop => &["if ($c) break;", "if ($c) continue;"],
                1 if self.may_return => &["if ($c && $c) return;"][..],
                roll if roll > 2 + 2 * self.depth => NESTED,
                _ => STATEMENTS,
            };
            text += &format!("{}{}\n", "    ".repeat(self.depth), self.choose(choices, 2));
        }
        self.depth -= 1;
        text
    }

    /// `height` bounds the nesting of expressions.
    fn choose(&mut self, templates: &[&str], height: u32) -> String {
        let mut pieces = templates[self.random.usize(..templates.len())].split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            text += &self.expand(piece.chars().next().expect("a letter follows `$`"), height);
            text += &piece[1..];
        }
        text
    }

    fn expand(&mut self, kind: char, height: u32) -> String {
        if matches!(kind, 'b' | 'l') {
            let outside = self.in_loop;
            self.in_loop |= kind == 'l';
            let block = format!("{{\n{}{}}}", self.statements(), "    ".repeat(self.depth));
            self.in_loop = outside;
            return block;
        }
        let find = |table: &[(char, &'static [&'static str])]| table.iter().find(|row| row.0 == kind).map(|row| row.1);
        match find(&OPERATIONS).filter(|_| height > 0 && self.random.u8(..3) != 0) {
            Some(operations) => format!("({})", self.choose(operations, height - 1)),
            None if kind == 'c' => format!("({})", self.choose(find(&LEAVES).expect("conditions have leaves"), 0)),
            None => self.choose(find(&LEAVES).expect("the letter means something"), 0),
        }
    }
}
