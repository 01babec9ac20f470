//! Barriers, yields, traps and stalls.

use anyhip_ir::{Function, Trap, launch::Dispatch};

use crate::interpret;

const WAVES: [(&str, u32); 2] = [("wave32", 32), ("wave64", 64)];

/// The body finds the buffer's address in `base`, its work-item in `item`, and that item's word at `own`.
fn kernel(wave: &str, body: &str) -> Function {
    let text = format!(
        "kernel \"test\" {wave} arguments 8
        entry:
          low: b32 = argument.0
          high: b32 = argument.4
          base: b64 = pack low, high
          live: bool = input.live
          wave: b32 = input.wave
          item: b32 = input.local_id.x
          offset: b32 = shl item, 2
          wide: b64 = zero_extend offset
          own: b64 = add base, wide
        {body}"
    );
    text.parse().unwrap()
}

fn groups(count: u32, items: u32) -> Dispatch {
    Dispatch {
        group_count: [count, 1, 1],
        group_size: [items, 1, 1],
        lds_bytes: 4096,
        scratch_bytes: 4,
        ..Dispatch::default()
    }
}

#[test]
fn registers_and_scratch_last_across_a_barrier() {
    let body = "
          square: b32 = mul item, item
          store.scratch.4 live, 0, item
          store.lds.4 live, offset, square
          barrier
          size: b32 = input.group_size.x
          from_end: b32 = sub size, item
          after: b32 = shl from_end, 2
          mirror: b32 = sub after, 4
          theirs: b32 = load.lds.4 live, mirror
          kept: b32 = load.scratch.4 live, 0
          both: b32 = add theirs, square
          sum: b32 = add both, kept
          store.global.4 live, own, sum
          return";
    for (wave, _) in WAVES {
        for items in [1, 33, 200, 1024] {
            let mut memory = vec![0; items as usize + 1];
            interpret(&kernel(wave, body), groups(3, items), memory.as_mut_ptr(), |_| panic!("it stalled")).unwrap();
            let expected = (0..items).map(|item| (items - 1 - item).pow(2) + item * item + item);
            assert_eq!(memory, expected.chain([0]).collect::<Vec<u32>>());
        }
    }
}

#[test]
fn a_barrier_does_not_wait_for_waves_that_have_ended() {
    let body = "
          parity: b32 = and wave, 1
          even: bool = cmp.eq parity, 0
          branch even, leave, stay
        stay:
          barrier
          store.global.4 live, own, wave
          return
        leave:
          return";
    for (wave, lanes) in WAVES {
        let mut memory = [0u32; 256];
        interpret(&kernel(wave, body), groups(2, 256), memory.as_mut_ptr(), |_| panic!("it stalled")).unwrap();
        assert_eq!(memory, std::array::from_fn(|item| item as u32 / lanes * (item as u32 / lanes % 2)));
    }
}

#[test]
fn waves_that_yield_can_wait_for_later_ones() {
    let body = "
          jump poll
        poll:
          yield
          turn: b32 = load.lds.4 true, 0
          mine: b32 = sub 3, wave
          go: bool = cmp.eq turn, mine
          branch go, work, poll
        work:
          next: b32 = add turn, 1
          store.lds.4 true, 0, next
          store.global.4 live, own, next
          return";
    for (wave, lanes) in WAVES {
        let mut memory = vec![0; 4 * lanes as usize];
        interpret(&kernel(wave, body), groups(1, 4 * lanes), memory.as_mut_ptr(), |_| panic!("it stalled")).unwrap();
        assert_eq!(memory, (0..4 * lanes).map(|item| 4 - item / lanes).collect::<Vec<_>>());
    }
}

/// Waits for word 0 to be set, and then counts itself in word 1.
const WAIT_FOR_HOST: &str = "
      jump poll
    poll:
      yield
      flag: b32 = load.global.4.coherent true, base
      unset: bool = cmp.eq flag, 0
      branch unset, poll, done
    done:
      counter: b64 = add base, 4_b64
      old: b32 = atomic.global.add live, counter, 1
      return";

#[test]
fn a_stalled_workgroup_offers_the_ones_after_it() {
    let mut memory = [0u32; 2];
    let flag = memory.as_mut_ptr();
    let stalled = |unstarted: &mut std::ops::Range<u64>| {
        assert_eq!(*unstarted, 1..5);
        unstarted.end = 3;
        // SAFETY: the kernel is paused, and the word is alive.
        unsafe { flag.write(1) };
        true
    };
    interpret(&kernel("wave32", WAIT_FOR_HOST), groups(5, 40), flag, stalled).unwrap();
    assert_eq!(memory, [1, 3 * 40]);
}

#[test]
fn the_scheduler_can_abandon_a_run() {
    let (mut memory, mut stalls) = ([0u32; 2], 0);
    let stalled = |_: &mut _| {
        stalls += 1;
        stalls < 3
    };
    interpret(&kernel("wave64", WAIT_FOR_HOST), groups(5, 40), memory.as_mut_ptr(), stalled).unwrap();
    assert_eq!((memory, stalls), ([0, 0], 3));
}

#[test]
fn a_trap_ends_the_run() {
    let body = "
          old: b32 = atomic.global.add live, base, 1
          trap bad_jump";
    let mut count = 0u32;
    assert_eq!(interpret(&kernel("wave32", body), groups(4, 64), &raw mut count, |_| true), Err(Trap::BadJump));
    assert_eq!(count, 32);
}
