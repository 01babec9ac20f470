// `sequence SEED` makes random HIP calls, valid and invalid, and prints each with its status and its outputs.
//
// It prints no address or time, and asks whether work is done only after waiting, so two runtimes that agree print the
// same. It gives no destroyed handle and no wild pointer, which AMD's runtime follows without looking.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#pragma clang diagnostic ignored "-Wunused-value"
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string>

const int STEPS = 600, SLOTS = 4;
const size_t HOST_BYTES = 1 << 20, FAR_TOO_MUCH = size_t(1) << 50;

unsigned long long state;
std::string inputs;

size_t below(size_t limit) { return ((state = state * 6364136223846793005 + 1442695040888963407) >> 33) % limit; }

// Each choice is printed with the next call.
template <class T = size_t>
T any(std::initializer_list<long long> values) {
    long long value = values.begin()[below(values.size())];
    inputs += std::to_string(value) + " ";
    return (T)value;
}

int slot() { return any<int>({0, 1, 2, 3}); }
int ordinal() { return any<int>({0, 0, 1, 1, 2, -1}); }

// Outputs are printed only for a call that succeeded.
bool print(const char* call, hipError_t status, std::initializer_list<long long> outputs) {
    std::printf("%.*s(%s) -> %s", (int)std::strcspn(call, "("), call, inputs.c_str(), hipGetErrorName(status));
    for (long long output : outputs)
        if (status == hipSuccess) std::printf(" %lld", output);
    std::puts(""), std::fflush(stdout), inputs.clear();
    return status == hipSuccess;
}

#define CALL(call, ...)                                    \
    [&] {                                                  \
        hipError_t status = call;                          \
        return print(#call, status, {__VA_ARGS__});        \
    }()

struct Buffer {
    char* start;
    size_t bytes;
    enum { NONE, DEVICE, PINNED, MANAGED, POOLED, REGISTERED } kind;
    int device;
} buffers[SLOTS];
alignas(4096) char host[HOST_BYTES], registrable[SLOTS][1 << 17];
hipStream_t streams[SLOTS];
hipEvent_t events[SLOTS];
__device__ int table[16];

__global__ __launch_bounds__(256) void stir(char* bytes, size_t count) {
    if (threadIdx.x + threadIdx.y + blockIdx.x + blockIdx.y == 0 && count) bytes[count - 1] += gridDim.x + blockDim.x;
}

// A place in a buffer, which may be empty and then is null.
char* place() {
    Buffer& buffer = buffers[slot()];
    size_t offset = any({0, 0, 0, 4, 1, 256});
    inputs += "[kind " + std::to_string(buffer.kind) + ", " + std::to_string(buffer.bytes) + " bytes] ";
    return buffer.start + (offset < buffer.bytes ? offset : 0);
}

char* place_or_host() { return any({0, 0, 1}) ? host + HOST_BYTES / 2 * any({0, 1}) : place(); }
size_t size() { return any({0, 1, 4, 64, 256, 1000, 4096, 20000, 70000}); }
hipStream_t stream() { return streams[slot()]; }
hipEvent_t event() { return events[slot()]; }
hipMemcpyKind copy_kind() { return any<hipMemcpyKind>({4, 4, 4, 0, 1, 2, 3, 77}); }

// The calls have no order among streams and devices, so each is waited for.
void settle() {
    int device;
    hipGetDevice(&device);
    for (int each : {0, 1}) hipSetDevice(each), hipDeviceSynchronize();
    hipSetDevice(device);
}

long long sum(const char* bytes, size_t count) {
    unsigned hash = 0;
    for (size_t at = 0; at < count; at++) hash = hash * 31 + bytes[at];
    return hash;
}

void release(Buffer& buffer) {
    inputs += "[kind " + std::to_string(buffer.kind) + "] ";
    bool freed = buffer.kind == Buffer::REGISTERED ? CALL(hipHostUnregister(buffer.start))
                 : buffer.kind == Buffer::PINNED   ? CALL(hipHostFree(buffer.start))
                 : buffer.kind == Buffer::POOLED   ? CALL(hipFreeAsync(buffer.start, nullptr))
                                                   : CALL(hipFree(buffer.start));
    if (freed) buffer = {};
}

void allocate() {
    int which = slot();
    Buffer& buffer = buffers[which];
    if (buffer.start) return release(buffer);
    Buffer made{nullptr, any({0, 1, 256, 4096, 4096, 70000, 70000, 70000, FAR_TOO_MUCH})};
    void** start = (void**)&made.start;
    size_t pitch = 0;
    bool done;
    switch (below(7)) {
    case 0: made.kind = Buffer::PINNED, done = CALL(hipHostMalloc(start, made.bytes, any({0, 1, 2, 3, 0x40000000, 0xc0000000})), !*start); break;
    case 1: made.kind = Buffer::MANAGED, done = CALL(hipMallocManaged(start, made.bytes, any({1, 1, 2, 0, 9})), !*start); break;
    case 2: made.kind = Buffer::POOLED, done = CALL(hipMallocAsync(start, made.bytes, nullptr), !*start); break;
    case 3: made.kind = Buffer::DEVICE, done = CALL(hipMallocPitch(start, &pitch, made.bytes, 1), (long long)pitch, !*start), made.bytes = pitch; break;
    case 4:
        made = {registrable[which], made.bytes % sizeof registrable[0], Buffer::REGISTERED};
        done = CALL(hipHostRegister(made.start, made.bytes, any({0, 1, 2, 3})));
        break;
    default: made.kind = Buffer::DEVICE, done = CALL(hipMalloc(start, made.bytes), !*start);
    }
    if (!done || !made.start) return;
    hipGetDevice(&made.device);
    buffer = made;
    settle();
    hipMemcpy(made.start, host, made.bytes, hipMemcpyDefault);
}

void copy(bool captured_in, hipStream_t queue) {
    char* to = place_or_host();
    char* from = place_or_host();
    size_t bytes = size();
    hipMemcpyKind kind = copy_kind();
    // What an overlapping copy leaves is not defined.
    if (to && size_t(std::abs(to - from)) < 4096) return inputs.clear();
    size_t form = captured_in ? 0 : below(5);
    // In these forms only AMD's runtime holds the kind against the pointers, and the memory would then differ for good.
    if ((captured_in || form == 2) && kind < hipMemcpyDefault) kind = hipMemcpyDefault;
    switch (form) {
    case 0: CALL(hipMemcpyAsync(to, from, bytes, kind, queue)); break;
    case 1: CALL(hipMemcpyWithStream(to, from, bytes, kind, queue)); break;
    case 2: {
        size_t to_pitch = any({64, 256, 0}), from_pitch = any({64, 100}), width = any({0, 16, 64, 100}), height = any({0, 1, 3, 40});
        CALL(hipMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind));
        break;
    }
    default: CALL(hipMemcpy(to, from, bytes, kind));
    }
}

