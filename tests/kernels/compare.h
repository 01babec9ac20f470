// Runs each KERNEL on the GPU and again on the host, and compares what they wrote.
//
// On the host a work-item is a fibre. Those of a wave that wait at the earliest line go on together, which is the
// order that lockstep gives as long as a loop with several such lines ends in a sync_wave.
#pragma once
#include <hip/hip_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;

#define BOTH __host__ __device__
#define INLINE BOTH inline __attribute__((always_inline))
#define CALLED BOTH __attribute__((noinline))

constexpr u32 INPUTS = 4096, RESULTS = 16, COUNTERS = 64, SHARED = 1024;

template <class To, class From> INLINE To bits(From from) {
    return __builtin_bit_cast(To, from);
}

template <class T> INLINE T load(const void* address) {
    T value;
    __builtin_memcpy(&value, address, sizeof value);
    return value;
}

template <class T> INLINE void store(void* address, T value) {
    __builtin_memcpy(address, &value, sizeof value);
}

struct Meeting {
    u64 active, votes;
    u32 values[64];
};

// Waits for the wave, or at BARRIER for the workgroup.
constexpr int BARRIER = 1 << 30;
inline const Meeting& meet(int line, u32 value);

struct Thread {
    // Seeded words, this work-item's results, zeroed words for all, and the workgroup's LDS.
    const u32* in;
    u64* out;
    u32* counters;
    u32* shared;
    u32 id, group, local, size, lane, lanes, x, y, z;

    INLINE u32 word(u32 n) const { return in[(id + 97 * n) % INPUTS]; }
    INLINE u64 wide(u32 n) const { return u64(word(n)) << 32 | word(n + 11); }
    // All NaNs count as one.
    INLINE void put(u32 n, float value) const { out[n] = value != value ? 0 : bits<u32>(value); }
    INLINE void put(u32 n, double value) const { out[n] = value != value ? 0 : bits<u64>(value); }

#ifdef __HIP_DEVICE_COMPILE__
    INLINE void barrier() const { __syncthreads(); }
    INLINE void sync_wave() const {
        __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
        __builtin_amdgcn_wave_barrier();
    }
    INLINE u64 ballot(bool vote) const { return __ballot(vote); }
    INLINE u32 shuffle(u32 value, u32 from) const { return __shfl(value, from % lanes); }
    INLINE u32 first(u32 value) const { return __builtin_amdgcn_readfirstlane(value); }
#else
    void barrier() const { meet(BARRIER, 0); }
    void sync_wave(int line = __builtin_LINE()) const { meet(line, 0); }
    u64 ballot(bool vote, int line = __builtin_LINE()) const { return meet(line, vote).votes; }
    u32 shuffle(u32 value, u32 from, int line = __builtin_LINE()) const { return meet(line, value).values[from % lanes]; }
    u32 first(u32 value, int line = __builtin_LINE()) const {
        const Meeting& meeting = meet(line, value);
        return meeting.values[__builtin_ctzll(meeting.active)];
    }
#endif
};

INLINE Thread thread_at(const u32* in, u64* out, u32* shared, dim3 block, u32 group, dim3 at, u32 lanes) {
    u32 size = block.x * block.y * block.z, local = at.x + block.x * (at.y + block.y * at.z), id = group * size + local;
    u64* results = out + COUNTERS / 2 + id * RESULTS;
    return {in, results, (u32*)out, shared, id, group, local, size, local % lanes, lanes, at.x, at.y, at.z};
}

struct Test {
    const char* name;
    void (*kernel)(const u32*, u64*);
    void (*body)(const Thread&);
    dim3 grid, block;
    // How far apart two results may be, as integers.
    u64 ulps = 0;
};

inline std::vector<Test> tests;

#define KERNEL(name, ...)                                                                                    \
    INLINE void name##_body(const Thread& t);                                                                \
    extern "C" __global__ void name(const u32* __restrict__ in, u64* out) {                                  \
        __shared__ u32 shared[SHARED];                                                                       \
        u32 group = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);                          \
        dim3 at(threadIdx.x, threadIdx.y, threadIdx.z);                                                      \
        name##_body(thread_at(in, out, shared, blockDim, group, at, __builtin_amdgcn_wavefrontsize()));      \
    }                                                                                                        \
    static const bool name##_listed = (tests.push_back({#name, name, name##_body, __VA_ARGS__}), true);      \
    INLINE void name##_body(const Thread& t)

struct Fibre {
    ucontext_t context;
    Thread thread;
    // Where it waits, or ENDED.
    int line;
    u32 value;
};

