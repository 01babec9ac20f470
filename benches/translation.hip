// Kernels whose instructions are counted, for gfx1100, to time the translator and the interpreter.
//
//   rates                       millions of wave instructions a second, for each kind of arithmetic
//   branchy|straight THOUSANDS  the processor's milliseconds for a first launch of that many instructions, and peak KiB
//   many                        the milliseconds that a typical kernel's first launch takes over its second
#include <algorithm>
#include <ctime>
#include <string>
#include <utility>

#include "host.h"

#define STATE "+v"(a), "+v"(b), "+v"(c), "+v"(d), "+v"(t), "+v"(u)
#define WITH_STATE(...) \
    float a = data[threadIdx.x], b = a + 1, c = a + 2, d = a + 3, t = a + 0.5f, u = a + 0.25f; \
    __VA_ARGS__; \
    data[threadIdx.x] = a + b + c + d + t + u

// Four instructions, sixteen times in each round. Every result is used.
#define ARITHMETIC(name, text) \
    __global__ void name(float* data, int rounds) { \
        WITH_STATE(_Pragma("nounroll") while (rounds--) asm volatile(".rept 16\n" text "\n.endr" : STATE : : "vcc")); \
    }
ARITHMETIC(floats, "v_fma_f32 %0, %1, %4, %5\n v_mul_f32 %1, %2, %4\n v_add_f32 %2, %3, %5\n v_fma_f32 %3, %0, %5, %4")
ARITHMETIC(integers, "v_add_nc_u32 %0, %0, %1\n v_xor_b32 %1, %1, %2\n v_lshl_add_u32 %2, %3, 3, %2\n v_mul_lo_u32 %3, %0, %4")
ARITHMETIC(choices, "v_cmp_lt_u32 vcc_lo, %0, %1\n v_cndmask_b32 %0, %2, %3, vcc_lo\n v_sub_nc_u32 %1, %1, %0\n v_max_f32 %2, %2, %1")

// Forty instructions, with a load, a divergent branch, a loop, a barrier and a shuffle.
#define BRANCHY \
    "global_load_b32 %4, %6, %7 offset:1024\n s_waitcnt vmcnt(0)\n v_fma_f32 %0, %4, %1, %0\n v_add_nc_u32 %1, %1, %4\n" \
    "v_cmp_lt_f32 vcc_lo, %0, %2\n s_and_saveexec_b32 s20, vcc_lo\n s_cbranch_execz 1f\n" \
    "v_mul_f32 %2, %2, %4\n v_xor_b32 %3, %3, %0\n v_lshl_add_u32 %1, %3, 2, %1\n global_store_b32 %6, %2, %7 offset:2048\n" \
    "1: s_or_b32 exec_lo, exec_lo, s20\n s_mov_b32 s21, %8\n" \
    "2: v_fmac_f32 %0, %1, %2\n v_alignbit_b32 %3, %3, %0, 7\n v_min_f32 %2, %2, %3\n s_add_i32 s21, s21, -1\n" \
    "s_cmp_lg_u32 s21, 0\n s_cbranch_scc1 2b\n" \
    "ds_store_b32 %6, %0\n s_waitcnt lgkmcnt(0)\n s_barrier\n v_xor_b32 %5, 0x84, %6\n ds_load_b32 %4, %5\n" \
    "s_waitcnt lgkmcnt(0)\n s_barrier\n v_add_f32_dpp %1, %4, %1 row_shr:1\n v_cmp_gt_u32 vcc_lo, %1, %3\n" \
    "v_cndmask_b32 %2, %2, %4, vcc_lo\n" MIXING "v_sub_f32 %0, %0, %2\n"
// Twenty, with a load and a store.
#define STRAIGHT \
    "global_load_b32 %4, %6, %7 offset:1024\n s_waitcnt vmcnt(0)\n v_fma_f32 %0, %4, %1, %0\n v_add_nc_u32 %1, %1, %4\n" \
    "v_cmp_gt_u32 vcc_lo, %1, %3\n v_cndmask_b32 %2, %2, %4, vcc_lo\n" MIXING \
    "v_fmac_f32 %0, %1, %2\n v_alignbit_b32 %3, %3, %0, 7\n v_min_f32 %2, %2, %3\n global_store_b32 %6, %2, %7 offset:2048\n"
#define MIXING \
    "v_mul_lo_u32 %5, %0, %1\n v_lshrrev_b32 %4, 15, %5\n v_xor_b32 %3, %3, %4\n v_cvt_f32_u32 %4, %4\n v_mul_f32 %0, %0, %4\n" \
    "v_add_f32 %1, %1, %0\n v_bfe_u32 %5, %3, 4, 9\n v_add3_u32 %2, %2, %5, %1\n v_max_f32 %0, %0, %2\n v_and_or_b32 %3, %3, %1, %5\n"
#define REPEAT(text, count) \
    asm volatile(".rept %9\n" text ".endr" : STATE : "v"(4 * threadIdx.x), "s"(data), "s"(rounds), "n"(count) : "vcc", "scc", "s20", "s21", "memory")

template <int instructions, int copy = 0> __global__ void branchy(float* data, int rounds) { WITH_STATE(REPEAT(BRANCHY, instructions / 40)); }
template <int instructions> __global__ void straight(float* data, int rounds) { WITH_STATE(REPEAT(STRAIGHT, instructions / 20)); }

using Kernel = void (*)(float*, int);
float* data;

double launch(Kernel kernel, int rounds = 1) {
    double begin = milliseconds();
    kernel<<<1, 256, 1024>>>(data, rounds);
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
    return milliseconds() - begin;
}

void print_rate(const char* name, Kernel kernel) {
    constexpr int rounds = 2000, waves = 8;
    double least = INFINITY;
    for (int i = 0; i < 20; i++) least = std::min(least, launch(kernel, rounds));
    std::printf("%s %.0f\n", name, rounds * 64.0 * waves / least / 1000);
}

template <int... thousands> void print_first_launch(std::string shape, int wanted) {
    Kernel kernel = nullptr;
    ((kernel = thousands != wanted ? kernel : shape == "branchy" ? branchy<1000 * thousands> : straight<1000 * thousands>), ...);
    CHECK(!kernel);
    std::clock_t begin = std::clock();
    launch(kernel);
    std::printf("%.3f %ld\n", 1000.0 * (std::clock() - begin) / CLOCKS_PER_SEC, peak_kib());
}

// The median kernel of AMD's libraries has about this many instructions.
template <int... copies> void print_mean_wait(std::integer_sequence<int, copies...>) {
    double sum = 0;
    for (Kernel kernel : {branchy<480, copies>...}) sum += launch(kernel), sum -= launch(kernel);
    std::printf("%.4f\n", sum / sizeof...(copies));
}

int main(int count, char** words) {
    CHECK(count < 2);
    std::string request = words[1];
    CHECK(hipMalloc(&data, 4096));
    CHECK(hipMemset(data, 0, 4096));
    // This starts the device and loads the code.
    launch(branchy<40>);
    if (request == "rates") print_rate("floats", floats), print_rate("integers", integers), print_rate("choices", choices);
    else if (request == "many") print_mean_wait(std::make_integer_sequence<int, 100>());
    else print_first_launch<5, 10, 20, 40, 80>(request, count > 2 ? std::atoi(words[2]) : 0);
}