void fill(bool captured_in, hipStream_t queue) {
    char* to = place_or_host();
    size_t count = size();
    int value = any<int>({0, 7, 0x01020304, -1});
    size_t form = captured_in ? 0 : below(5);
    // AMD's runtime can abort on a wide fill that is not aligned.
    if ((form == 1 || form == 2) && size_t(to) % 4) return inputs.clear();
    switch (form) {
    case 0: CALL(hipMemsetAsync(to, value, count, queue)); break;
    case 1: CALL(hipMemsetD16(to, value, count)); break;
    case 2: CALL(hipMemsetD32(to, value, count)); break;
    case 3: {
        size_t pitch = any({64, 256}), width = any({0, 16, 64, 100}), height = any({0, 1, 3, 40});
        // AMD's runtime does not hold this against the size of registered memory, and faults.
        if (size_t(to - registrable[0]) < sizeof registrable) return inputs.clear();
        // Its 7.2 runs this on the current device even if that has no access to the memory.
        int current;
        hipGetDevice(&current);
        for (Buffer& it : buffers)
            if (size_t(to - it.start) < it.bytes && it.device != current) return inputs.clear();
        CALL(hipMemset2D(to, pitch, value, width, height));
        break;
    }
    default: CALL(hipMemset(to, value, count));
    }
}

// Kernels are given only memory that every device has.
void launch(hipStream_t queue) {
    Buffer& buffer = buffers[slot()];
    size_t count = buffer.kind == Buffer::PINNED || buffer.kind == Buffer::MANAGED ? buffer.bytes : 0;
    char* bytes = count ? buffer.start : nullptr;
    // AMD's 7.2 alone refuses the stream of a device that is not current, so such a launch must leave no trace.
    int current, device;
    hipGetDevice(&current), hipStreamGetDevice(queue, &device);
    if (queue && device != current) count = 0;
    void* arguments[] = {&bytes, &count};
    unsigned blocks = any({1, 1, 2, 3, 0}), threads = any({1, 32, 64, 256, 0, 257, 1025}), lds = any({0, 0, 0, 1024, 65536, 65537});
    CALL(hipLaunchKernel((void*)stir, blocks, threads, arguments, lds, queue));
}

