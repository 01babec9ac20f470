#pragma once
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

inline std::map<std::string, void (*)()>& cases() {
    static std::map<std::string, void (*)()> all;
    return all;
}

#define CASE(name)                                             \
    static void name();                                        \
    static const bool name##_listed = (cases()[#name] = name); \
    static void name()

[[gnu::noinline]] inline void expect(long long found, long long wanted, const char* what, const char* file, int line) {
    if (found == wanted) return;
    std::fprintf(stderr, "%s:%d: %s is %lld, and should be %lld\n", file, line, what, found, wanted);
    _exit(1);
}

#define EQUAL(found, wanted) expect((long long)(found), (long long)(wanted), #found, __FILE__, __LINE__)
#define TRUE(condition) EQUAL(bool(condition), true)
#define OK(call) EQUAL(call, hipSuccess)
#define FAILS(call, error) EQUAL(call, hipError##error)

// The result of a call that gives it through its first parameter.
template <class T, class... Parameters, class... Arguments>
T get(hipError_t (*function)(T*, Parameters...), Arguments... arguments) {
    T result{};
    OK(function(&result, arguments...));
    return result;
}

template <class T = int>
T* on_device(size_t count = 1) {
    T* memory;
    OK(hipMalloc(&memory, count * sizeof(T)));
    OK(hipMemset(memory, 0, count * sizeof(T)));
    OK(hipStreamSynchronize(nullptr));
    return memory;
}

template <class T = int>
T* pinned(size_t count = 1) {
    T* memory;
    OK(hipHostMalloc(&memory, count * sizeof(T)));
    std::memset(memory, 0, count * sizeof(T));
    return memory;
}

template <class T>
std::vector<T> fetch(const T* memory, size_t count) {
    std::vector<T> values(count);
    OK(hipMemcpy(values.data(), memory, count * sizeof(T), hipMemcpyDefault));
    return values;
}

template <class T>
T fetch(const T* memory) {
    return fetch(memory, 1)[0];
}

// Bytes that repeat with no short period, so that a misplaced copy shows.
inline std::vector<unsigned char> pattern(size_t bytes) {
    std::vector<unsigned char> values(bytes);
    for (size_t i = 0; i < bytes; i++) values[i] = (i * 2654435761u) >> 13;
    return values;
}

inline hipStream_t new_stream(unsigned flags = hipStreamDefault) { return get(hipStreamCreateWithFlags, flags); }
inline hipEvent_t new_event(unsigned flags = hipEventDefault) { return get(hipEventCreateWithFlags, flags); }
inline int attribute(hipDeviceAttribute_t which, int device = 0) { return get(hipDeviceGetAttribute, which, device); }

// Whether a device's `gcnArchName` is that of the GPU that the tests are built for, with any modes.
inline std::string processor() { return std::getenv("API_ARCH") ?: "gfx1100"; }
inline bool is_our_gpu(const std::string& name) { return name.substr(0, name.find(':')) == processor(); }

template <class Action>
void on_new_thread(Action action) {
    std::thread(action).join();
}

// Appends a decimal digit, so that the result spells the order in which launches ran.
__global__ void append(int* number, int digit) { *number = *number * 10 + digit; }

// Its arguments are of mixed alignment, and larger than the 4 KiB that HIP promises.
struct Large {
    int values[1200];
};
__global__ void sum_arguments(char a, double b, short c, Large d, int index, double* out) {
    *out = a + b + c + d.values[index];
}

// Holds a stream until it is opened. Order is tested with this, and never with the clock.
class Gate {
    std::atomic<bool>* is_open = new std::atomic<bool>(false);

public:
    // A driver may wait for every stream when it loads a kernel or pins memory, so make what is needed first.
    explicit Gate(hipStream_t stream) {
        static int* scratch = pinned();
        append<<<1, 1, 0, stream>>>(scratch, 0);
        OK(hipLaunchHostFunc(
            stream,
            [](void* is_open) {
                while (!*(std::atomic<bool>*)is_open) usleep(200);
            },
            is_open));
    }

    void open() { *is_open = true; }

    // Gives work that wrongly does not wait the time to run ahead.
    void open_soon() {
        std::thread([is_open = is_open] { usleep(20000), *is_open = true; }).detach();
    }
};

int main(int argc, char** argv) {
    if (argc == 2 && cases().count(argv[1])) {
        cases()[argv[1]]();
        return 0;
    }
    for (const auto& [name, run] : cases()) std::puts(name.c_str());
    return argc == 1 ? 0 : 2;
}
