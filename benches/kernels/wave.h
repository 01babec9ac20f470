// What HIP and CUDA have and OpenCL C lacks: shuffles, and products of 16x16 tiles on matrix instructions.
// Both factors of a product are stored with the summed index running fastest.
#pragma once
#define WAVE_CODE

#ifdef __CUDACC__
#include <mma.h>
#define shuffle_xor(value, mask) __shfl_xor_sync(~0u, value, mask)
#define shuffle_up(value, distance) __shfl_up_sync(~0u, value, distance)
#define shuffle_down(value, distance) __shfl_down_sync(~0u, value, distance)

namespace wmma = nvcuda::wmma;
using Half = __half;
using Left = wmma::fragment<wmma::matrix_a, 16, 16, 16, Half, wmma::row_major>;
using Right = wmma::fragment<wmma::matrix_b, 16, 16, 16, Half, wmma::col_major>;
using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

DEVICE void clear(Sums& sums) { wmma::fill_fragment(sums, 0.0f); }
template <class Factor> DEVICE void load(Factor& tile, const Half* from, int pitch) {
    wmma::load_matrix_sync(tile, from, pitch);
}
DEVICE void multiply_add(Sums& sums, const Left& a, const Right& b) { wmma::mma_sync(sums, a, b, sums); }
DEVICE void store(float* to, const Sums& sums, int pitch) { wmma::store_matrix_sync(to, sums, pitch, wmma::mem_row_major); }

#else
#define shuffle_xor __shfl_xor
#define shuffle_up __shfl_up
#define shuffle_down __shfl_down

// A lane holds a whole row of a factor on RDNA 3, and a quarter of one on CDNA.
#ifdef __GFX9__
constexpr bool cdna = true;
#else
constexpr bool cdna = false;
#endif
using Half = _Float16;
using Left = Half __attribute__((ext_vector_type(cdna ? 4 : 16)));
using Right = Left;
using Sums = float __attribute__((ext_vector_type(cdna ? 4 : 8)));

DEVICE void clear(Sums& sums) { sums = 0; }
DEVICE void load(Left& tile, const Half* from, int pitch) {
    int lane = TX % warpSize;
    tile = *(const Left*)(from + lane % 16 * pitch + (cdna ? lane / 16 * 4 : 0));
}
DEVICE void multiply_add(Sums& sums, const Left& a, const Right& b) {
#ifdef __GFX9__
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
#elif defined(__HIP_DEVICE_COMPILE__)
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
#endif
}
DEVICE void store(float* to, const Sums& sums, int pitch) {
    int lane = TX % warpSize;
    for (int i = 0; i < (cdna ? 4 : 8); i++) to[(cdna ? lane / 16 * 4 + i : 2 * i + lane / 16) * pitch + lane % 16] = sums[i];
}
#endif