void ask_of_memory() {
    char* at = place_or_host();
    hipPointerAttribute_t attributes;
    void* other;
    size_t bytes;
    unsigned flags;
    switch (below(6)) {
    case 0: CALL(hipPointerGetAttributes(&attributes, at), attributes.type, attributes.device, attributes.isManaged, attributes.devicePointer == at, attributes.hostPointer == at); break;
    case 1: CALL(hipMemGetAddressRange(&other, &bytes, at), other ? at - (char*)other : -1, (long long)bytes); break;
    case 2: CALL(hipHostGetDevicePointer(&other, at, any({0, 0, 1})), other == at); break;
    case 3: CALL(hipHostGetFlags(&flags, at), flags); break;
    case 4: CALL(hipMemPtrGetInfo(at, &bytes), (long long)bytes); break;
    default: below(2) ? CALL(hipFree(host)) : CALL(hipHostUnregister(host));
    }
}

void use_symbol() {
    size_t bytes = any({0, 4, 64, 68}), offset = any({0, 0, 4, 64}), found;
    hipMemcpyKind kind = any<hipMemcpyKind>({1, 1, 2, 2, 4, 0});
    // Only anyhip takes the default kind here, so it must leave no trace.
    if (kind == hipMemcpyDefault) bytes = offset = 0;
    switch (below(3)) {
    case 0: CALL(hipMemcpyToSymbol(HIP_SYMBOL(table), host, bytes, offset, kind)); break;
    case 1: CALL(hipMemcpyFromSymbol(host, HIP_SYMBOL(table), bytes, offset, kind), sum(host, 64)); break;
    default: CALL(hipGetSymbolSize(&found, any({0, 1}) ? (void*)HIP_SYMBOL(table) : host), (long long)found);
    }
}

void use_stream() {
    hipStream_t& it = streams[slot()];
    unsigned flags;
    int number;
    switch (below(6)) {
    case 0:
        if (CALL(hipStreamDestroy(it))) it = nullptr;
        break;
    case 1: CALL(hipStreamGetFlags(it, &flags), flags); break;
    case 2: CALL(hipStreamGetPriority(it, &number), number); break;
    case 3: below(2) ? CALL(hipStreamQuery(it)) : CALL(hipStreamSynchronize(it)); break;
    default:
        if (it) return (void)CALL(hipStreamGetDevice(it, &number), number);
        flags = any({0, 1, 1, 2}), number = any<int>({0, 1, -1, 9, -9});
        if (!CALL(hipStreamCreateWithPriority(&it, flags, number))) it = nullptr;
    }
}

void use_event() {
    hipEvent_t& it = events[slot()];
    float milliseconds;
    if (!it && below(4)) return (void)(CALL(hipEventCreateWithFlags(&it, any({0, 0, 1, 2, 3, 4, 8, 0x40000000, 0xc0000000}))) || (it = nullptr));
    switch (below(7)) {
    case 0:
        if (CALL(hipEventDestroy(it))) it = nullptr;
        break;
    case 1: below(2) ? CALL(hipEventQuery(it)) : CALL(hipEventSynchronize(it)); break;
    case 2: CALL(hipEventElapsedTime(&milliseconds, it, event())); break;
    case 3: {
        hipStream_t waiter = stream();
        CALL(hipStreamWaitEvent(waiter, it, any({0, 0, 0, 7})));
        break;
    }
    default: CALL(hipEventRecord(it, stream()));
    }
}

