// What every benchmark's host code needs. API(Malloc) is hipMalloc or cudaMalloc, as the compiler requires.
#pragma once
#include <chrono>
#include <cstdio>
#include <cstdlib>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

#define CHECK(call) \
    if (int status = (call)) std::fprintf(stderr, "%s failed: %d\n", #call, status), std::exit(1)

inline double milliseconds() {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline long peak_kib() {
    std::FILE* status = std::fopen("/proc/self/status", "r");
    long peak = 0;
    for (char line[256]; !peak && std::fgets(line, sizeof line, status);) std::sscanf(line, "VmHWM: %ld", &peak);
    std::fclose(status);
    return peak;
}
