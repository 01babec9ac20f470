// The back end as a guest in a process: its exit, its float mode, its memory and its tiers.
#include <dirent.h>
#include <fenv.h>
#include <sys/resource.h>

#include "case.h"

__global__ void churn(float* values, int rounds) {
    float x = threadIdx.x + 1;
    for (int round = 0; round < rounds; round++) x = __sinf(x) + __expf(1 / (x + round + 2));
    values[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

void say_done(void*) { puts("done"); }

void exit_with_work_queued() {
    float* values = zeroed<float>(64 * 64);
    for (int count = 0; count < 50; count++) churn<<<64, 64>>>(values, 10);
    OK(hipLaunchHostFunc(nullptr, say_done, nullptr));
}

bool is_compiling() {
    DIR* threads = opendir("/proc/self/task");
    bool found = false;
    while (dirent* thread = readdir(threads)) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread->d_name);
        if (FILE* file = fopen(path, "r")) fgets(name, sizeof name, file), fclose(file);
        found |= strstr(name, "compiler") != nullptr;
    }
    closedir(threads);
    return found;
}

// Every launch gives the bits of the first, up to the start of compilation or to its end.
void run_until(bool compiling, float* values, float first) {
    do {
        churn<<<64, 64>>>(values, 20);
        EXPECT(fetch(values + 777) == first);
    } while (is_compiling() != compiling);
}

float first_result(float* values) {
    churn<<<64, 64>>>(values, 20);
    return fetch(values + 777);
}

void one_launch() { printf("%a\n", first_result(zeroed<float>(64 * 64))); }

void until_compiled() {
    float* values = zeroed<float>(64 * 64);
    float first = first_result(values);
    run_until(true, values, first);
    run_until(false, values, first);
    printf("%a\n", first_result(values));
}

// The handler is registered first, so it runs last, and keeps the process alive while the compiler goes on.
void exit_while_compiling() {
    atexit([] {
        while (is_compiling()) usleep(1000);
        one_launch();
    });
    float* values = zeroed<float>(64 * 64);
    run_until(true, values, first_result(values));
}

__global__ void add(float* sum, float x, float y) { *sum = x + y; }

void float_mode() {
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
#if defined(__x86_64__) && !defined(__HIP_DEVICE_COMPILE__)
    const unsigned flush_denormals = 0x8040;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flush_denormals);
#endif
    unsigned* bits = zeroed<unsigned>(3);
    add<<<1, 1>>>((float*)bits, 1, 0x1p-30f);
    add<<<1, 1>>>((float*)bits + 1, 0x1p-149f, 0x1p-149f);
    add<<<1, 1>>>((float*)bits + 2, 0x1p127f, 0x1p127f);
    EXPECT(fetch(bits) == 0x3f800000 && fetch(bits + 1) == 2 && fetch(bits + 2) == 0x7f800000);
    EXPECT(fegetround() == FE_UPWARD);
}

void untouched_memory() {
    size_t free, total;
    OK(hipMemGetInfo(&free, &total));
    char* block;
    EXPECT(hipMalloc(&block, total + 1) == hipErrorOutOfMemory);
    for (int count = 0; count < 20; count++) {
        OK(hipMalloc(&block, total / 4 * 3));
        add<<<1, 1>>>((float*)(block + total / 8 * 4), 1, 2);
        OK(hipFree(block));
    }
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    EXPECT(usage.ru_maxrss < 128 << 10);
}

void limited_address_space() {
    rlimit limit = {size_t(4) << 30, size_t(4) << 30};
    EXPECT(setrlimit(RLIMIT_AS, &limit) == 0);
    one_launch();
    void* block;
    EXPECT(hipMalloc(&block, limit.rlim_cur) == hipErrorOutOfMemory);
    for (size_t count = 0; count < 20; count++) {
        OK(hipMalloc(&block, (1 << 30) + (count << 24)));
        OK(hipFree(block));
    }
}

// Sizes that no piece divides, from odd addresses.
void large_transfers() {
    const size_t width = 10001, pitch = 10007, height = 1301, bytes = pitch * height;
    unsigned char *device = zeroed<unsigned char>(bytes + 8), *host = (unsigned char*)malloc(bytes + 8);
    OK(hipMemsetD32Async(device + 4, 0x04030201, bytes / 4, new_stream()));
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(host, device + 3, bytes + 5, hipMemcpyDeviceToHost));
    for (size_t at = 0; at < bytes + 5; at++) EXPECT(host[at] == (at - 1 < bytes / 4 * 4 ? (at - 1) % 4 + 1 : 0));

    OK(hipMemset(device, 0xff, bytes));
    for (size_t at = 0; at < bytes; at++) host[at] = at % 251;
    OK(hipMemcpy2D(device, pitch, host, width, width, height, hipMemcpyHostToDevice));
    OK(hipMemcpy(host, device, bytes, hipMemcpyDeviceToHost));
    for (size_t at = 0; at < bytes; at++) EXPECT(host[at] == (at % pitch < width ? (at / pitch * width + at % pitch) % 251 : 0xff));
}

int main(int argc, char** argv) {
    CASE(exit_with_work_queued);
    CASE(exit_while_compiling);
    CASE(one_launch);
    CASE(until_compiled);
    CASE(float_mode);
    CASE(untouched_memory);
    CASE(limited_address_space);
    CASE(large_transfers);
    return 2;
}
