// Cases that `cargo xtask stress` runs for longer. `SEED` chooses the calls.
#include <malloc.h>

#include <chrono>
#include <random>

#include "harness.h"

static unsigned setting(const char* name, unsigned usual) { return getenv(name) ? std::atoi(getenv(name)) : usual; }

__global__ void count(unsigned long long* counter) { atomicAdd(counter, 1ull); }

// Threads replace and destroy what is in these while others use it, so many calls meet a handle as it goes stale.
template <class Handle>
struct Shared {
    std::atomic<Handle> slots[4];
};
static Shared<hipStream_t> streams;
static Shared<hipEvent_t> events;
static Shared<hipGraph_t> graphs;
static Shared<hipGraphNode_t> nodes;
static Shared<hipGraphExec_t> executables;
static Shared<hipMemPool_t> pools;
static Shared<void*> allocations;
// What shared streams and graphs write to. It is never freed, since a graph may outlive any allocation.
static int* scratch;

class Caller {
    std::mt19937 random;
    int device;
    hipStream_t own, side;
    hipEvent_t fork, join;
    int* result;
    unsigned long long *counter, counted = 0;

    unsigned below(unsigned limit) { return random() % limit; }

    template <class Handle>
    Handle any(Shared<Handle>& shared) {
        Handle handle = shared.slots[below(4)];
        return below(32) ? handle : (Handle)((size_t)handle ^ size_t(1 + below(255)) << 8 * (4 + below(4)));
    }

    template <class Handle>
    Handle replace(Shared<Handle>& shared, Handle successor) {
        return shared.slots[below(4)].exchange(successor);
    }

    hipError_t use_stream_or_event() {
        float milliseconds;
        switch (below(11)) {
            case 0: return hipStreamDestroy(replace(streams, new_stream(below(2))));
            case 1: return hipEventDestroy(replace(events, new_event(below(2) * hipEventDisableTiming)));
            case 2: return hipEventRecord(any(events), any(streams));
            case 3: return hipStreamWaitEvent(any(streams), any(events), 0);
            case 4: return below(2) ? hipEventSynchronize(any(events)) : hipEventQuery(any(events));
            case 5: return hipEventElapsedTime(&milliseconds, any(events), any(events));
            case 6: return below(2) ? hipStreamSynchronize(any(streams)) : hipStreamQuery(any(streams));
            case 7: return below(4) ? hipStreamQuery(hipStreamPerThread) : hipDeviceSynchronize();
            case 8: return hipLaunchHostFunc(any(streams), [](void*) {}, nullptr);
            case 9: return hipMemsetAsync(scratch, 1, below(5000), any(streams));
            default: return append<<<below(3), 1 + below(1100), 0, any(streams)>>>(scratch, 0), hipGetLastError();
        }
    }

    hipError_t use_graph() {
        hipGraph_t graph;
        hipGraphExec_t executable;
        hipGraphNode_t node, from = any(nodes), to = any(nodes);
        hipGraphExecUpdateResult update;
        hipMemsetParams fill{scratch, 4, 1, 0, 1, 1 + below(8)};
        hipError_t status;
        auto then = [&](auto action) { return status == hipSuccess ? action() : status; };
        switch (below(13)) {
            case 0: return hipGraphDestroy(replace(graphs, get(hipGraphCreate, 0)));
            case 1: return hipStreamBeginCapture(any(streams), hipStreamCaptureModeRelaxed);
            case 2:
            case 3:
                status = hipStreamEndCapture(any(streams), &graph);
                return then([&] { return hipGraphDestroy(replace(graphs, graph)); });
            case 4:
                status = hipGraphClone(&graph, any(graphs));
                return then([&] { return hipGraphDestroy(replace(graphs, graph)); });
            case 5:
                status = below(8) ? hipGraphAddMemsetNode(&node, any(graphs), &from, below(2), &fill)
                                  : hipGraphAddEventRecordNode(&node, any(graphs), &from, below(2), any(events));
                return then([&] { return replace(nodes, node), hipSuccess; });
            case 6:
                return below(2) ? hipGraphAddDependencies(any(graphs), &from, &to, 1)
                                : hipGraphRemoveDependencies(any(graphs), &from, &to, 1);
            case 7: return below(2) ? hipGraphDestroyNode(from) : hipGraphMemsetNodeSetParams(from, &fill);
            case 8:
                status = hipGraphInstantiateWithFlags(&executable, any(graphs), 0);
                return then([&] { return hipGraphExecDestroy(replace(executables, executable)); });
            case 9: return hipGraphExecUpdate(any(executables), any(graphs), &node, &update);
            case 10:
                return below(2) ? hipGraphExecMemsetNodeSetParams(any(executables), from, &fill)
                                : hipGraphNodeSetEnabled(any(executables), from, below(2));
            // On shared streams a launch could be captured, and graphs would double in size without end.
            default: return hipGraphLaunch(any(executables), hipStreamPerThread);
        }
    }

