// Gathers, searches and atomics: the data chooses the addresses.
#ifdef DEVICE_CODE
KERNEL binary_search(GLOBAL int* out, GLOBAL const int* sorted, GLOBAL const int* keys, int size, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    out[i] = low;
}

KERNEL histogram(GLOBAL unsigned* out, GLOBAL const unsigned char* in, int n) {
    SHARED unsigned bins[256];
    for (int i = TX; i < 256; i += DX) bins[i] = 0;
    SYNC();
    for (int i = BX * DX + TX; i < n; i += GX * DX) atomicAdd(&bins[in[i]], 1u);
    SYNC();
    for (int i = TX; i < 256; i += DX) atomicAdd(&out[i], bins[i]);
}

// Counts the edges that reach each unvisited node from a search's frontier.
KERNEL frontier(GLOBAL int* reached, GLOBAL const int* level, GLOBAL const int* first, GLOBAL const int* edges, int depth, int n) {
    int node = BX * DX + TX;
    if (node < n && level[node] == depth)
        for (int e = first[node]; e < first[node + 1]; e++) {
            int next = edges[e];
            if (level[next] > depth) atomicAdd(&reached[next], 1);
        }
}
#endif

#ifdef HOST_CODE
CASE(binary_search) {
    int size = large ? 1000000 : 100000, n = large ? 8000000 : 200000;
    Ints sorted = offsets(size, 1, 9);
    return {{blocks(n, 256)}, {256}, Ints(n), {sorted, uniform<int>(n, 0, sorted.back()), size, n}};
}
CASE(histogram) {
    int n = large ? 64000000 : 2000000;
    return {{large ? 2048 : 128}, {192}, Words(256), {uniform<unsigned char>(n, 0, 256), n}};
}
CASE(frontier) {
    int n = large ? 4000000 : 400000;
    Ints first = offsets(n, 2, 10);
    return {{blocks(n, 512)}, {512}, Ints(n), {uniform<int>(n, 0, 5), first, uniform<int>(first[n], 0, n), 2, n}};
}
#endif
