// Launches one kernel in blocks of many shapes, and checks what each work-item saw.
#include <hip/hip_runtime.h>

#include <cstdio>

struct Seen { unsigned x, y, z, size, count, neighbour; };

template <int bound> __global__ __launch_bounds__(bound) void look(Seen* seen) {
    __shared__ unsigned numbers[bound], count;
    unsigned size = blockDim.x * blockDim.y * blockDim.z;
    unsigned number = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (number == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);
    numbers[number] = number;
    __syncthreads();
    seen[blockIdx.x * size + number] = {threadIdx.x, threadIdx.y, threadIdx.z, size, count, numbers[(number + 1) % size]};
}

template <int bound> bool check(Seen* seen, dim3 block) {
    unsigned size = block.x * block.y * block.z;
    if (size > bound) return true;
    if (hipMemset(seen, 0, 2048 * sizeof *seen)) return false;
    look<bound><<<2, block>>>(seen);
    if (hipDeviceSynchronize()) return false;
    for (unsigned i = 0; i < 2048; i++) {
        unsigned n = i % size;
        Seen right = {n % block.x, n / block.x % block.y, n / block.x / block.y, size, size, (n + 1) % size};
        if (i >= 2 * size) right = {};
        if (memcmp(&seen[i], &right, sizeof right)) return printf("item %u of %ux%ux%u is wrong\n", i, block.x, block.y, block.z), false;
    }
    return true;
}

int main() {
    Seen* seen;
    if (hipMallocManaged(&seen, 2048 * sizeof *seen)) return 1;
    for (dim3 block : {dim3(1), dim3(33), dim3(100), dim3(256), dim3(1023), dim3(1024), dim3(8, 8), dim3(7, 5, 2), dim3(1, 1024), dim3(3, 5, 64)})
        if (!check<1024>(seen, block) || !check<100>(seen, block)) return 1;
}
