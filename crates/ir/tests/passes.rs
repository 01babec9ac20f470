//! What the passes recover, and what they must leave, on code in the shapes that the compiler emits.

use anyhip_ir::{
    Function, Op, Stage,
    analysis::{Independence, KnownBits},
    passes::{self, Facts},
};

const PRELUDE: &str = "kernel \"k\" wave32 arguments 32
entry:
  lane: b32 = input.lane
  live: bool = input.live
  n: b32 = argument.0
  out: b32 = shl lane, 2
";

fn parsed(body: &str) -> Function {
    let function: Function = format!("{PRELUDE}{body}").parse().unwrap();
    function.verify().unwrap();
    function
}

fn optimised(body: &str) -> Function {
    passes::optimise(parsed(body))
}

#[track_caller]
fn assert_counts(function: &Function, expected: &[(&str, usize)]) {
    for &(name, count) in expected {
        let found = function.values().filter(|&value| function[value].op.to_string() == name).count();
        assert_eq!(found, count, "{name} in\n{function}");
    }
}

fn per_lane_branches(function: &Function) -> usize {
    let independence = Independence::new(function);
    function.blocks.keys().filter(|&block| independence.branches_per_lane(block)).count()
}

/// Lanes count up to their own number, and those that have finished keep their count.
fn counting_loop(inside: &str, after: &str) -> String {
    format!(
        "  start: b32 = ballot live
  jump loop
loop:
  exec: b32 = phi entry: start, loop: staying
  left: b32 = phi entry: 0, loop: leaving
  count: b32 = phi entry: 0, loop: kept
  trips: b32 = phi entry: 0, loop: more
  active: bool = lane_bit exec
  more: b32 = add trips, 1
  next: b32 = add count, 1
  kept: b32 = select active, next, count
{inside}
  done: bool = cmp.le_u lane, kept
  finishing: bool = and active, done
  vcc: b32 = ballot finishing
  leaving: b32 = or vcc, left
  gone: b32 = not leaving
  staying: b32 = and exec, gone
  stays: bool = lane_bit staying
  again: bool = any stays
  branch again, loop, after
after:
  restored: b32 = or staying, leaving
  all: bool = lane_bit restored
{after}
  return"
    )
}

#[test]
fn a_lane_that_sits_out_a_loop_keeps_what_it_came_with() {
    // The register is a sum of zero in the lanes that skip the loop, and a cursor in the others.
    let sharing = |keeper: &str| {
        optimised(&format!(
            "  inside: bool = cmp.lt_u lane, n
  first: b32 = select inside, out, 0
  jump loop
loop:
  active: bool = phi entry: inside, loop: stays
  cursor: b32 = phi entry: first, loop: moved
  word: b32 = load.lds.4 active, cursor
  next: b32 = add cursor, 128
  moved: b32 = select {keeper}, next, cursor
  more: bool = cmp.ne word, 0
  stays: bool = and active, more
  again: bool = any stays
  branch again, loop, after
after:
  result: b32 = select inside, n, moved
  store.lds.4 live, out, result
  return"
        ))
    };
    let kept = |function: Function| {
        let result = function.values().filter(|&value| function[value].op == Op::Select).last().unwrap();
        function.constant(function[result].args[2])
    };
    assert_eq!(kept(sharing("active")), Some(0));
    assert_eq!(kept(sharing("live")), None);
}

#[test]
fn a_counter_stays_within_its_loop_s_limit() {
    let limit = |step: &str, test: &str| {
        let function = parsed(&format!(
            "  jump loop
loop:
  count: b32 = phi entry: 4, loop: next
  next: b32 = {step}
  again: bool = {test}
  branch again, loop, after
after:
  return"
        ));
        let phi = function.values().find(|&value| function[value].op == Op::Phi).unwrap();
        KnownBits::new(&function, &[]).get(phi).max
    };
    assert_eq!(limit("add count, 4", "cmp.ne next, 64"), 60);
    assert_eq!(limit("shl count, 1", "cmp.lt_u count, 64"), 64);
    assert_eq!(limit("add count, 4", "cmp.ne next, 63"), 0xffff_fffc);
    assert_eq!(limit("add count, 4", "cmp.ne next, n"), 0xffff_fffc);
}

#[test]
fn a_value_that_outlives_a_divergent_loop_keeps_its_merge() {
    let function = optimised(&counting_loop("", "  store.lds.4 all, out, kept"));
    assert_counts(&function, &[("select", 1), ("ballot", 0), ("lane_bit", 0)]);
    let store = function.values().find(|&value| matches!(function[value].op, Op::Store(_))).unwrap();
    assert_eq!(function[function[store].args[0]].op.to_string(), "input.live", "{function}");
    assert_eq!(per_lane_branches(&function), 1);
}

