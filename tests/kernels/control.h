// Divergence and calls.
#include "compare.h"

// Lanes that leave early must keep their values while the others go on.
KERNEL(early_exits, 3, 100) {
    u32 x = t.word(0) % 1000 + 1, steps = 0, peak = 0;
    float sum = 0;
    while (x != 1) {
        if (steps == t.word(1) % 64) break;
        x = x % 2 ? 3 * x + 1 : x / 2;
        steps++;
        if (x % 3 == 0) continue;
        peak = x > peak ? x : peak;
        sum += x * 0.37f;
        if (x == 40) {
            t.out[4] = steps;
            return;
        }
    }
    t.out[0] = x, t.out[1] = steps, t.out[2] = peak;
    t.put(3, sum);
}

KERNEL(nested_loops, 2, 96) {
    u64 sum = 0;
    u32 i = 0, j = 0;
    for (; i < t.word(0) % 7; i++) {
        for (j = 0; j < t.word(i) % 5 + t.group; j++) {
            u32 x = t.word(i * 5 + j);
            if (x % 11 == 0) goto done;
            if (x % 5 == 0) break;
            if (x & 1) sum += x;
            else if (x & 2) sum ^= u64(x) << j;
            else t.out[4 + j]++;
        }
        sum = sum * 3 + j;
    }
    t.out[3] = 1;
done:
    t.out[0] = sum, t.out[1] = i, t.out[2] = j;
}

KERNEL(switches, 2, 70) {
    u32 x = t.word(0);
    bool flag = x & 64;
    for (u32 n = 0; n < 6; n++) {
        switch (t.word(n) % 7) {
        case 0: x += t.word(9); [[fallthrough]];
        case 1: x ^= x >> 3, flag = !flag; break;
        case 3: if (flag) t.out[2 + n] = x; continue;
        case 4: if (t.group || x % 4 == 0) x = -x; break;
        default: flag &= x < t.word(3);
        }
        x = x * 5 + flag;
    }
    t.out[0] = x, t.out[1] = flag;
}

KERNEL(loop_with_two_entries, 2, 64) {
    u32 x = t.word(0) % 50, y = 0;
    if (t.word(1) & 1) goto second;
    while (x < 100) {
        t.out[1 + x % 4] += y;
    second:
        x += t.word(y++) % 16 + 1;
    }
    t.out[0] = x << 8 | y;
}

KERNEL(odd_shape, {2, 3, 2}, {7, 3, 5}) { t.out[0] = t.x | t.y << 8 | t.z << 16 | t.group << 24; }
KERNEL(tall_shape, {1, 2}, {1, 33, 2}) { t.out[0] = t.x | t.y << 8 | t.z << 16 | t.group << 24; }
KERNEL(single_thread, 5, 1) { t.out[0] = t.word(0) + t.ballot(true); }

struct Triple {
    u64 a;
    double b;
    u32 c[9];
};

CALLED Triple stir(Triple triple, u32 by) {
    for (u32 n = 0; n < by % 4; n++) triple.c[(by + n) % 9] += triple.a >> n;
    return {triple.a * by, triple.b / 3, {triple.c[by % 9], triple.c[0], triple.c[8]}};
}

KERNEL(direct_calls, 2, 80) {
    Triple triple = stir({t.wide(0), double(t.word(1)), {1, 2, 3, 4, 5, 6, 7, 8, 9}}, t.word(2));
    if (t.word(3) % 3) triple = stir(triple, t.word(4));
    t.out[0] = triple.a, t.out[1] = triple.c[0] + triple.c[1] + triple.c[2];
    t.put(2, triple.b);
}

CALLED u32 twice(u32 x) { return 2 * x; }
CALLED u32 squared(u32 x) { return x * x; }
CALLED u32 both(u32 x) { return twice(x) + squared(x + 1); }

struct Shape {
    BOTH virtual u32 area(u32 side) const { return side; }
};
struct Square : Shape {
    BOTH u32 area(u32 side) const override { return side * side; }
};
CALLED u32 area_of(const Shape* shape, u32 side) { return shape->area(side); }

KERNEL(indirect_calls, 2, 80) {
    u32 (*const functions[])(u32) = {twice, squared, both};
    t.out[0] = functions[t.word(0) % 3](t.word(1));
    t.out[1] = functions[t.in[t.group] % 3](t.word(2));
    Shape shape;
    Square square;
    t.out[2] = area_of(t.word(3) & 1 ? &shape : &square, t.word(4));
}

CALLED u32 branch_out(u32 depth, u32 x) {
    return depth < 2 ? x + depth : branch_out(depth - 1, x * 3) ^ branch_out(depth - 2, x + 1) >> 1;
}

KERNEL(recursion, 1, 40) { t.out[0] = branch_out(t.word(0) % 7, t.word(1)); }
