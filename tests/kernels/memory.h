// Scratch, flat pointers, and accesses of every width and alignment.
#include "compare.h"

KERNEL(scratch_arrays, 2, 70) {
    u32 words[40];
    u8 bytes[13] = {};
    for (u32 n = 0; n < 40; n++) words[n] = t.word(n);
    for (u32 n = 0; n < t.word(0) % 9; n++) {
        words[t.word(n + 1) % 40] += words[t.word(n + 2) % 40];
        bytes[words[n] % 13] += n + 1;
    }
    t.out[0] = words[t.word(3) % 40], t.out[1] = load<u64>(bytes + t.word(4) % 6);
}

// Few enough to live in registers, which are then indexed.
KERNEL(register_arrays, 2, 64) {
    typedef u32 Words __attribute__((vector_size(64)));
    Words words = load<Words>(t.in + t.id);
    words[t.word(0) % 16] = 7;
    words[t.in[t.group] % 16] += 9;
    t.out[0] = words[t.word(1) % 16], t.out[1] = words[t.in[t.group + 5] % 16];
}

CALLED u32 bump(u32* pointer, u32 by) {
    u32 old = *pointer;
    *pointer += by;
    ((u8*)pointer)[by % 4] ^= 0x55;
    return old;
}

// One access reaches all three memories.
KERNEL(flat_pointers, 2, 100) {
    u32 own = 1;
    t.shared[t.local] = 2;
    for (u32 n = 0; n < 4; n++) {
        u32 choice = (n < 2 ? t.word(n) : t.in[t.group + n]) % 3;
        t.out[4 + n] = bump(choice == 0 ? &own : choice == 1 ? t.shared + t.local : (u32*)t.out, t.word(5 + n));
    }
    t.out[1] = own, t.out[2] = t.shared[t.local];
}

struct Sixteen {
    u64 low, high;
};

KERNEL(unaligned, 2, 50) {
    const char* in = (const char*)t.in;
    char *out = (char*)t.out, *shared = (char*)t.shared + t.local * 40;
    store(out + 1, load<Sixteen>(in + 16 * t.id + 3));
    store(out + 19 + t.word(0) % 4, load<u64>(in + t.word(1) % 999));
    store(out + 35, load<u32>(in + 4 * t.id + t.group));
    store(out + 41, load<u16>(in + 7 * t.id));
    store(out + 48, i64(load<int8_t>(in + t.id)) * load<int16_t>(in + 2 * t.id + 1));
    store(shared + t.word(2) % 4, Sixteen{t.wide(3), t.wide(4)});
    t.barrier();
    t.out[8] = load<u64>(shared + 4 + t.word(5) % 4);
}

KERNEL(strides, 3, 64) {
    t.out[0] = t.in[3 * t.id] + t.in[INPUTS - 1 - t.id] + t.in[t.id / 4] + t.in[t.group * 7];
    t.out[1] = ((const Sixteen*)t.in)[t.id].high;
    // The index wraps round within a wave.
    t.out[2] = t.in[u8(t.id + 250)] + (t.in + 2000)[i32(t.id) - 40];
}

constexpr u32 TABLE[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67};

KERNEL(constant_table, 1, 64) { t.out[0] = TABLE[t.word(0) % 19] + TABLE[t.in[0] % 19]; }