#[test]
fn a_value_that_only_active_lanes_use_loses_its_merge() {
    assert_counts(&optimised(&counting_loop("", "  store.lds.4 all, out, lane")), &[("select", 0)]);
}

#[test]
fn a_loop_whose_trip_count_is_seen_afterwards_stays_in_lockstep() {
    assert_eq!(per_lane_branches(&optimised(&counting_loop("", "  store.lds.4 all, out, more"))), 0);
}

#[test]
fn a_shuffle_sees_the_merge_and_keeps_its_loop_in_lockstep() {
    let inside = "  other: b32 = xor lane, 1\n  seen: b32 = shuffle kept, other\n  store.scratch.4 active, n, seen";
    let function = optimised(&counting_loop(inside, ""));
    assert_counts(&function, &[("select", 1)]);
    assert_eq!(per_lane_branches(&function), 0);
}

fn guarded(inside: &str, after: &str) -> String {
    format!(
        "  wanted: bool = cmp.lt_u lane, n
  active: bool = and live, wanted
  some: bool = any active
  branch some, inside, after
inside:
{inside}
  jump after
after:
{after}
  return"
    )
}

#[test]
fn a_skipped_region_runs_per_lane_unless_the_skip_is_a_vote() {
    assert_eq!(per_lane_branches(&optimised(&guarded("  store.lds.4 active, out, n", ""))), 1);
    assert_eq!(per_lane_branches(&optimised(&guarded("  store.lds.4 live, out, n", ""))), 0);
    let flag = "  flag: b32 = phi entry: 0, inside: 1\n  store.lds.4 live, out, flag";
    assert_eq!(per_lane_branches(&optimised(&guarded("", flag))), 0);
}

#[test]
fn lanes_that_may_talk_through_memory_stay_in_lockstep_and_meet() {
    let inside = "  store.lds.4 active, out, lane
  beside: b32 = xor out, 4
  heard: b32 = load.lds.4 active, beside
  store.scratch.4 active, n, heard";
    let function = optimised(&guarded(inside, ""));
    let independence = Independence::new(&function);
    assert_eq!(per_lane_branches(&function), 0);
    let meetings: Vec<String> =
        function.values().filter(|&v| independence.meets_before(v)).map(|v| function[v].op.to_string()).collect();
    assert_eq!(meetings, ["load.lds.4"]);
}

#[test]
fn a_store_waits_for_every_lanes_load_even_if_it_depends_on_its_own() {
    let function = optimised(
        "  mine: b32 = load.lds.4 live, out\n  beside: b32 = xor out, 4\n  store.lds.4 live, beside, mine\n  return",
    );
    let independence = Independence::new(&function);
    assert_eq!(function.values().filter(|&value| independence.meets_before(value)).count(), 1);
}

#[test]
fn a_chain_of_uniform_loads_that_idle_lanes_rely_on_votes_at_every_link() {
    for links in [2, 7] {
        let mut body = "  active: bool = cmp.lt_u lane, n\n  p0: b32 = argument.4\n".to_owned();
        (0..links).for_each(|link| body += &format!("  p{}: b32 = load.lds.4 active, p{link}\n", link + 1));
        let function = parsed(&format!("{body}  store.lds.4 live, out, p{links}\n  return"));
        assert_counts(&passes::lower_for_threads(&function, |_, _| false, |_| false), &[("any", links)]);
    }
}

#[test]
fn a_carry_chain_is_one_addition_and_its_halves_one_phi() {
    let function = optimised(
        "  jump loop
loop:
  low: b32 = phi entry: out, loop: next_low
  high: b32 = phi entry: n, loop: next_high
  address: b64 = pack low, high
  word: b32 = load.global.4 live, address
  next_low: b32 = add low, 4
  carry: bool = carry_out low, 4, false
  next_high: b32 = add_with_carry 0, high, carry
  first: b32 = read_lane word, 0
  again: bool = cmp.ne first, 0
  branch again, loop, after
after:
  return",
    );
    assert_counts(&function, &[("phi", 1), ("add", 1), ("add_with_carry", 0), ("carry_out", 0)]);
}

#[test]
fn spills_to_lanes_and_to_scratch_become_values() {
    let function = optimised(&guarded(
        "  here: bool = cmp.eq lane, 3
  spilled: b32 = select here, n, out
  store.scratch.4 active, 8, lane",
        "  register: b32 = phi entry: 7, inside: spilled
  scalar: b32 = read_lane register, 3
  vector: b32 = load.scratch.4 active, 8
  store.lds.8 active, out, scalar, vector",
    ));
    assert_counts(&function, &[("read_lane", 0), ("select", 0), ("load.scratch.4", 0), ("store.scratch.4", 0)]);
}

