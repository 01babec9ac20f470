// Kernels of every kind that anyhip is not tuned on. They show whether a gain is general, so do not study them.
#ifdef DEVICE_CODE
typedef struct { float rate, beta1, beta2, epsilon; } Optimiser;

KERNEL adam(GLOBAL float* out, GLOBAL const float* weight, GLOBAL const float* gradient, GLOBAL const float2* moments, Optimiser o, int n) {
    for (int i = BX * DX + TX; i < n; i += GX * DX) {
        float g = gradient[i];
        float2 old = moments[i];
        float mean = o.beta1 * old.x + (1 - o.beta1) * g, variance = o.beta2 * old.y + (1 - o.beta2) * g * g;
        out[i] = weight[i] - o.rate * mean / (sqrtf(variance) + o.epsilon);
    }
}

KERNEL channels_last(GLOBAL float* out, GLOBAL const float* in, int channels, int h, int w, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    int c = i % channels, x = i / channels % w, y = i / (channels * w) % h, image = i / (channels * w * h);
    out[i] = in[((image * channels + c) * h + y) * w + x];
}

KERNEL speckle(GLOBAL float* out, GLOBAL const float* image, int rows, int columns, float q0) {
    int x = BX * DX + TX, y = BY * DY + TY;
    if (x >= columns || y >= rows) return;
    float here = image[y * columns + x];
    float north = image[max(y - 1, 0) * columns + x] - here, south = image[min(y + 1, rows - 1) * columns + x] - here;
    float west = image[y * columns + max(x - 1, 0)] - here, east = image[y * columns + min(x + 1, columns - 1)] - here;
    float gradient = (north * north + south * south + west * west + east * east) / (here * here);
    float laplacian = (north + south + west + east) / here, scale = 1 + 0.25f * laplacian;
    float q = (0.5f * gradient - laplacian * laplacian / 16) / (scale * scale), c = 1 / (1 + (q - q0) / (q0 * (1 + q0)));
    out[y * columns + x] = c < 0 ? 0 : c > 1 ? 1 : c;
}

KERNEL convolve(GLOBAL float* out, GLOBAL const float* in, GLOBAL const float* filter, int w, int h, int radius) {
    int x = BX * DX + TX, y = BY * DY + TY;
    if (x >= w || y >= h) return;
    float sum = 0;
    for (int j = -radius; j <= radius; j++)
        for (int i = -radius; i <= radius; i++)
            if (x + i >= 0 && x + i < w && y + j >= 0 && y + j < h)
                sum += in[(y + j) * w + x + i] * filter[(j + radius) * (2 * radius + 1) + i + radius];
    out[y * w + x] = sum;
}

KERNEL gram_f64(GLOBAL double* c, GLOBAL const double* a, int n, int depth) {
    SHARED double rows[16][17];
    SHARED double columns[16][17];
    int x = BX * 16 + TX, y = BY * 16 + TY, other = BX * 16 + TY;
    double sum = 0;
    for (int t = 0; t < depth; t += 16) {
        rows[TY][TX] = y < n && t + TX < depth ? a[y * depth + t + TX] : 0;
        columns[TX][TY] = other < n && t + TX < depth ? a[other * depth + t + TX] : 0;
        SYNC();
        for (int k = 0; k < 16; k++) sum += rows[TY][k] * columns[k][TX];
        SYNC();
    }
    if (x < n && y < n) c[y * n + x] = sum;
}

KERNEL nearest_centre(GLOBAL int* out, GLOBAL const float* features, GLOBAL const float* centres, int dimensions, int k, int n) {
    int i = BX * DX + TX, nearest = 0;
    if (i >= n) return;
    float least = 1e30f;
    for (int c = 0; c < k; c++) {
        float distance = 0;
        for (int d = 0; d < dimensions; d++) {
            float difference = features[d * n + i] - centres[c * dimensions + d];
            distance += difference * difference;
        }
        if (distance < least) least = distance, nearest = c;
    }
    out[i] = nearest;
}

KERNEL split_sort(GLOBAL unsigned* out, GLOBAL const unsigned* in, int bits) {
    SHARED unsigned keys[256];
    SHARED int ones[256];
    int t = TX;
    unsigned key = in[BX * 256 + t];
    for (int bit = 0; bit < bits; bit++) {
        int set = key >> bit & 1;
        ones[t] = set;
        SYNC();
        for (int distance = 1; distance < 256; distance *= 2) {
            int before = t >= distance ? ones[t - distance] : 0;
            SYNC();
            ones[t] += before;
            SYNC();
        }
        keys[set ? 255 - ones[255] + ones[t] : t - ones[t]] = key;
        SYNC();
        key = keys[t];
    }
    out[BX * 256 + t] = key;
}

