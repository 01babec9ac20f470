// Programs with one planted bug each. `planted NAME bug` runs one, `planted NAME twin` its correct twin, and `planted`
// lists them. It also builds as CUDA, with `nvcc -x cu --extended-lambda`.
//
// A comment `finds: KIND` marks the line to be reported, `with` the other side of a race if that is another line, and
// `made` and `freed` the calls that the finding must name.
#ifdef __NVCC__
#include <cooperative_groups.h>

#include "cuda_names.h"
#else
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

std::map<std::string, std::pair<void (*)(), void (*)()>> cases;

#define CASE(name)                                                                 \
    template <bool BUG>                                                            \
    void name();                                                                   \
    const bool name##_listed = (cases[#name] = {name<true>, name<false>}, true); \
    template <bool BUG>                                                            \
    void name()

int failures;
#define OK(call) (failures += (call) != hipSuccess)

#define TX int(threadIdx.x)
#define BX int(blockIdx.x)
#define ID (BX * int(blockDim.x) + TX)
#define KERNEL [=] __device__()

template <class Body>
__global__ void kernel(Body body) {
    body();
}

template <class Body>
void launch(int blocks, int threads, Body body, int shared_bytes = 0) {
    kernel<<<blocks, threads, shared_bytes>>>(body);
    OK(hipDeviceSynchronize());
}

// Its destructor is the last of the program's code to run, and what it frees is no leak.
struct Owned : std::vector<void*> {
    ~Owned() {
        for (void* memory : *this) OK(hipFree(memory));
    }
} owned;

template <class T = int>
T* unwritten(size_t count) {
    OK(hipMalloc(&owned.emplace_back(), count * sizeof(T)));
    return (T*)owned.back();
}

template <class T = int>
T* zeros(size_t count) {
    T* memory = unwritten<T>(count);
    OK(hipMemset(memory, 0, count * sizeof(T)));
    return memory;
}

#ifndef ONLY_RACES
#include "planted/bounds.h"
#include "planted/lifetimes.h"
#include "planted/unwritten.h"
#endif
#include "planted/races.h"
#include "planted/signals.h"

int main(int argc, char** argv) {
    if (argc != 3) {
        for (const auto& entry : cases) std::puts(entry.first.c_str());
        return 0;
    }
    bool has_bug = argv[2] == std::string("bug");
    (has_bug ? cases.at(argv[1]).first : cases.at(argv[1]).second)();
    return has_bug ? 0 : failures;
}