#[test]
fn only_a_loop_that_polls_yields() {
    for (load, yields) in [("global.4.coherent live, 64_b64", 1), ("lds.4 live, 64", 1), ("lds.4 live, place", 0)] {
        let function = passes::lower(&parsed(&format!(
            "  jump loop
loop:
  place: b32 = phi entry: 0, loop: word
  word: b32 = load.{load}
  again: bool = cmp.ne word, 0
  branch again, loop, after
after:
  return"
        )));
        assert_counts(&function, &[("yield", yields)]);
    }
}

#[test]
fn specialised_ids_are_right_for_every_work_item() {
    let function = parsed(
        "  x: b32 = input.local_id.x\n  y: b32 = input.local_id.y\n  z: b32 = input.local_id.z
  store.lds.12 live, out, x, y, z\n  return",
    );
    for size @ [width, height, _] in
        [[1, 1, 1], [1000, 1, 1], [64, 3, 2], [96, 5, 2], [7, 11, 13], [8, 8, 8], [1, 1023, 1]]
    {
        let facts = Facts { group_size: size, ..Facts::default() };
        let function = passes::specialise(&function, &facts);
        for item in 0..facts.work_items().next_multiple_of(32) {
            let mut values = std::collections::HashMap::new();
            for value in function.values() {
                let inst = &function[value];
                let args: Vec<u64> = inst.args.iter().map(|arg| values[arg]).collect();
                let bits = match inst.op {
                    Op::Const(bits) => bits,
                    Op::Input(anyhip_ir::Input::Lane) => (item % 32).into(),
                    Op::Input(anyhip_ir::Input::Wave) => (item / 32).into(),
                    Op::Store(_) => {
                        let expected = [item % width, item / width % height, item / width / height].map(u64::from);
                        assert_eq!(args[0] == 1, item < facts.work_items());
                        assert!(args[0] == 0 || args[2..] == expected, "item {item} of {size:?}: {args:?}");
                        continue;
                    }
                    op => anyhip_ir::eval::lane(op, inst.ty, function[inst.args[0]].ty, &args).unwrap(),
                };
                values.insert(value, bits);
            }
        }
    }
}

#[test]
fn sums_stay_in_tiles_round_a_loop_and_leave_them_once_after_it() {
    let list = |name: &str| (0..8).map(|word| format!("{name}{word}")).collect::<Vec<_>>().join(", ");
    let each = |line: fn(u32) -> String| (0..8).map(line).collect::<String>();
    let product = |name: &str, addends: &str| {
        let factors = ["lane"; 16].join(", ");
        let words: String = (0..8).map(|word| format!("  {name}{word}: b32 = extract.{word} {name}\n")).collect();
        format!("  {name}: b32x8 = matrix.whole.mirrored.16.16.1.1.f16.f16 {factors}, {}\n{words}", list(addends))
    };
    let function = parsed(&format!(
        "  jump again\nagain:\n{}  i: b32 = phi entry: 0, again: next\n{}{}  next: b32 = add i, 1
  more: bool = cmp.lt_u next, n\n  branch more, again, done\ndone:\n  store.lds.32 live, out, {}\n  return",
        each(|word| format!("  c{word}: b32 = phi entry: out, again: e{word}\n")),
        product("d", "c"),
        product("e", "d"),
        list("e"),
    ));
    let function = passes::lower_for_threads(&function, |_, _| false, |_| true);
    let stages = |block: &anyhip_ir::BlockData| {
        let stage =
            |value: anyhip_ir::Value| if let Op::Matrix(_, stage) = function[value].op { Some(stage) } else { None };
        block.values().filter_map(stage).collect::<Vec<_>>()
    };
    let expected = [&[Stage::Spread, Stage::Tile][..], &[Stage::Tiled; 2], &[Stage::Untile]];
    assert_eq!(function.blocks.values().map(stages).collect::<Vec<_>>(), expected, "{function}");
}

/// With work-item ids where the prelude has the lane's number.
fn by_work_item(body: &str) -> Function {
    let text = format!("{PRELUDE}{body}").replace("input.lane", "input.local_id.x");
    passes::assume_whole_waves(&passes::optimise(text.parse().unwrap()))
}

#[test]
fn only_lanes_that_never_notice_their_wave_suit_any_width() {
    let suits = |body: &str| passes::suits_any_width(&by_work_item(body));
    assert!(suits(&guarded("  word: b32 = load.lds.4 active, out\n  store.lds.4 active, n, word", "  barrier")));
    assert!(suits(&counting_loop("", "  store.lds.4 all, out, kept")));
    assert!(!suits(&counting_loop("", "  store.lds.4 all, out, more")));
    for inside in [
        "  barrier",
        "  store.lds.4 live, out, n",
        "  word: b32 = load.lds.4 live, out\n  store.lds.4 active, n, word",
        "  first: b32 = read_first active, out\n  store.lds.4 active, out, first",
    ] {
        assert!(!suits(&guarded(inside, "")), "{inside}");
    }
    let waiting = |pause: &str| {
        suits(&format!(
            "  jump poll\npoll:\n{pause}\n  flag: b32 = load.lds.4 live, 0\n  unset: bool = cmp.eq flag, 0
  branch unset, poll, done\ndone:\n  return"
        ))
    };
    assert!(!waiting("") && waiting("  barrier"));
}