constexpr int ENDED = BARRIER + 1, STACK_BYTES = 64 << 10;
inline ucontext_t scheduler;
inline Fibre* running;
inline Meeting meeting;
inline void (*running_body)(const Thread&);

inline const Meeting& meet(int line, u32 value) {
    running->line = line;
    running->value = value;
    swapcontext(&running->context, &scheduler);
    return meeting;
}

inline void run_wave(Fibre* wave, u32 lanes) {
    for (;;) {
        int line = BARRIER;
        for (u32 lane = 0; lane < lanes; lane++) line = std::min(line, wave[lane].line);
        if (line == BARRIER) return;
        meeting = {};
        for (u32 lane = 0; lane < lanes; lane++) {
            if (wave[lane].line != line) continue;
            meeting.active |= u64(1) << lane;
            meeting.votes |= u64(wave[lane].value != 0) << lane;
            meeting.values[lane] = wave[lane].value;
        }
        for (u32 lane = 0; lane < lanes; lane++)
            if (meeting.active >> lane & 1) swapcontext(&scheduler, &(running = wave + lane)->context);
    }
}

inline void run_on_host(const Test& test, const u32* in, u64* out, u32 lanes) {
    static char stacks[1024][STACK_BYTES];
    u32 shared[SHARED], size = test.block.x * test.block.y * test.block.z;
    std::vector<Fibre> fibres(size);
    running_body = test.body;
    for (u32 group = 0; group < test.grid.x * test.grid.y * test.grid.z; group++) {
        for (u32 local = 0; local < size; local++) {
            Fibre& fibre = fibres[local];
            dim3 at(local % test.block.x, local / test.block.x % test.block.y, local / test.block.x / test.block.y);
            fibre.thread = thread_at(in, out, shared, test.block, group, at, lanes);
            fibre.line = 0;
            getcontext(&fibre.context);
            fibre.context.uc_stack = {stacks[local], 0, STACK_BYTES};
            makecontext(&fibre.context, [] { running_body(running->thread), meet(ENDED, 0); }, 0);
        }
        for (bool waiting = true; waiting;) {
            for (u32 first = 0; first < size; first += lanes) run_wave(&fibres[first], std::min(lanes, size - first));
            waiting = false;
            for (Fibre& fibre : fibres)
                if (fibre.line == BARRIER) fibre.line = 0, waiting = true;
        }
    }
}

// Mostly random, with a share of small and extreme values.
inline void seed(u32* in) {
    u64 state = 1;
    for (u32 n = 0; n < INPUTS; n++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        u32 noise = state >> 32, kinds[] = {noise % 5, 0 - noise % 3, 0x7fffffff + noise % 3, noise >> noise % 32};
        in[n] = (state >> 24) % 16 < 4 ? kinds[(state >> 24) % 4] : noise;
    }
}

inline bool passes(const Test& test, const u32* in, u32 lanes) {
    u32 threads = test.grid.x * test.grid.y * test.grid.z * test.block.x * test.block.y * test.block.z;
    std::vector<u64> want(COUNTERS / 2 + threads * RESULTS), got(want);
    size_t bytes = got.size() * sizeof(u64);
    run_on_host(test, in, want.data(), lanes);

    u64* out;
    void* arguments[] = {&in, &out};
    hipError_t error;
    if ((error = hipMalloc(&out, bytes)) || (error = hipMemset(out, 0, bytes)) ||
        (error = hipLaunchKernel((void*)test.kernel, test.grid, test.block, arguments)) ||
        (error = hipMemcpy(got.data(), out, bytes, hipMemcpyDeviceToHost)) || (error = hipFree(out))) {
        printf("%s: %s\n", test.name, hipGetErrorName(error));
        return false;
    }
    for (size_t n = 0; n < got.size(); n++) {
        if (std::max(got[n], want[n]) - std::min(got[n], want[n]) <= test.ulps) continue;
        size_t result = n - COUNTERS / 2;
        if (n < COUNTERS / 2) printf("%s: counters %zu and %zu", test.name, 2 * n, 2 * n + 1);
        else printf("%s: thread %zu, result %zu", test.name, result / RESULTS, result % RESULTS);
        printf(": %#lx, not %#lx\n", got[n], want[n]);
        return false;
    }
    return true;
}

// Runs the kernels that are named, or all.
int main(int count, char** names) {
    u32* in;
    int lanes, failures = 0;
    if (hipHostMalloc(&in, INPUTS * sizeof *in) || hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0)) return 2;
    seed(in);
    for (const Test& test : tests) {
        bool chosen = count == 1;
        for (int n = 1; n < count; n++) chosen |= !strcmp(names[n], test.name);
        failures += chosen && !passes(test, in, lanes);
    }
    return failures != 0;
}
