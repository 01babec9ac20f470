// Shuffles and matrix instructions, which OpenCL C lacks.
#ifdef WAVE_CODE
// A wave to a row.
KERNEL softmax(float* out, const float* in, int rows, int columns) {
    int row = (BX * DX + TX) / warpSize, lane = TX % warpSize;
    if (row >= rows) return;
    in += row * columns, out += row * columns;
    float top = -INFINITY, sum = 0;
    for (int j = lane; j < columns; j += warpSize) top = fmaxf(top, in[j]);
    for (int mask = warpSize / 2; mask > 0; mask /= 2) top = fmaxf(top, shuffle_xor(top, mask));
    for (int j = lane; j < columns; j += warpSize) sum += expf(in[j] - top);
    for (int mask = warpSize / 2; mask > 0; mask /= 2) sum += shuffle_xor(sum, mask);
    for (int j = lane; j < columns; j += warpSize) out[j] = expf(in[j] - top) / sum;
}

DEVICE float wave_sum(float value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += shuffle_down(value, distance);
    return value;
}

KERNEL dot_shuffled(float* out, const float* a, const float* b, int n) {
    SHARED float parts[32];
    float sum = 0;
    for (int i = BX * DX + TX; i < n; i += GX * DX) sum += a[i] * b[i];
    sum = wave_sum(sum);
    if (TX % warpSize == 0) parts[TX / warpSize] = sum;
    SYNC();
    if (TX < warpSize) sum = wave_sum(TX < DX / warpSize ? parts[TX] : 0);
    if (TX == 0) out[BX] = sum;
}

// Each of four waves makes 2x2 tiles.
KERNEL gemm_matrix(float* RESTRICT c, const Half* RESTRICT a, const Half* RESTRICT b, int n) {
    int wave = TX / warpSize, row = BY * 64 + wave / 2 * 32, column = BX * 64 + wave % 2 * 32;
    Sums sums[4];
    for (int i = 0; i < 4; i++) clear(sums[i]);
    for (int k = 0; k < n; k += 16) {
        Left left[2];
        Right right[2];
        for (int i = 0; i < 2; i++) {
            load(left[i], a + (row + 16 * i) * n + k, n);
            load(right[i], b + (column + 16 * i) * n + k, n);
        }
#pragma unroll
        for (int i = 0; i < 4; i++) multiply_add(sums[i], left[i / 2], right[i % 2]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) store(c + (row + i / 2 * 16) * n + column + i % 2 * 16, sums[i], n);
}

WAVE_CASE(softmax) {
    int rows = large ? 40000 : 2000, columns = 500;
    return {{blocks(rows * wave_size(), 256)}, {256}, Floats(rows * columns), {uniform(rows * columns, -4, 4), rows, columns}};
}
WAVE_CASE(dot_shuffled) {
    int n = large ? 24000000 : 2000000, grid = blocks(n, 4096);
    return {{grid}, {1024}, Floats(grid), {uniform(n), uniform(n), n}};
}
WAVE_CASE(gemm_matrix) {
    int n = large ? 2048 : 256;
    return {{n / 64, n / 64}, {4 * wave_size()}, Floats(n * n), {halves(n * n), halves(n * n), n}};
}
#endif
