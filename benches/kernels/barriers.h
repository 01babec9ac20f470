// Reductions, scans, sorts and dynamic programmes, with little work between barriers.
#ifdef DEVICE_CODE
// Exclusive sums of 512 items, up a tree and down again.
KERNEL scan_tree(GLOBAL int* out, GLOBAL const int* in) {
    SHARED int tree[512];
    int t = TX, base = BX * 512, step = 1;
    tree[2 * t] = in[base + 2 * t];
    tree[2 * t + 1] = in[base + 2 * t + 1];
    for (int active = DX; active > 0; active >>= 1, step *= 2) {
        SYNC();
        if (t < active) tree[step * (2 * t + 2) - 1] += tree[step * (2 * t + 1) - 1];
    }
    if (t == 0) tree[511] = 0;
    for (int active = 1; active <= DX; active *= 2) {
        step >>= 1;
        SYNC();
        if (t < active) {
            int left = step * (2 * t + 1) - 1, right = left + step, carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    SYNC();
    out[base + 2 * t] = tree[2 * t];
    out[base + 2 * t + 1] = tree[2 * t + 1];
}

KERNEL bitonic_sort(GLOBAL unsigned* out, GLOBAL const unsigned* in) {
    SHARED unsigned keys[1024];
    int t = TX;
    keys[t] = in[BX * DX + t];
    SYNC();
    for (int size = 2; size <= DX; size <<= 1)
        for (int distance = size >> 1; distance > 0; distance >>= 1) {
            int partner = t ^ distance;
            if (partner > t) {
                unsigned mine = keys[t], theirs = keys[partner];
                if ((mine > theirs) == ((t & size) == 0)) keys[t] = theirs, keys[partner] = mine;
            }
            SYNC();
        }
    out[BX * DX + t] = keys[t];
}

// The cheapest way down a grid. Blocks overlap by a column for each row.
KERNEL cheapest_path(GLOBAL int* out, GLOBAL const int* cost, int columns, int rows) {
    SHARED int previous[256];
    int t = TX, x = BX * (256 - 2 * rows) - rows + t, best = 0;
    bool inside = x >= 0 && x < columns;
    previous[t] = inside ? 0 : 1 << 28;
    SYNC();
    for (int row = 0; row < rows; row++) {
        bool active = inside && t > row && t < 255 - row;
        if (active) best = min(previous[t], min(previous[t - 1], previous[t + 1])) + cost[row * columns + x];
        SYNC();
        if (active) previous[t] = best;
        SYNC();
    }
    if (inside && t >= rows && t < 256 - rows) out[x] = best;
}
#endif

#ifdef HOST_CODE
CASE(scan_tree) {
    int n = 1 << (large ? 24 : 20);
    return {{n / 512}, {256}, Ints(n), {uniform<int>(n, 0, 100)}};
}
CASE(bitonic_sort) {
    int n = 1 << (large ? 23 : 17);
    return {{n / 1024}, {1024}, Words(n), {uniform<unsigned>(n, 0, 4e9)}};
}
CASE(cheapest_path) {
    int columns = large ? 1500000 : 100000, rows = 20;
    return {{blocks(columns, 256 - 2 * rows)}, {256}, Ints(columns), {uniform<int>(columns * rows, 0, 10), columns, rows}};
}
#endif
