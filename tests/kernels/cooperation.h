// Work-items that talk to each other.
#include "compare.h"

KERNEL(reduction, 3, 200) {
    t.shared[t.local] = t.word(0);
    for (u32 step = 128; step; step /= 2) {
        t.barrier();
        if (t.local < step && t.local + step < t.size) t.shared[t.local] += t.shared[t.local + step];
    }
    t.barrier();
    t.out[0] = t.shared[0];
}

KERNEL(transposition, 2, {32, 32}) {
    u64 kept = t.wide(1) * 3;
    t.shared[t.y * 32 + t.x] = t.word(0);
    t.barrier();
    t.out[0] = t.shared[t.x * 32 + t.y] + kept;
}

KERNEL(barrier_after_a_wave_ends, 2, 192) {
    if (t.local / 64 == 1) return;
    t.shared[t.local] = t.word(0);
    t.barrier();
    t.out[0] = t.shared[t.local ^ 128];
}

// Lockstep is all that orders these accesses.
KERNEL(scan_with_no_barrier, 2, 128) {
    u32* own = t.shared + t.local;
    *own = t.word(0);
    for (u32 step = 1; step < t.lanes; step *= 2) {
        t.sync_wave();
        u32 before = t.lane >= step ? own[-i32(step)] : 0;
        t.sync_wave();
        *own += before;
        t.sync_wave();
    }
    t.out[0] = *own;
}

// The compiler drops the barriers of a workgroup that it knows is one wave.
KERNEL(turns_with_no_barrier, 2, 32) {
    if (t.local == 31) t.shared[0] = 1;
    for (u32 turn = 0; turn < 32; turn++) {
        t.sync_wave();
        if (t.local == (turn * 5 + 3) % 32) t.out[0] = t.shared[0] = t.shared[0] * 3 + t.word(0);
    }
}

KERNEL(votes, 2, 90) {
    u32 x = t.word(0);
    u64 odd = t.ballot(x & 1);
    t.out[0] = odd, t.out[1] = __builtin_popcountll(odd & ((u64(1) << t.lane) - 1));
    if (x & 2) {
        t.out[2] = t.ballot(true);
        t.out[3] = t.first(x);
    }
    t.out[4] = t.ballot(x > 9) == t.ballot(true);
    for (u32 n = 0; n < x % 5; n++) t.out[5 + n] = t.ballot(x >> n & 8);
}

KERNEL(shuffles, 2, 128) {
    u32 x = t.word(0), sum = x, scan = x;
    t.out[0] = t.shuffle(x, t.word(1));
    t.out[1] = t.shuffle(x, 17);
    for (u32 step = t.lanes / 2; step; step /= 2) sum += t.shuffle(sum, t.lane ^ step);
    for (u32 step = 1; step < t.lanes; step *= 2) {
        u32 before = t.shuffle(scan, t.lane - step);
        if (t.lane >= step) scan += before;
    }
    t.out[2] = sum, t.out[3] = scan;
}

// The compiler combines a wave's atomics on one address with scans and elects a lane.
KERNEL(atomics, 5, 75) {
    u32 x = t.word(0);
    if (t.local < 4) t.shared[t.local] = 0;
    t.barrier();
    __atomic_fetch_add(t.shared + x % 3, x, __ATOMIC_RELAXED);
    __atomic_fetch_xor(t.shared + 3, x, __ATOMIC_RELAXED);
    u32 ticket = __atomic_fetch_add(t.counters, 1, __ATOMIC_RELAXED);
    __atomic_fetch_or(t.counters + 32 + ticket / 32, 1u << ticket % 32, __ATOMIC_RELAXED);
    if (x & 4) __atomic_fetch_add(t.counters + 1, x, __ATOMIC_ACQ_REL);
    __atomic_fetch_max((i32*)t.counters + 2 + x % 2, i32(x), __ATOMIC_RELAXED);
    __atomic_fetch_add((u64*)t.counters + 2, t.wide(1), __ATOMIC_SEQ_CST);
    __atomic_fetch_add((float*)t.counters + 6, float(x % 16), __ATOMIC_RELAXED);
    __atomic_fetch_add((u8*)(t.counters + 7) + x % 4, u8(x), __ATOMIC_RELAXED);
    for (u32 old = 0; !__atomic_compare_exchange_n(t.counters + 8, &old, (old + 1) * (x | 1) - 1, true, 0, 0);) {}
    t.barrier();
    t.out[0] = t.shared[t.local % 4];
}

// Each workgroup waits for the one before it, as a scan that looks back does.
KERNEL(waiting_for_a_workgroup, 8, 64) {
    if (t.local != 0) return;
    u32 before = 1;
    while (t.group && !(before = __atomic_load_n(t.counters + t.group - 1, __ATOMIC_ACQUIRE))) {}
    __atomic_store_n(t.counters + t.group, (before + t.word(0)) | 1, __ATOMIC_RELEASE);
}