void use_device() {
    int number, other;
    size_t bytes;
    unsigned flags;
    hipFuncAttributes function;
    switch (below(10)) {
    case 0: CALL(hipSetDevice(ordinal())); break;
    case 1: CALL(hipGetDevice(&number), number); break;
    case 2: other = ordinal(), CALL(hipDeviceCanAccessPeer(&number, other, ordinal()), number); break;
    case 3: other = ordinal(), CALL(hipDeviceEnablePeerAccess(other, any({0, 0, 0, 1}))); break;
    case 4: CALL(hipDeviceDisablePeerAccess(ordinal())); break;
    case 5: CALL(hipDeviceGetLimit(&bytes, any<hipLimit_t>({0, 1, 2, 99})), (long long)bytes); break;
    // AMD's runtime hangs if it is told to sleep in waits once it has streams.
    case 6: CALL(hipSetDeviceFlags(any({1, 2, 9, 3, 0x100}))), CALL(hipGetDeviceFlags(&flags), flags); break;
    case 7: CALL(hipFuncGetAttributes(&function, any({1, 1, 0}) ? (void*)stir : host), function.maxThreadsPerBlock, (long long)function.sharedSizeBytes, (long long)function.localSizeBytes, function.numRegs, function.maxDynamicSharedSizeBytes); break;
    case 8: other = any<int>({0, 1, 64, 100, 256, 1024, 1025}), CALL(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, stir, other, any({0, 0, 9000, 65536, 70000})), number); break;
    default: {
        auto which = any<hipDeviceAttribute_t>({
            hipDeviceAttributeWarpSize, hipDeviceAttributeMultiprocessorCount, hipDeviceAttributeMaxThreadsPerBlock,
            hipDeviceAttributeMaxThreadsPerMultiProcessor, hipDeviceAttributeMaxSharedMemoryPerBlock, hipDeviceAttributeMaxGridDimX,
            hipDeviceAttributeMaxGridDimY, hipDeviceAttributeMaxBlockDimZ, hipDeviceAttributeComputeCapabilityMajor,
            hipDeviceAttributeCooperativeLaunch, hipDeviceAttributeL2CacheSize, hipDeviceAttributePciBusId,
            hipDeviceAttributeCanMapHostMemory, hipDeviceAttributeMemoryPoolsSupported, hipDeviceAttributeWallClockRate, 7777});
        CALL(hipDeviceGetAttribute(&number, which, ordinal()), number);
    }
    }
}

// Captures a few calls, not all of which may be captured, and runs what comes of it.
void capture() {
    hipStream_t queue = stream();
    // AMD's 7.2 crashes when it launches a graph in the stream of a device that is not current.
    int device;
    if (queue) hipStreamGetDevice(queue, &device), hipSetDevice(device);
    if (!CALL(hipStreamBeginCapture(queue, any<hipStreamCaptureMode>({0, 0, 1, 2, 9})))) return;
    hipStreamCaptureStatus capturing;
    for (int left = below(4); left > 0; left--) switch (below(8)) {
        case 0: case 1: copy(true, queue); break;
        case 2: case 3: fill(true, queue); break;
        case 4: below(2) ? CALL(hipStreamSynchronize(queue)) : CALL(hipStreamBeginCapture(queue, hipStreamCaptureModeGlobal)); break;
        default: launch(queue);
    }
    CALL(hipStreamIsCapturing(queue, &capturing), capturing);
    hipGraph_t graph;
    hipGraphExec_t executable;
    size_t nodes, edges;
    if (!CALL(hipStreamEndCapture(queue, &graph))) {
        // On AMD's runtime the stream stays spoiled for good.
        for (hipStream_t& it : streams)
            if (it == queue) hipStreamDestroy(it), it = nullptr;
        return;
    }
    CALL(hipGraphGetNodes(graph, nullptr, &nodes), (long long)nodes);
    CALL(hipGraphGetEdges(graph, nullptr, nullptr, &edges), (long long)edges);
    if (CALL(hipGraphInstantiateWithFlags(&executable, graph, any({0, 0, 1, 64})))) {
        CALL(hipGraphLaunch(executable, queue));
        settle();
        CALL(hipGraphExecDestroy(executable));
    }
    CALL(hipGraphDestroy(graph));
}

int main(int, char** argv) {
    static char seen[1 << 17];
    state = std::atoll(argv[1]) + 1;
    for (char& byte : host) byte = below(256);
    for (int step = 0; step < STEPS; step++) {
        // Each step has its own numbers and its own paragraph, so that a difference in one need not upset the next.
        state = (std::atoll(argv[1]) * STEPS + step) * 0x9e3779b97f4a7c15, below(1), std::puts("step");
        Buffer& checked = buffers[below(SLOTS)];
        switch (below(16)) {
        case 0: case 1: allocate(); break;
        case 2: case 3: copy(false, stream()); break;
        case 4: fill(false, stream()); break;
        case 5: launch(stream()); break;
        case 6: ask_of_memory(); break;
        case 7: use_symbol(); break;
        case 8: case 9: use_stream(); break;
        case 10: case 11: use_event(); break;
        case 12: case 13: use_device(); break;
        case 14: capture(); break;
        default: CALL(hipMemcpy(seen, checked.start, checked.bytes, hipMemcpyDefault), sum(seen, checked.bytes), sum(host, 70000));
        }
        if (int device; below(2)) hipGetDevice(&device);
        if (below(4) == 0) below(2) ? CALL(hipGetLastError()) : CALL(hipPeekAtLastError());
        settle();
        hipGetLastError();
    }
    // AMD's runtime sometimes crashes in its exit handlers.
    std::_Exit(0);
}
