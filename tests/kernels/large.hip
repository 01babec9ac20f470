// Launches that fill an NVIDIA GPU, which has code of its own for them: waves in pairs, workgroups packed into blocks,
// and a copy of the kernel for full waves and round pitches. The sizes leave something over at each of those levels.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

#include "../../benches/kernels/portable.h"

constexpr int N = 64 * 12289 - 13;
int failures;

template <class T> struct Array {
    T* device;
    std::vector<T> host;
    template <class Make> Array(size_t count, Make make) : host(count) {
        for (size_t i = 0; i < count; i++) host[i] = make(i);
        failures += hipMalloc(&device, count * sizeof(T)) || hipMemcpy(device, host.data(), count * sizeof(T), hipMemcpyDefault);
    }
    ~Array() { failures += hipFree(device); }
    template <class Test> void check(const char* name, Test is_right) {
        failures += hipMemcpy(host.data(), device, host.size() * sizeof(T), hipMemcpyDefault);
        for (size_t i = 0; i < host.size(); i++)
            if (!is_right(i, host[i])) return failures++, (void)printf("%s: item %zu is %.9g\n", name, i, double(host[i]));
    }
};

__host__ __device__ unsigned noise(size_t i) { return unsigned(i + 1) * 2654435761u >> 7; }
int zero(size_t) { return 0; }

struct Record { unsigned words[6]; };

KERNEL records(Record* out, const unsigned* in, int n) {
    int i = BX * DX + TX;
    if (i < n) out[i] = {{in[i], unsigned(BX), unsigned(TX), in[n - 1 - i], 4, 5}};
}

// Lockstep makes every lane read before any writes.
KERNEL rotation(unsigned* data) {
    int i = BX * DX + TX;
    unsigned next = data[(i & ~31) | ((i + 1) & 31)];
    __builtin_amdgcn_wave_barrier();
    data[i] = next;
}

KERNEL shuffled(unsigned* out, const unsigned* in) {
    int i = BX * DX + TX;
    out[i] = __shfl_xor(in[i], 17) + 3 * __shfl(in[i], in[i] % 32, 32);
}

__host__ __device__ unsigned steps(unsigned x) {
    unsigned count = 0, last = 0;
    for (x = x % 200 + 1; x != 1 && count < 40; count++) last = x, x = x & 1 ? 3 * x + 1 : x / 2;
    return count << 16 | last;
}

KERNEL loops(unsigned* out, const unsigned* in, int n) {
    int i = BX * DX + TX;
    if (i < n) out[i] = steps(in[i]) + (in[i] & 64 ? steps(in[i] >> 8) : 1);
}

KERNEL halo(unsigned* out, const unsigned* in) {
    SHARED unsigned row[130];
    int i = BX * DX + TX + 1;
    row[TX + 1] = in[i];
    if (TX == 0) row[0] = in[i - 1];
    if (TX == 127) row[129] = in[i + 1];
    SYNC();
    out[i - 1] = row[TX] - 3 * row[TX + 2];
}

// The same masked load sees another lane's store each time, and a chase loads its next address.
KERNEL rereading(unsigned* out, const unsigned* in) {
    SHARED unsigned words[128];
    unsigned x = in[BX * DX + TX], sum = 0, place = x % 128;
#pragma unroll
    for (int turn = 1; turn < 4; turn++) {
        words[TX] = (TX + turn) % 128;
        SYNC();
        if (x & 256) sum = sum * 128 + words[x % 128];
        SYNC();
    }
    for (int hop = 0; hop < BX % 7; hop++) {
        if (x & 512) place = words[place];
        SYNC();
    }
    out[BX * DX + TX] = sum * 128 + place;
}

KERNEL pitched(unsigned* out, const unsigned* in, int pitch) {
    int i = (BY * DY + TY) * pitch + 4 * (BX * DX + TX);
    unsigned words[4] = {in[i + 3], in[i + 2], in[i + 1], in[i]};
    __builtin_memcpy(out + i, words, sizeof words);
}

// Each item takes a stretch of its own length.
KERNEL stretches(unsigned* taken, unsigned* counters, const unsigned* in, int n) {
    int i = BX * DX + TX;
    if (i >= n || in[i] % 3 == 0) return;
    unsigned length = in[i] % 5, first = atomicAdd(counters, length);
    for (unsigned k = 0; k < length; k++) atomicAdd(taken + first + k, 1);
    atomicMax(counters + 1, in[i]);
}

// Work-items end after different numbers of trips, and the divisor is the same in each.
KERNEL strided(unsigned* out, const unsigned* in, int divisor, int n) {
    unsigned sum = 0;
    int i = BX * DX + TX;
    for (; i < n; i += GX * DX) sum = 3 * sum + in[i];
    for (int k = 0; k < divisor / 300; k++) sum = 5 * sum + steps((i + 977 * k) % divisor);
    out[BX * DX + TX] = sum;
}

KERNEL exponential(float* data) { data[BX * DX + TX] = expf(data[BX * DX + TX]); }

