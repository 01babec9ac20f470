// Adds two vectors on the device and checks the sums. Nothing here is particular to anyhip.
#include <vector>

#include "check.h"

__global__ void add(float* sum, const float* a, const float* b, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

int main() {
    const int n = 100'000;
    const size_t bytes = n * sizeof(float);
    std::vector<float> a(n), b(n), sum(n);
    for (int i = 0; i < n; i++) a[i] = i, b[i] = 0.5f * i;

    float *device_a, *device_b, *device_sum;
    CHECK(hipMalloc(&device_a, bytes));
    CHECK(hipMalloc(&device_b, bytes));
    CHECK(hipMalloc(&device_sum, bytes));
    CHECK(hipMemcpy(device_a, a.data(), bytes, hipMemcpyHostToDevice));
    CHECK(hipMemcpy(device_b, b.data(), bytes, hipMemcpyHostToDevice));
    add<<<(n + 255) / 256, 256>>>(device_sum, device_a, device_b, n);
    CHECK(hipGetLastError());
    CHECK(hipMemcpy(sum.data(), device_sum, bytes, hipMemcpyDeviceToHost));
    for (float* memory : {device_a, device_b, device_sum}) CHECK(hipFree(memory));

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += sum[i] != a[i] + b[i];
    std::printf("%d of %d sums are right\n", n - wrong, n);
    return wrong != 0;
}
