// What differs between families in how a workgroup knows its grid and meets the others.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>
#include <cstdio>

// gfx12 keeps y and z in one register, and a kernel that reads no z does not mask it out.
__global__ void count_rows(int* counts) { atomicAdd(&counts[blockIdx.y], 1); }

// Before gfx11 and gfx942, sync() is the instruction ds_gws_barrier.
__global__ void pass_along(int* slots, int* sums) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 1; round <= 3; round++) {
        if (threadIdx.x == 0) slots[blockIdx.x] = round * blockIdx.x;
        grid.sync();
        if (threadIdx.x == 0) sums[blockIdx.x] += slots[(blockIdx.x + 1) % gridDim.x];
        grid.sync();
    }
}

// What a runtime launches before it on the same GPUs.
__global__ void prepare(int others) {
#if defined(__gfx90a__) || defined(__gfx1030__)
    __builtin_amdgcn_ds_gws_init(others, 0);
#endif
}

int main() {
    const int blocks = 2;
    int *counts, found[3 * blocks];
    if (hipMalloc(&counts, 1 << 20) || hipMemset(counts, 0, sizeof found)) return 1;
    int *slots = counts + blocks, *sums = slots + blocks;
    void* arguments[] = {&slots, &sums};
    count_rows<<<dim3(1, blocks, 3), 1>>>(counts);
    prepare<<<1, 1>>>(blocks - 1);
    if (hipLaunchCooperativeKernel(pass_along, blocks, 128, arguments, 0, nullptr)) return 1;
    if (hipMemcpy(found, counts, sizeof found, hipMemcpyDeviceToHost)) return 1;
    for (int value : found) printf("%d ", value);
}
