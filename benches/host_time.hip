// Times what calls cost the calling thread, and prints a line for each: its name and the median in nanoseconds.
//
// A host function holds the stream while a batch is timed, so the GPU takes no part in the figure.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <vector>

#include "../examples/check.h"

const int BATCHES = 41, NODES = 100;
using Clock = std::chrono::steady_clock;

__global__ void count(int* counter) { ++*counter; }

hipStream_t stream;
std::atomic<bool> is_held, may_go;

void hold_stream() {
    is_held = may_go = false;
    auto hold = [](void*) {
        for (is_held = true; !may_go;) usleep(500);
    };
    CHECK(hipLaunchHostFunc(stream, hold, nullptr));
    while (!is_held) usleep(50);
}

// `call` is timed in batches. `tidy` is timed too, once for each call, after the GPU has caught up.
template <class Call, class Tidy = void (*)(int)>
void measure(const char* name, int calls, bool holds, Call call, Tidy tidy = [](int) {}) {
    std::vector<double> times;
    auto timed = [&](auto action) {
        Clock::time_point start = Clock::now();
        for (int index = 0; index < calls; index++) action(index);
        return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / calls;
    };
    call(0);
    CHECK(hipDeviceSynchronize());
    tidy(0);
    for (int batch = 0; batch < BATCHES; batch++) {
        if (holds) hold_stream();
        double time = timed(call);
        may_go = true;
        CHECK(hipDeviceSynchronize());
        times.push_back(time + timed(tidy));
    }
    std::sort(times.begin(), times.end());
    std::printf("%s %.1f\n", name, times[BATCHES / 2]);
}

// The argument is the number of streams that have been used and are idle.
int main(int, char** argv) {
    int* memory;
    hipEvent_t event;
    hipGraph_t graph;
    hipGraphExec_t executable, made[4];
    CHECK(hipMalloc(&memory, 4096));
    for (int idle = std::atoi(argv[1]); idle >= 0; idle--) {
        CHECK(hipStreamCreate(&stream));
        count<<<1, 1, 0, stream>>>(memory);
        CHECK(hipStreamSynchronize(stream));
    }
    CHECK(hipEventCreate(&event));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int node = 0; node < NODES; node++) count<<<1, 1, 0, stream>>>(memory);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiateWithFlags(&executable, graph, 0));

    measure("launch", 200, true, [&](int) { count<<<1, 1, 0, stream>>>(memory); });
    measure("copy_64_bytes", 200, true, [&](int) { CHECK(hipMemcpyAsync(memory + 64, memory, 64, hipMemcpyDeviceToDevice, stream)); });
    measure("fill_64_bytes", 200, true, [&](int) { CHECK(hipMemsetAsync(memory, 0, 64, stream)); });
    measure("record_event", 200, true, [&](int) { CHECK(hipEventRecord(event, stream)); });
    measure("malloc_and_free", 200, false, [&](int) {
        void* block;
        CHECK(hipMalloc(&block, 4096));
        CHECK(hipFree(block));
    });
    // A runtime may leave some of the work to the first launch, so that counts too.
    auto instantiate = [&](int index) {
        CHECK(hipGraphInstantiateWithFlags(&made[index], graph, 0));
        CHECK(hipGraphLaunch(made[index], stream));
    };
    measure("instantiate_graph", std::size(made), true, instantiate, [&](int index) { CHECK(hipGraphExecDestroy(made[index])); });
    measure("replay_graph", 8, true, [&](int) { CHECK(hipGraphLaunch(executable, stream)); });
}