// A is read where it lies, and B through LDS, one step ahead.
KERNEL product(float* c, const Half* a, const Half* b, int pitch) {
    __shared__ __attribute__((aligned(32))) Half tile[16 * 32];
    Sums sums;
    Left left;
    Right right;
    clear(sums);
    load(left, a + BY * 16 * pitch, pitch);
    for (int k = 0; k < 64; k += 16) {
        for (int i = TX; i < 256; i += DX) tile[i / 16 * 32 + i % 16] = b[(BX * 16 + i / 16) * pitch + k + i % 16];
        SYNC();
        load(right, tile, 32);
        multiply_add(sums, left, right);
        load(left, a + BY * 16 * pitch + (k + 16) % 64, pitch);
        SYNC();
    }
    store(c + BY * 16 * 256 + BX * 16, sums, 256);
}

int main() {
    Array<unsigned> in(2 * N, noise);
    {
        Array<unsigned> out(6 * N + 600, zero);
        records<<<N / 64 + 1, 64>>>((Record*)out.device, in.device, N);
        out.check("records", [](size_t at, unsigned got) {
            size_t i = at / 6, fields[] = {noise(i), i / 64, i % 64, noise(N - 1 - i), 4, 5};
            return got == (i < N ? fields[at % 6] : 0);
        });
    }
    {
        Array<unsigned> data(N / 192 * 192, noise);
        rotation<<<N / 192, 192>>>(data.device);
        data.check("rotation", [](size_t i, unsigned got) { return got == noise((i & ~31) | ((i + 1) & 31)); });
    }
    {
        Array<unsigned> out(N / 128 * 128, zero);
        shuffled<<<N / 128, 128>>>(out.device, in.device);
        out.check("shuffled", [](size_t i, unsigned got) { return got == noise(i ^ 17) + 3 * noise(i / 32 * 32 + noise(i) % 32); });
    }
    {
        Array<unsigned> out(N, zero);
        loops<<<N / 128 + 1, 128>>>(out.device, in.device, N);
        out.check("loops", [](size_t i, unsigned got) { return got == steps(noise(i)) + (noise(i) & 64 ? steps(noise(i) >> 8) : 1); });
    }
    {
        Array<unsigned> out(N / 128 * 128, zero);
        halo<<<N / 128, 128>>>(out.device, in.device);
        out.check("halo", [](size_t i, unsigned got) { return got == noise(i) - 3 * noise(i + 2); });
    }
    {
        Array<unsigned> out(N / 128 * 128, zero);
        rereading<<<N / 128, 128>>>(out.device, in.device);
        out.check("rereading", [](size_t i, unsigned got) {
            unsigned x = noise(i), sum = 0;
            for (int turn = 1; turn < 4 && x & 256; turn++) sum = sum * 128 + (x + turn) % 128;
            return got == sum * 128 + (x + (x & 512 ? i / 128 % 7 * 3 : 0)) % 128;
        });
    }
    for (size_t pitch : {1200, 1201, 1202}) {
        Array<unsigned> out(pitch * 1280, zero);
        pitched<<<dim3(37, 160), dim3(8, 8)>>>(out.device, in.device, pitch);
        out.check("pitched", [=](size_t i, unsigned got) { return got == (i % pitch < 37 * 32 ? noise(i - i % pitch + (i % pitch ^ 3)) : 0); });
    }
    {
        Array<unsigned> taken(4 * N, zero), counters(2, zero);
        unsigned want[2] = {};
        for (int i = 0; i < N; i++)
            if (noise(i) % 3) want[0] += noise(i) % 5, want[1] = std::max(want[1], noise(i));
        stretches<<<N / 256 + 1, 256>>>(taken.device, counters.device, in.device, N);
        counters.check("counters", [&](size_t i, unsigned got) { return got == want[i]; });
        taken.check("stretches", [&](size_t i, unsigned got) { return got == (i < want[0]); });
    }
    for (int n : {1000, 200000, N}) {
        Array<unsigned> out(600 * 128, zero);
        strided<<<600, 128>>>(out.device, in.device, 1003, n);
        out.check("strided", [=](int i, unsigned got) {
            unsigned sum = 0;
            for (; i < n; i += 600 * 128) sum = 3 * sum + noise(i);
            for (int k = 0; k < 3; k++) sum = 5 * sum + steps((i + 977 * k) % 1003);
            return got == sum;
        });
    }
    {
        const float edges[] = {INFINITY, -INFINITY, NAN, 0, 1e30, -1e30, 88.7228f, 88.7229f};
        auto operand = [&](size_t i) { return i < 8 ? edges[i] : i * (220.0f / N) - 110; };
        Array<float> data(N / 256 * 256, operand);
        exponential<<<N / 256, 256>>>(data.device);
        data.check("exponential", [&](size_t i, float got) {
            float want = exp(double(operand(i)));
            return want != want ? got != got : abs(__builtin_bit_cast(int, got) - __builtin_bit_cast(int, want)) <= 3;
        });
    }
    int lanes;
    failures += hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0);
    for (size_t pitch : {64, 80}) {
        auto small = [](size_t i) { return int(noise(i) % 9) - 4; };
        Array<Half> a(256 * pitch, small), b(256 * pitch, [&](size_t i) { return small(i + N); });
        Array<float> c(256 * 256, zero);
        product<<<dim3(16, 16), lanes>>>(c.device, a.device, b.device, pitch);
        c.check("product", [&](size_t i, float got) {
            for (size_t k = 0; k < 64; k++) got -= small(i / 256 * pitch + k) * small(i % 256 * pitch + k + N);
            return got == 0;
        });
    }
    return failures != 0;
}
