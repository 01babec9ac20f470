// The least that a GPU program does: one kernel and one copy. Prints its own peak memory in KiB.
#include "host.h"

__global__ void square(int* out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
    int *device, host[256];
    CHECK(hipMalloc(&device, sizeof host));
    square<<<1, 256>>>(device);
    CHECK(hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost));
    for (int i = 0; i < 256; i++) CHECK(host[i] != i * i);
    std::printf("%ld\n", peak_kib());
}