    hipError_t use_memory() {
        void* memory = nullptr;
        hipPointerAttribute_t attributes;
        size_t bytes = size_t(1) << below(21);
        switch (below(8)) {
            case 0: OK(hipMalloc(&memory, bytes)); break;
            case 1: OK(hipHostMalloc(&memory, bytes)); break;
            case 2: OK(hipMallocManaged(&memory, bytes)); break;
            case 3:
                if (hipError_t status = hipMallocFromPoolAsync(&memory, bytes, any(pools), own)) return status;
                break;
            case 4: {
                hipMemPoolProps properties{hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, device}};
                return hipMemPoolDestroy(replace(pools, get(hipMemPoolCreate, &properties)));
            }
            case 5: return hipMemPoolTrimTo(any(pools), bytes);
            case 6: return hipPointerGetAttributes(&attributes, any(allocations));
            default: return hipMemAdvise(any(allocations), bytes, hipMemAdviseSetReadMostly, device);
        }
        // Addresses are used again, so only the thread that takes one out of its slot may free it.
        memory = replace(allocations, memory);
        OK(memory && below(2) ? hipFreeAsync(memory, own) : hipFree(memory));
        return hipSuccess;
    }

    // Work on the thread's own objects, whose values nothing that the others do may change.
    void check_values() {
        int *memory, number = below(100000), digit = below(10);
        bool captured = below(2);
        if (captured) OK(hipStreamBeginCapture(own, hipStreamCaptureModeRelaxed));
        OK(hipMallocAsync(&memory, 4 << below(12), own));
        OK(hipMemsetD32Async(memory, number, 1, own));
        OK(hipEventRecord(fork, own)), OK(hipStreamWaitEvent(side, fork, 0));
        append<<<1, 1, 0, side>>>(memory, digit);
        count<<<3, 50, 0, own>>>(counter), counted += 150;
        OK(hipEventRecord(join, side)), OK(hipStreamWaitEvent(own, join, 0));
        OK(hipMemcpyAsync(result, memory, 4, hipMemcpyDeviceToHost, own));
        OK(hipFreeAsync(memory, own));
        if (captured) {
            hipGraph_t graph;
            OK(hipStreamEndCapture(own, &graph));
            hipGraphExec_t executable = get(hipGraphInstantiateWithFlags, graph, 0);
            OK(hipGraphDestroy(graph)), OK(hipGraphLaunch(executable, own)), OK(hipGraphExecDestroy(executable));
        }
        unsigned long long found;
        OK(hipMemcpyWithStream(&found, counter, sizeof found, hipMemcpyDeviceToHost, own));
        EQUAL(*result, number * 10 + digit), EQUAL(found, counted);
    }

public:
    Caller(unsigned seed, int device) : random(seed), device(device) {
        OK(hipSetDevice(device));
        own = new_stream(below(2)), side = new_stream(hipStreamNonBlocking), fork = new_event(), join = new_event();
        result = pinned(), counter = on_device<unsigned long long>();
    }

    void run(int calls) {
        hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
        OK(hipSetDevice(device)), OK(hipThreadExchangeStreamCaptureMode(&mode));
        while (calls--) {
            unsigned kind = below(16);
            if (kind == 0) check_values();
            hipError_t status = kind < 7 ? use_stream_or_event() : kind < 13 ? use_graph() : use_memory();
            TRUE(status != hipErrorUnknown && status != hipErrorIllegalAddress && status != hipErrorLaunchFailure);
        }
    }
};

