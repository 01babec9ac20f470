// Device code that cases load themselves: as a bundle, or as a shared library.
#include <hip/hip_runtime.h>

__device__ int offset = 1000;
__device__ int* offset_pointer = &offset;

extern "C" __global__ void scale(int* out, char add, long long factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    out[index] = index * factor + add + *offset_pointer;
}

extern "C" __global__ void sizes(unsigned* out) { out[0] = gridDim.x, out[1] = blockDim.x; }

#ifdef CALLBACKS
extern "C" __global__ void apply(int* out, int (*function)(int)) { out[threadIdx.x] = function(threadIdx.x); }
__device__ int offset_by(int x) { return x + offset; }
__device__ int (*exported)(int) = offset_by;
#endif

#ifdef MANAGED
__managed__ int tally[3] = {5, 6, 7};
extern "C" __global__ void raise_tally() { tally[threadIdx.x] += offset; }
#endif

#ifdef SERVICES
// Built with -fgpu-allow-device-init and -mprintf-kind=buffered.
struct Announced {
    int value;
    __device__ Announced() : value(offset + 1) {}
};
__device__ Announced announced;
__device__ __attribute__((destructor)) void farewell() { printf("destroyed with %d\n", announced.value); }

extern "C" __global__ void announce(const char* format) {
    printf("%s has %d and %.1f\n", "the variable", announced.value++, 0.5);
    printf(format, threadIdx.x + 7);
}
#endif

extern "C" hipError_t launch_scale(int* out, int add) {
    scale<<<1, 4>>>(out, add, 2);
    return hipGetLastError();
}