#[test]
fn an_else_that_was_copied_into_both_sides_of_its_if_is_joined_again() {
    let function = by_work_item(
        "  low: bool = cmp.lt_u lane, n
  high: bool = not low
  some: bool = any low
  branch some, first, skipped
first:
  store.scratch.4 low, out, n
  rest: bool = any high
  branch rest, second, done
skipped:
  others: bool = any high
  branch others, second, done
second:
  store.scratch.4 high, out, lane
  jump done
done:
  return",
    );
    assert_counts(&function, &[("any", 2)]);
    assert_eq!(per_lane_branches(&function), 2);
}

#[test]
fn the_usual_case_has_no_mask_and_asks_no_more_of_a_pitch_than_it_needs() {
    let inside = "  pitch: b32 = argument.4\n  row: b32 = mul out, pitch\n  x: b32 = xor row, n
  y: b32 = mul x, x\n  store.lds.16 active, row, x, y, n, n";
    let facts = Facts { group_size: [32, 1, 1], ..Facts::default() };
    let function =
        passes::favour_usual_case(passes::specialise(&optimised(&guarded(inside, "")), &facts), Some(&facts));
    let known = KnownBits::new(&function, &[]);
    let mut stores: Vec<_> = (function.values().map(|value| &function[value]).filter(|inst| inst.op.has_effect()))
        .map(|inst| (function.constant(inst.args[0]), known.get(inst.args[1]).low_zeros()))
        .collect();
    stores.sort_unstable();
    assert_eq!(stores, [(None, 2), (Some(1), 4)], "{function}");
}

#[test]
fn stores_need_no_meeting_only_if_they_are_fields_of_one_record() {
    for (offset, meetings) in [(8, 0), (4, 1), (12, 1)] {
        let function = parsed(&format!(
            "  record: b32 = shl lane, 4\n  field: b32 = add record, {offset}
  store.lds.8 live, record, n, n\n  store.lds.8 live, field, lane, lane\n  return"
        ));
        let independence = Independence::new(&function);
        assert_eq!(function.values().filter(|&value| independence.meets_before(value)).count(), meetings);
    }
}

#[test]
fn a_factor_is_loaded_in_fragments_unless_memory_may_change_between_its_words() {
    let words = |name: &str| (0..4).map(|it| format!("  {name}{it}: b32 = extract.{it} {name}\n")).collect::<String>();
    for (between, narrow, wide) in [("", 2, 0), ("  store.lds.4 true, out, n", 0, 2)] {
        let (factor, sums) = ("a0, a1, a2, a3, b0, b1, b2, b3", ["n"; 8].join(", "));
        let function = parsed(&format!(
            "  row: b32 = shl lane, 5\n  half: b32 = add row, 16\n  a: b32x4 = load.lds.16 true, row\n{}{between}
  b: b32x4 = load.lds.16 true, half\n{}  d: b32x8 = matrix.whole.mirrored.16.16.1.1.f16.f16 {factor}, {factor}, {sums}
  sum: b32 = extract.0 d\n  store.lds.4 true, out, sum\n  return",
            words("a"),
            words("b"),
        ));
        let function = passes::lower_for_threads(&function, |_, _| false, |_| true);
        assert_counts(&function, &[("load.lds.8", narrow), ("load.lds.16", wide)]);
    }
}

#[test]
fn a_grid_stride_loop_is_unrolled_unless_what_it_loads_ends_it() {
    for (tested, loads) in [("next", 4), ("total", 1)] {
        let function = parsed(&format!(
            "  step: b32 = argument.4\n  jump loop\nloop:
  i: b32 = phi entry: lane, loop: next
  sum: b32 = phi entry: 0, loop: kept
  active: bool = phi entry: true, loop: stays
  address: b64 = zero_extend i
  word: b32 = load.global.4 active, address
  total: b32 = add sum, word
  kept: b32 = select active, total, sum
  next: b32 = add i, step
  more: bool = cmp.lt_s {tested}, n
  stays: bool = and active, more
  again: bool = any stays
  branch again, loop, done\ndone:\n  store.lds.4 true, out, kept\n  return"
        ));
        let function = passes::lower_for_threads(&function, |_, _| false, |_| false);
        assert_counts(&function, &[("load.global.4", loads), ("select", loads), ("any", 1)]);
        assert_eq!(per_lane_branches(&function), 1);
    }
}
