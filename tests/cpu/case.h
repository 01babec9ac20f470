// Each program here holds several cases, and runs the one that its argument names.
#pragma once

#include <hip/hip_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define OK(call) EXPECT((call) == hipSuccess)
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0

template <class T> T* zeroed(size_t count) {
    T* memory;
    OK(hipMalloc(&memory, count * sizeof(T)));
    OK(hipMemset(memory, 0, count * sizeof(T)));
    OK(hipDeviceSynchronize());
    return memory;
}

template <class T> T fetch(const T* place) {
    T value;
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(&value, place, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

inline hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

__device__ inline void await(const unsigned* place, unsigned least) {
    while (__hip_atomic_load(place, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) < least) {}
}

__device__ inline void publish(unsigned* place, unsigned value) {
    __hip_atomic_store(place, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}
