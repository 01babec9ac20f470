// Dense products on ordinary instructions.
#ifdef DEVICE_CODE
// Each thread of 16x16 keeps 4x4 sums in registers.
KERNEL gemm_blocked(GLOBAL float* RESTRICT c, GLOBAL const float* RESTRICT a, GLOBAL const float* RESTRICT b, int n, float alpha) {
    SHARED float ta[16][65];
    SHARED float tb[16][64];
    int row = BY * 64, column = BX * 64;
    float sums[4][4] = {{0}};
    for (int t = 0; t < n; t += 16) {
        for (int i = 0; i < 4; i++) {
            ta[TX][TY + 16 * i] = a[(row + TY + 16 * i) * n + t + TX];
            tb[TY][TX + 16 * i] = b[(t + TY) * n + column + TX + 16 * i];
        }
        SYNC();
        for (int k = 0; k < 16; k++) {
            float left[4], right[4];
#pragma unroll
            for (int i = 0; i < 4; i++) left[i] = ta[k][TY + 16 * i], right[i] = tb[k][TX + 16 * i];
#pragma unroll
            for (int i = 0; i < 4; i++)
#pragma unroll
                for (int j = 0; j < 4; j++) sums[i][j] += left[i] * right[j];
        }
        SYNC();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) c[(row + TY + 16 * i) * n + column + TX + 16 * j] = alpha * sums[i][j];
}

// A thread to a row, so neighbours are a row apart.
KERNEL gemv_rows(GLOBAL float* y, GLOBAL const float* a, GLOBAL const float* x, int rows, int columns) {
    int row = BX * DX + TX;
    if (row >= rows) return;
    float sum = 0;
    for (int j = 0; j < columns; j++) sum += a[row * columns + j] * x[j];
    y[row] = sum;
}
#endif

#ifdef HOST_CODE
CASE(gemm_blocked) {
    int n = large ? 3072 : 512;
    return {{n / 64, n / 64}, {16, 16}, Floats(n * n), {uniform(n * n), uniform(n * n), n, 0.5f}};
}
CASE(gemv_rows) {
    int rows = large ? 100000 : 10000, columns = 300;
    return {{blocks(rows, 64)}, {64}, Floats(rows), {uniform(rows * columns), uniform(columns), rows, columns}};
}
#endif
