// Kernels bound by arithmetic: divergent loops, transcendentals, integer hashes and f64.
#ifdef DEVICE_CODE
DEVICE float next_uniform(unsigned* state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return ((*state >> 8) + 1) * (1.0f / 16777216);
}

// A photon scatters until it is absorbed.
KERNEL photons(GLOBAL float* out, float absorption, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    unsigned state = (i + 1) * 2654435761u;
    float x = 0, y = 0;
    do {
        float distance = -logf(next_uniform(&state)), angle = 6.2831853f * next_uniform(&state);
        x += distance * cosf(angle);
        y += distance * sinf(angle);
    } while (next_uniform(&state) > absorption);
    out[i] = sqrtf(x * x + y * y);
}

KERNEL philox(GLOBAL unsigned* out, unsigned seed, int draws, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    unsigned mixed = 0;
    for (int draw = 0; draw < draws; draw++) {
        unsigned a = i, b = draw, c = 0, d = 0, key0 = seed, key1 = ~seed;
        for (int round = 0; round < 10; round++, key0 += 0x9e3779b9u, key1 += 0xbb67ae85u) {
            unsigned next_a = __umulhi(0xcd9e8d57u, c) ^ b ^ key0, next_c = __umulhi(0xd2511f53u, a) ^ d ^ key1;
            b = 0xcd9e8d57u * c, d = 0xd2511f53u * a, a = next_a, c = next_c;
        }
        mixed += a ^ b ^ c ^ d;
    }
    out[i] = mixed;
}

typedef struct { double x, y, z; } Atom;

KERNEL lennard_jones(GLOBAL Atom* force, GLOBAL const Atom* atoms, GLOBAL const int* neighbours, int count, double cutoff, int n) {
    int i = BX * DX + TX;
    if (i >= n) return;
    Atom self = atoms[i], sum = {0, 0, 0};
    for (int j = 0; j < count; j++) {
        Atom other = atoms[neighbours[j * n + i]];
        double dx = self.x - other.x, dy = self.y - other.y, dz = self.z - other.z, r2 = dx * dx + dy * dy + dz * dz;
        if (r2 < cutoff) {
            double inverse = 1 / (r2 + 0.5), sixth = inverse * inverse * inverse, f = inverse * sixth * (1.5 * sixth - 2);
            sum.x += dx * f, sum.y += dy * f, sum.z += dz * f;
        }
    }
    force[i] = sum;
}
#endif

#ifdef HOST_CODE
CASE(photons) {
    int n = large ? 4000000 : 60000;
    return {{blocks(n, 64)}, {64}, Floats(n), {0.1f, n}};
}
CASE(philox) {
    int n = large ? 4000000 : 100000;
    return {{blocks(n, 256)}, {256}, Words(n), {12345u, 16, n}};
}
CASE(lennard_jones) {
    int n = large ? 400000 : 24000, count = 64;
    Ints neighbours(n * count);
    for (int j = 0; j < n * count; j++) neighbours[j] = (j + 1 + below(256)) % n;
    return {{blocks(n, 128)}, {128}, Doubles(3 * n), {uniform<double>(3 * n, 0, 4), neighbours, count, 9.0, n}};
}
#endif