KERNEL row_argmax(GLOBAL int* out, GLOBAL const float* in, int columns) {
    SHARED float values[1024];
    SHARED int places[1024];
    int t = TX, place = 0;
    float best = -1e30f;
    for (int j = t; j < columns; j += DX) {
        float value = in[BX * columns + j];
        if (value > best) best = value, place = j;
    }
    values[t] = best, places[t] = place;
    SYNC();
    for (int k = DX / 2; k > 0; k /= 2) {
        if (t < k && values[t + k] > values[t]) values[t] = values[t + k], places[t] = places[t + k];
        SYNC();
    }
    if (t == 0) out[BX] = places[0];
}

KERNEL height_map(GLOBAL int* cells, GLOBAL const float4* points, int side, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    float4 p = points[i];
    if (p.w < 0.1f) return;
    int cell = (int)(p.y * side) * side + (int)(p.x * side);
    atomicAdd(&cells[2 * cell], 1);
    atomicMax(&cells[2 * cell + 1], (int)(p.z * 1024));
}

KERNEL hash_probe(GLOBAL int* out, GLOBAL const unsigned* table, GLOBAL const unsigned* keys, unsigned mask, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    unsigned key = keys[i], slot = key * 2654435761u >> 8 & mask;
    while (table[slot] != key && table[slot] != 0) slot = (slot + 1) & mask;
    out[i] = table[slot] == key ? (int)slot : -1;
}

KERNEL resize(GLOBAL unsigned char* out, GLOBAL const unsigned char* in, int w, int h, int source_w, int source_h, float scale) {
    int x = BX * DX + TX, y = BY * DY + TY;
    if (x >= w || y >= h) return;
    float u = x * scale, v = y * scale, fx = u - floorf(u), fy = v - floorf(v);
    int left = (int)u, top = (int)v, right = min(left + 1, source_w - 1), bottom = min(top + 1, source_h - 1);
    float upper = in[top * source_w + left] * (1 - fx) + in[top * source_w + right] * fx;
    float lower = in[bottom * source_w + left] * (1 - fx) + in[bottom * source_w + right] * fx;
    out[y * w + x] = (unsigned char)(upper * (1 - fy) + lower * fy + 0.5f);
}

#define ROTATE(x, k) ((x) << (k) | (x) >> (32 - (k)))
#define QUARTER(a, b, c, d) \
    s[a] += s[b], s[d] = ROTATE(s[d] ^ s[a], 16), s[c] += s[d], s[b] = ROTATE(s[b] ^ s[c], 12), \
    s[a] += s[b], s[d] = ROTATE(s[d] ^ s[a], 8), s[c] += s[d], s[b] = ROTATE(s[b] ^ s[c], 7)

KERNEL chacha(GLOBAL unsigned* out, GLOBAL const unsigned* key, int rounds, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    unsigned s[16];
    for (int j = 0; j < 16; j++) s[j] = key[j];
    s[12] = i;
    for (int round = 0; round < rounds; round += 2) {
        QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15);
        QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14);
    }
    for (int j = 0; j < 16; j++) out[j * n + i] = s[j] + key[j];
}

KERNEL kepler(GLOBAL double* out, GLOBAL const double* anomaly, GLOBAL const double* eccentricity, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    double mean = anomaly[i], e = eccentricity[i], angle = e < 0.8 ? mean : 3.141592653589793;
    for (int k = 0; k < 30; k++) {
        double step = (angle - e * sin(angle) - mean) / (1 - e * cos(angle));
        angle -= step;
        if (fabs(step) < 1e-9) break;
    }
    out[i] = angle;
}
#endif

