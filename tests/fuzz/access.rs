//! Seeded C++ kernels that load and store in the ways that the CPU's compiler treats specially: rows of a block,
//! strides, clamps, structs, partial masks, and loops that it runs on fewer lanes at a time.
//!
//! In a template, `$i` is an index, `$c` a condition, `$u` a uniform number, `$k` a constant, `$p` a permutation of the
//! workgroup and `$T` a type.

use std::ops::Range;

use fastrand::Rng;

const PRELUDE: &str = r#"#include "compare.h"

template <class Unit, int UNITS> struct Element {
    Unit units[UNITS];

    INLINE static Element from(u32 seed) {
        Element made;
        for (int n = 0; n < UNITS; n++) made.units[n] = (seed + n) * 0x9e3779b97f4a7c15 >> 7;
        return made;
    }

    INLINE u32 digest() const {
        u64 sum = 0;
        for (int n = 0; n < UNITS; n++) sum = sum * 31 + units[n];
        return sum ^ sum >> 32;
    }
};

template <class T> INLINE u32 read(const u32* words, i32 index, i32 bytes) {
    return u32(index) < bytes / sizeof(T) ? ((const T*)words)[index].digest() : 1;
}

template <class T> INLINE u32 read_clamped(const u32* words, i32 index, i32 bytes) {
    return ((const T*)words)[std::min(std::max(index, 0), bytes / i32(sizeof(T)) - 1)].digest();
}

// The workgroup's results are four areas, with 32 bytes for each work-item in each.
template <class T> INLINE void write(const Thread& t, u32 area, u32 place, u32 spacing, u32 seed) {
    T* first = (T*)(t.out - t.local * RESULTS + area * t.size * 4);
    first[place * std::min(spacing, u32(32 / sizeof(T)))] = T::from(seed);
}
"#;

const BLOCKS: [[u32; 3]; 14] = [
    [16, 1, 1],
    [4, 2, 1],
    [64, 1, 1],
    [128, 1, 1],
    [96, 1, 1],
    [50, 1, 1],
    [8, 8, 1],
    [8, 4, 4],
    [16, 8, 1],
    [16, 3, 1],
    [4, 16, 1],
    [32, 4, 1],
    [24, 8, 1],
    [2, 8, 4],
];

const LEAVES: [(char, &[&str]); 6] = [
    ('i', &["x", "x", "x", "y", "i32(t.local)", "i32(t.id)", "(y * $u + x)", "((y + z * $k) * $k + x)", "$u"]),
    ('c', &["true", "true", "x < $u", "$i < $u", "$u <= $i", "$i != $k", "u32($i) < $k", "t.word(1) & 1", "y > 0"]),
    ('u', &["small", "large", "(small - 20)", "i32(t.group)", "edge"]),
    ('k', &["1", "1", "2", "3", "4", "5", "7", "8", "15", "16", "33", "64"]),
    ('p', &["t.local", "t.local", "t.size - 1 - t.local", "(t.local ^ 1)", "(z * COLUMNS + x) * ROWS + y"]),
    (
        'T',
        &[
            "Element<u8, 1>",
            "Element<u8, 3>",
            "Element<u16, 1>",
            "Element<u32, 1>",
            "Element<u32, 1>",
            "Element<u32, 1>",
            "Element<u32, 2>",
            "Element<u32, 3>",
            "Element<u32, 4>",
            "Element<u32, 6>",
            "Element<u64, 1>",
            "Element<u64, 3>",
        ],
    ),
];

/// Sums wrap, since `edge` lies near the largest integer.
const INDICES: &[&str] = &[
    "i32(u32($i) + $i)",
    "i32(u32($i) + $u)",
    "i32(u32($i) - $k)",
    "i32(u32($u) - $i)",
    "i32(u32($i) * $k)",
    "($i >> $k % 5)",
    "($i ^ $k)",
    "($i & $k)",
    "($i | $k)",
    "($i % $k)",
    "($i / (small + 1))",
    "std::min(+$i, +$u)",
    "std::max(+$i, +$u)",
    "i32(std::min(u32($i), u32($u)))",
    "($c ? $i : $i)",
    "i32(t.word(2) % 700)",
];

const STATEMENTS: &[&str] = &[
    "sum += read<$T>(t.in, $i, 4 * INPUTS);",
    "sum += read<$T>(t.in, $i, 4 * INPUTS);",
    "if ($c) sum += read_clamped<$T>(t.in, $i, 4 * INPUTS);",
    "if (($c) && ($c)) sum ^= read<$T>(t.shared, $i, 4 * t.size);",
    "sum += read_clamped<$T>(t.shared, $i, 4 * t.size);",
    "sum += ($c) || !($c) ? $i : 3;",
    "for (i32 n = 0; n < small % 7; n++) sum = sum * 3 + read<$T>(t.in, u32($i) + n * $k, 4 * INPUTS);",
    "for (u32 n = t.word(3) % 99, end = n + t.word(4) % 9; n < end; n++) sum += t.in[t.in[n] % INPUTS];",
    "for (u32 left = t.word(5) % 4096; left > $k; left /= 2) sum = sum * 5 + left + u32(u64(sum) * left >> 32);",
    "sum += bits<u32>(ldexpf(float(sum % 999) + 1, $i % 200)) + i32(float($i % 99) / 3);",
];

pub fn program(seeds: Range<u64>) -> String {
    PRELUDE.to_owned() + &seeds.map(kernel).collect::<String>()
}

fn kernel(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let [columns, rows, planes] = BLOCKS[random.usize(..BLOCKS.len())];
    let mut text = format!("\nKERNEL(access_{seed}, 5, dim3({columns}, {rows}, {planes})) {{\n");
    text += &format!("    constexpr u32 COLUMNS = {columns}, ROWS = {rows};\n");
    text += "    i32 x = t.x, y = t.y, z = t.z, small = t.in[t.group] % 40, large = t.in[t.group + 9] % 900;\n";
    text += "    i32 edge = 0x7fffffc0u + t.in[t.group + 20] % 128;\n    u32 sum = t.word(0);\n";
    text += &expand(&mut random, "    t.shared[$p] = sum;\n    t.barrier();\n", 0);
    for area in 0..4 {
        for _ in 0..random.usize(1..3) {
            let statement = STATEMENTS[random.usize(..STATEMENTS.len())];
            text += &format!("    {}\n", expand(&mut random, statement, 2));
        }
        text += &expand(&mut random, &format!("    if ($c) write<$T>(t, {area}, $p, $k, sum);\n"), 1);
    }
    text + "}\n"
}

/// `height` bounds the nesting of indices.
fn expand(random: &mut Rng, template: &str, height: u32) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (kind, choices) = LEAVES.into_iter().find(|row| piece.starts_with(row.0)).expect("a letter follows `$`");
        let choices = if kind == 'i' && height > 0 && random.u8(..4) > 0 { INDICES } else { choices };
        let choice = choices[random.usize(..choices.len())];
        text += &expand(random, choice, height.saturating_sub(1));
        text += &piece[1..];
    }
    text
}
