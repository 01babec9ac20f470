// The compiler's expansions, and the math library.
#include "compare.h"

KERNEL(wide_integers, 8, 128) {
    u64 a = t.wide(0), b = t.wide(1) >> t.word(2) % 64, uniform = load<u64>(t.in + 2 * t.group);
    t.out[0] = a + b, t.out[1] = a - b, t.out[2] = a * b, t.out[3] = (unsigned __int128)a * b >> 64;
    t.out[4] = a << b % 64, t.out[5] = i64(a) >> b % 64, t.out[6] = (a < b) + 2 * (i64(a) < i64(b));
    t.out[7] = __builtin_clzll(b | 1) + 64 * __builtin_ctzll(a | u64(1) << 63) + 4096 * __builtin_popcountll(a);
    t.out[8] = uniform * (uniform + 0xffffffff) - (uniform >> 7), t.out[9] = __builtin_rotateleft64(a, b) + uniform;
    t.out[10] = ((unsigned __int128)a + b + ((unsigned __int128)b << 64)) >> 33;
}

KERNEL(integer_division, 8, 128) {
    u64 a = t.wide(0), b = (t.wide(1) >> t.word(2) % 64) | 2, uniform = t.in[t.group] | 2;
    u32 c = t.word(3), d = (t.word(4) >> t.word(5) % 32) | 2;
    t.out[0] = a / b, t.out[1] = a % b, t.out[2] = i64(a | 1) / i64(b), t.out[3] = i64(a | 1) % i64(b);
    t.out[4] = c / d, t.out[5] = c % d, t.out[6] = i32(c | 1) / i32(d), t.out[7] = i32(c | 1) % i32(d);
    t.out[8] = c / u32(uniform), t.out[9] = t.in[1] % uniform, t.out[10] = a / 1000003, t.out[11] = u16(c) / u16(d);
}

// These are all correctly rounded, for any bits.
KERNEL(exact_floats, 16, 128) {
    float x = bits<float>(t.word(0)), y = bits<float>(t.word(1));
    double u = bits<double>(t.wide(2)), v = bits<double>(t.wide(3));
    t.put(0, x / y), t.put(1, u / v), t.put(2, __builtin_sqrtf(x)), t.put(3, __builtin_sqrt(u));
    t.put(4, fmaf(x, y, x)), t.put(5, fma(u, v, u)), t.put(6, float(u)), t.put(7, float(t.wide(4)));
    t.put(8, double(i64(t.wide(5)))), t.put(9, roundf(x)), t.put(10, ldexp(u, t.word(6) % 4200 - 2100));
    t.put(11, fmodf(x, y)), t.put(12, float(_Float16(t.word(7) % 999 * 0.1f) / _Float16(t.word(8) % 77 + 0.3f)));
    t.out[13] = fabsf(x) < 9e18f ? i64(x) : 0, t.out[14] = fabs(u) < 1e19 ? u64(fabs(u)) : 0;
}

// Only a NaN fails these tests, so a compiler that reasons from signs alone gets them wrong.
KERNEL(known_signs, 1, 64) {
    float x = t.word(0) % 2 ? __builtin_nanf("") : float(i32(t.word(1)) >> 26), y = t.word(2) % 2 ? x : 3;
    t.out[0] = fabsf(x) > -1, t.out[1] = -fabsf(y) < 1, t.out[2] = exp2f(x) > -2, t.out[3] = fmaxf(fabsf(x), fabsf(y)) > -3;
}

// The device's library and the host's each promise a few ULPs.
template <class T> INLINE void math_library(const Thread& t, T huge) {
    using namespace std;
    T x = T(i32(t.word(0))) / (1 << 27), positive = T(t.word(1)) / (1 << 20), unit = x / 16;
    t.put(0, sin(x)), t.put(1, cos(x)), t.put(2, tan(x)), t.put(3, sin(huge * x)), t.put(4, exp(5 * x));
    t.put(5, exp2(8 * x)), t.put(6, log(positive)), t.put(7, log2(positive / huge)), t.put(8, pow(positive, x / 4));
    t.put(9, atan2(x, positive)), t.put(10, asin(unit)), t.put(11, tanh(x)), t.put(12, erf(unit)), t.put(13, cbrt(x));
    t.put(14, log1p(positive)), t.put(15, hypot(x, positive));
}

KERNEL(math_f32, 4, 128, 4) { math_library(t, 1e36f); }
KERNEL(math_f64, 4, 128, 4) { math_library(t, 1e200); }
