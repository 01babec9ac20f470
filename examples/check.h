#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

// Ends the program with a message if a HIP call fails.
#define CHECK(call)                                                              \
    if (hipError_t error = (call); error != hipSuccess) {                        \
        std::fprintf(stderr, "%s failed: %s\n", #call, hipGetErrorString(error)); \
        std::exit(1);                                                            \
    }