static size_t resident_bytes() {
    size_t pages = 0;
    malloc_trim(0);
    FILE* status = std::fopen("/proc/self/statm", "r");
    EQUAL(std::fscanf(status, "%*u %zu", &pages), 1), std::fclose(status);
    return pages * getpagesize();
}

// Each mistake would print a line. This keeps them out, and leaves the C library's stream for failed checks.
static void silence_complaints() {
    stderr = fdopen(dup(2), "w"), std::setbuf(stderr, nullptr);
    TRUE(std::freopen("/dev/null", "w", fdopen(2, "w")));
}

// devices: 2
CASE(random_calls_from_many_threads) {
    const int threads = 16, calls = 500, least_rounds = 4;
    const auto start = std::chrono::steady_clock::now();
    const std::chrono::seconds duration(setting("STRESS_SECONDS", 0));
    silence_complaints();
    scratch = pinned(1024);
    std::vector<Caller> callers;
    for (int thread = 0; thread < threads; thread++) callers.emplace_back(setting("SEED", 0) * threads + thread, thread % 4 == 0);

    // Caches fill during the first quarter. After it, neither the heap nor the resident memory may keep rising.
    size_t rounds = 0, most_heap[2] = {}, most_resident[2] = {};
    for (auto now = start; rounds < least_rounds || now - start < duration; now = std::chrono::steady_clock::now()) {
        std::vector<std::thread> pool;
        for (Caller& caller : callers) pool.emplace_back(&Caller::run, &caller, calls);
        for (auto& thread : pool) thread.join();
        bool late = rounds++ >= least_rounds / 2 && now - start >= duration / 4;
        most_heap[late] = std::max(most_heap[late], mallinfo2().uordblks + mallinfo2().hblkhd);
        most_resident[late] = std::max(most_resident[late], resident_bytes());
    }
    std::printf("%d threads made %zu calls. Early, then late: heap %zu and %zu KiB, resident %zu and %zu KiB.\n", threads,
                rounds * threads * calls, most_heap[0] >> 10, most_heap[1] >> 10, most_resident[0] >> 10,
                most_resident[1] >> 10);
    std::fflush(stdout);
    // The short form ends before the compilers have run.
    if (duration.count() >= 60)
        TRUE(most_heap[1] < most_heap[0] + (8 << 20) && most_resident[1] < most_resident[0] + (64 << 20));
}

__global__ void spin(unsigned* out, unsigned rounds) {
    unsigned value = threadIdx.x;
    while (rounds--) value = value * 1664525 + 1013904223;
    *out = value;
}

// Kernels, copies, host functions and a graph are queued or running, and perhaps being compiled.
// devices: 2
// quiet
CASE(clr_272_exit_while_threads_have_work_pending) {
    std::mt19937 random(setting("SEED", 0));
    unsigned* out = pinned<unsigned>(1 << 16);
    auto submit = [=](int device, unsigned rounds, bool own_stream) {
        OK(hipSetDevice(device));
        hipStream_t stream = own_stream ? new_stream(rounds % 2) : hipStreamPerThread;
        hipGraph_t graph;
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
        spin<<<8, 64, 0, stream>>>(out, rounds);
        OK(hipStreamEndCapture(stream, &graph));
        OK(hipGraphLaunch(get(hipGraphInstantiateWithFlags, graph, 0), stream));
        OK(hipMemcpyAsync(out + (1 << 15), out, 4 << 15, hipMemcpyDefault, stream));
        OK(hipLaunchHostFunc(stream, [](void*) { usleep(500); }, nullptr));
        spin<<<8, 64, 0, stream>>>(out, rounds);
    };
    std::vector<std::thread> pool;
    for (int thread = random() % 4; thread >= 0; thread--)
        pool.emplace_back(submit, thread % 2, 1 + random() % (2 << random() % 14), random() % 2);
    for (auto& thread : pool) thread.join();
    usleep(random() % 2 * (random() % 3000));
    if (random() % 2) std::thread(std::exit, 0).join();
}