#ifdef HOST_CODE
CASE(adam) {
    int n = large ? 12000000 : 1000000;
    struct { float rate = 0.1f, beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f; } o;
    return {{large ? 4096 : 512}, {512}, Floats(n), {uniform(n), uniform(n, -1, 1), uniform(2 * n), o, n}};
}
CASE(channels_last) {
    int channels = 24, side = 56, n = (large ? 256 : 12) * channels * side * side;
    return {{blocks(n, 256)}, {256}, Floats(n), {uniform(n), channels, side, side, n}};
}
CASE(speckle) {
    int rows = large ? 4500 : 1000, columns = large ? 5000 : 1400;
    return {{blocks(columns, 16), blocks(rows, 16)}, {16, 16}, Floats(rows * columns), {uniform(rows * columns, 1, 2.7), rows, columns, 0.05f}};
}
CASE(convolve) {
    int w = large ? 4000 : 640, h = large ? 3000 : 480;
    return {{blocks(w, 8), blocks(h, 8)}, {8, 8}, Floats(w * h), {uniform(w * h), uniform(25), w, h, 2}};
}
CASE(gram_f64) {
    int n = large ? 2000 : 360, depth = large ? 500 : 200;
    return {{blocks(n, 16), blocks(n, 16)}, {16, 16}, Doubles(n * n), {uniform<double>(n * depth), n, depth}};
}
CASE(nearest_centre) {
    int n = large ? 1000000 : 50000, dimensions = 20, k = 24;
    // Whole numbers make every distance exact.
    auto whole = [](int count) {
        Ints values = uniform<int>(count, 0, 256);
        return Floats(values.begin(), values.end());
    };
    return {{blocks(n, 256)}, {256}, Ints(n), {whole(n * dimensions), whole(k * dimensions), dimensions, k, n}};
}
CASE(split_sort) {
    int n = 1 << (large ? 23 : 17);
    return {{n / 256}, {256}, Words(n), {uniform<unsigned>(n, 0, 1 << 24), 8}};
}
CASE(row_argmax) {
    int rows = large ? 6000 : 400, columns = 5000;
    return {{rows}, {1024}, Ints(rows), {uniform(rows * columns), columns}};
}
CASE(height_map) {
    int n = large ? 6000000 : 300000, side = large ? 1024 : 256;
    return {{blocks(n, 128)}, {128}, Ints(2 * side * side), {uniform(4 * n), side, n}};
}
CASE(hash_probe) {
    int n = large ? 10000000 : 400000;
    unsigned mask = (1 << (large ? 20 : 17)) - 1, stored = mask / 10 * 6;
    Words table(mask + 1), known = uniform<unsigned>(2 * stored, 1, 4e9), keys(n);
    for (unsigned i = 0; i < stored; i++) {
        unsigned slot = known[i] * 2654435761u >> 8 & mask;
        while (table[slot]) slot = (slot + 1) & mask;
        table[slot] = known[i];
    }
    for (unsigned& key : keys) key = known[below(2 * stored)];
    return {{blocks(n, 64)}, {64}, Ints(n), {table, keys, mask, n}};
}
CASE(resize) {
    int w = large ? 7680 : 1280, h = large ? 4320 : 720, source_w = w * 5 / 8, source_h = h * 5 / 8;
    return {{blocks(w, 32), blocks(h, 4)}, {32, 4}, Pixels(w * h),
            {uniform<unsigned char>(source_w * source_h, 0, 256), w, h, source_w, source_h, 0.625f}};
}
CASE(chacha) {
    int n = large ? 2000000 : 100000;
    return {{blocks(n, 128)}, {128}, Words(16 * n), {uniform<unsigned>(16, 0, 4e9), 20, n}};
}
CASE(kepler) {
    int n = large ? 6000000 : 100000;
    return {{blocks(n, 256)}, {256}, Doubles(n), {uniform<double>(n, 0, 6.28), uniform<double>(n, 0, 0.95), n}};
}
#endif

#ifdef WAVE_CODE
KERNEL scan_shuffled(int* out, const int* in, int n) {
    SHARED int totals[32];
    int i = BX * DX + TX, lane = TX % warpSize, wave = TX / warpSize, sum = i < n ? in[i] : 0;
    for (int distance = 1; distance < warpSize; distance *= 2) {
        int before = shuffle_up(sum, distance);
        if (lane >= distance) sum += before;
    }
    if (lane == warpSize - 1) totals[wave] = sum;
    SYNC();
    for (int earlier = 0; earlier < wave; earlier++) sum += totals[earlier];
    if (i < n) out[i] = sum;
}

KERNEL attention_scores(float* scores, const Half* queries, const Half* keys, int length) {
    int row = BX * 64 + TX / warpSize * 16, head = BY * length;
    Left query[4];
#pragma unroll
    for (int k = 0; k < 4; k++) load(query[k], queries + (head + row) * 64 + 16 * k, 64);
    for (int column = 0; column <= row; column += 16) {
        Sums sums;
        clear(sums);
#pragma unroll
        for (int k = 0; k < 4; k++) {
            Right key;
            load(key, keys + (head + column) * 64 + 16 * k, 64);
            multiply_add(sums, query[k], key);
        }
        store(scores + (head + row) * length + column, sums, length);
    }
}

WAVE_CASE(scan_shuffled) {
    int n = large ? 24000000 : 1000000;
    return {{blocks(n, 256)}, {256}, Ints(n), {uniform<int>(n, 0, 100), n}};
}
WAVE_CASE(attention_scores) {
    int length = large ? 512 : 256, heads = large ? 128 : 8, n = heads * length;
    return {{length / 64, heads}, {4 * wave_size()}, Floats(n * length), {halves(n * 64), halves(n * 64), length}};
}
#endif
