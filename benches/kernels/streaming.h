// Kernels that touch each item once.
#ifdef DEVICE_CODE
KERNEL triad(GLOBAL double* RESTRICT a, GLOBAL const double* RESTRICT b, GLOBAL const double* RESTRICT c, double s, int n) {
    for (int i = BX * DX + TX; i < n; i += GX * DX) a[i] = b[i] + s * c[i];
}

typedef struct { float x, y, z, vx, vy, vz; } Particle;

KERNEL particles(GLOBAL Particle* out, GLOBAL const Particle* in, float dt, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    Particle p = in[i];
    p.vz -= 9.81f * dt;
    p.x += p.vx * dt;
    p.y += p.vy * dt;
    p.z += p.vz * dt;
    if (p.z < 0) {
        p.z = -p.z;
        p.vz *= -0.8f;
    }
    out[i] = p;
}

KERNEL transpose(GLOBAL float* out, GLOBAL const float* in, int w, int h) {
    SHARED float tile[32][33];
    int x = BX * 32 + TX, y = BY * 32 + TY;
    for (int j = 0; j < 32; j += 8)
        if (x < w && y + j < h) tile[TY + j][TX] = in[(y + j) * w + x];
    SYNC();
    x = BY * 32 + TX, y = BX * 32 + TY;
    for (int j = 0; j < 32; j += 8)
        if (x < h && y + j < w) out[(y + j) * h + x] = tile[TX][TY + j];
}
#endif

#ifdef HOST_CODE
CASE(triad) {
    int n = large ? 16000000 : 1000000;
    return {{large ? 2048 : 256}, {256}, Doubles(n), {uniform<double>(n), uniform<double>(n), 0.4, n}};
}
CASE(particles) {
    int n = large ? 4000000 : 400000;
    return {{blocks(n, 128)}, {128}, Floats(6 * n), {uniform(6 * n), 0.2f, n}};
}
CASE(transpose) {
    int w = large ? 6000 : 2000, h = large ? 4000 : 1200;
    return {{blocks(w, 32), blocks(h, 32)}, {32, 8}, Floats(w * h), {uniform(w * h), w, h}};
}
#endif
