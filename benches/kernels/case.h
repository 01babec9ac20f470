// What a case is written with. A case gives a kernel's grid, its block, the array that it writes and its other
// arguments. `large` sizes fill a GPU, and the others suit a few CPU cores.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include "runtime.h"

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Ints = std::vector<int>;
using Words = std::vector<unsigned>;
using Pixels = std::vector<unsigned char>;

int blocks(int items, int each) { return (items + each - 1) / each; }

// Seeded numbers, as a hash of how many were drawn before. Braces fix the order in which a case draws them.
uint32_t drawn;
inline uint32_t scramble(uint32_t x) {
    x *= 0x9e3779b1, x ^= x >> 15, x *= 0x85ebca77, x ^= x >> 13, x *= 0xc2b2ae3d;
    return x >> 8;
}
int below(int limit) { return uint64_t(scramble(drawn++)) * limit >> 24; }
template <class T = float> std::vector<T> uniform(size_t n, double low = 0, double high = 1) {
    std::vector<T> values(n);
    uint32_t first = drawn;
    for (size_t i = 0; i < n; i++) values[i] = T(low + int(scramble(first + i)) * ((high - low) / (1 << 24)));
    drawn += n;
    return values;
}
// Where each of `n` runs starts, and where the last one ends.
Ints offsets(int n, int shortest, int longest) {
    Ints starts(n + 1);
    for (int i = 0; i < n; i++) starts[i + 1] = starts[i] + shortest + below(longest - shortest + 1);
    return starts;
}
// Sixteenths from 1/2 to 1, so that sums of their products are exact in any order.
std::vector<uint16_t> halves(size_t n) {
    auto bits = uniform<uint16_t>(n, 0, 8);
    for (uint16_t& half : bits) half = 0x3800 | half << 7;
    return bits;
}

size_t buffer_bytes;

struct Argument {
    Bytes value;
    std::shared_ptr<void> buffer;
    template <class T> Argument(const T& scalar) : value((const char*)&scalar, (const char*)(&scalar + 1)) {}
    template <class T> Argument(const std::vector<T>& array) : Argument(allocate(array.size() * sizeof(T))) {
        buffer_bytes += array.size() * sizeof(T);
        buffer.reset(*(void**)value.data(), release);
        upload(buffer.get(), array.data(), array.size() * sizeof(T));
    }
};

// A kernel's first argument, and the only one that it writes.
struct Result {
    Argument argument;
    // Puts the first contents back, has the kernel run once, and prints a tolerance and sums of what it wrote.
    std::function<void(std::function<void()>)> digest;

    // Compilers fuse and approximate float operations differently.
    template <class T>
    Result(std::vector<T> first, double tolerance = std::is_integral<T>::value ? 0 : sizeof(T) == 8 ? 1e-10 : 1e-4) : argument(first) {
        digest = [values = std::move(first), buffer = argument.buffer.get(), tolerance](std::function<void()> run) mutable {
            upload(buffer, values.data(), values.size() * sizeof(T));
            run();
            download(values.data(), buffer, values.size() * sizeof(T));
            // Weights tell places and signs apart, and are positive so that nothing cancels.
            constexpr size_t count = 61;
            double sums[count] = {};
            for (size_t row = 0; row * count < values.size(); row++)
                for (size_t i = 0; i < std::min(count, values.size() - row * count); i++) {
                    double value = values[row * count + i];
                    sums[i] += (3 * std::fabs(value) + value) * (1 + row % 7);
                }
            std::printf("%g", tolerance);
            for (double sum : sums) std::printf(" %.17g", sum);
        };
    }
};

struct Launch {
    Size grid, block;
    Result result;
    std::vector<Argument> rest;
};

struct Case {
    std::string name, file;
    bool needs_waves;
    const void* (*kernel)();
    Launch (*prepare)(bool large);
};
std::vector<Case> cases;

#define ADD_CASE(name, needs_waves) \
    Launch prepare_##name(bool); \
    const void* kernel_##name() { return FIND_KERNEL(name); } \
    bool added_##name = (cases.push_back({#name, __FILE__, needs_waves, kernel_##name, prepare_##name}), true); \
    Launch prepare_##name(bool large)
#define CASE(name) ADD_CASE(name, false)
#define WAVE_CASE(name) ADD_CASE(name, true)
#define HOST_CODE
