use crate::{Function, Op};

const SAMPLE: &str = r#"kernel "scan<float; \u{22}x\u{22}>" wave64 arguments 24
b0:
  v0: b32 = input.local_id.x
  v1: bool = input.live
  v2: b32 = argument.8
  v3: b64 = pack v2, 0x1234
  v4: b32x3 = load.global.12.coherent v1, v3
  v5: b32 = extract.2 v4
  v6: b16 = undefined
  jump b1
b1:
  v7: b32 = phi b0: -1, b2: v9
  v8: b64 = phi b0: 7_b64, b2: v14
  v9: b32 = mul_high_s v7, v5
  v10: bool = fcmp.uge v6, 0x3c00_b16
  v11: bool = any v10
  branch v11, b2, b3
b2:
  v12: b32 = atomic.lds.compare_swap true, v0, v9, 254
  v13: b64 = zero_extend v12
  v14: b64 = ldexp v13, -254
  v15: b64 = atomic.global.fmin v1, v3, v8
  fence.device
  barrier
  branch false, b4, b1
b3:
  v18: b32 = read_lane v0, v2
  v19: b32 = count_ones v18
  store.scratch.8 v1, 0, v19, v0
  return
b4:
  trap abort
"#;

fn parse(text: &str) -> Function {
    text.parse().unwrap_or_else(|error| panic!("{error} in\n{text}"))
}

#[test]
fn both_forms_round_trip() {
    let mut function = parse(SAMPLE);
    assert_eq!(function.verify(), Ok(()));
    assert_eq!(function.name, r#"scan<float; "x">"#);
    assert_eq!(function.to_string(), SAMPLE);

    let barrier = |function: &Function| function.values().find(|&value| function[value].op == Op::Barrier).unwrap();
    let value = barrier(&function);
    function[value].origin = 0x1a40;
    let again = parse(&format!("{function:#}"));
    assert_eq!(again.to_string(), SAMPLE);
    assert_eq!(again[barrier(&again)].origin, 0x1a40);
}

#[test]
fn names_comments_and_the_order_of_phi_operands_are_free() {
    let function = parse(
        "; counts\n kernel \"k\" wave32 arguments 0 ; none\n start:\n jump again\n\n again:\n
         n: b32 = phi again: next, start: 0x0\n next : b32=add n ,1 ; step\n jump again",
    );
    let body = "b0:\n  jump b1\nb1:\n  v0: b32 = phi b0: 0, b1: v1\n  v1: b32 = add v0, 1\n  jump b1\n";
    assert_eq!(function.to_string(), format!("kernel \"k\" wave32 arguments 0\n{body}"));
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (from, to, error) in [
        ("wave64", "wave16", r#"line 1: expected `kernel "NAME" wave32|wave64 arguments BYTES`"#),
        ("pack", "peck", "line 6: `peck` is not an operation"),
        ("v6: b16", "v6: b8", "line 9: `b8` is not a type"),
        ("v6: b16", "v5: b16", "line 9: `v5` is defined twice"),
        ("0x3c00_b16", "0x13c00_b16", "line 15: `0x13c00_b16` is neither a value nor a constant that fits"),
        ("jump b1", "jump b9", "line 10: no block is called `b9`"),
        ("jump b1", "jump", "line 10: `jump` does not take 0 operands"),
        ("b2: v9", "b3: v9", "line 12: a phi must name each block that leads here, once"),
        ("  return\n", "", "line 30: the block above does not end in `jump`, `branch`, `return` or `trap`"),
    ] {
        assert_eq!(SAMPLE.replace(from, to).parse::<Function>().unwrap_err().to_string(), error);
    }
}

#[test]
fn mutated_text_is_refused_or_round_trips() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<&str> = SAMPLE.split_inclusive([' ', '.', ',', '\n']).collect();
    let (mut parsed, mut verified) = (0, 0);
    for _ in 0..20_000 {
        let mut mutant = pieces.clone();
        for _ in 0..random.usize(1..3) {
            let (place, other) = (random.usize(..mutant.len()), pieces[random.usize(..pieces.len())]);
            match random.u8(..4) {
                0 => drop(mutant.remove(place)),
                1 => mutant.insert(place, &other[random.usize(..other.len())..]),
                2 => mutant[place] = random.choice(["é", "\\", "@", "0 ", "255.", "-", "b32x0 ", "\""]).unwrap(),
                _ => mutant[place] = other,
            }
        }
        if let Ok(function) = mutant.concat().parse::<Function>() {
            parsed += 1;
            let text = function.to_string();
            if function.verify().is_ok() {
                verified += 1;
                assert_eq!(parse(&text).to_string(), text);
            }
        }
    }
    assert!(verified > 500 && parsed > verified + 100, "{parsed} parsed, {verified} verified");
}
