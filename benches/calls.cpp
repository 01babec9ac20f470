// Times the runtime's own calls, as HIP or CUDA.
// Prints a line per case: name, median microseconds for a call, and a count that the calls leave on the device.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "host.h"

#define CALL(name, ...) CHECK(API(name)(__VA_ARGS__))
constexpr auto INFERRED = API(MemcpyDefault);
constexpr size_t MIB = 1 << 20;

__global__ void count(int* counter) { ++*counter; }
__global__ void print(int* counter) { printf("thread %d of launch %d\n", threadIdx.x, *counter); }

int* counter;
API(Stream_t) stream;
FILE* results;

template <class Call> void measure(const char* name, int calls, Call call) {
    CALL(Memset, counter, 0, sizeof *counter);
    double times[9];
    for (double& time : times) {
        double begin = milliseconds();
        for (int i = 0; i < calls; i++) call();
        CALL(DeviceSynchronize);
        time = (milliseconds() - begin) * 1000 / calls;
    }
    std::sort(times, times + 9);
    int counted;
    CALL(Memcpy, &counted, counter, sizeof counted, INFERRED);
    std::fprintf(results, "%s %.4f %d\n", name, times[4], counted), std::fflush(results);
}

void launch(API(Stream_t) on = stream) { count<<<1, 1, 0, on>>>(counter); }

void measure_streams() {
    API(Stream_t) other;
    API(Event_t) event, untimed;
    CALL(EventCreate, &event);
    CALL(EventCreateWithFlags, &untimed, API(EventDisableTiming));
    measure("launch", 1000, [&] { launch(); });
    measure("launch_and_wait", 1000, [&] { launch(); CALL(StreamSynchronize, stream); });
    measure("record_event", 1000, [&] { CALL(EventRecord, event, stream); });
    measure("create_stream", 100, [&] { CALL(StreamCreate, &other); CALL(StreamDestroy, other); });
    CALL(StreamCreate, &other);
    measure("launch_across_streams", 300, [&] {
        launch();
        CALL(EventRecord, untimed, stream);
        CALL(StreamWaitEvent, other, untimed, 0);
        std::swap(stream, other);
    });
    measure("launch_on_null_stream", 300, [&] { launch(), launch(nullptr); });
    measure("host_function", 50, [&] { launch(); CALL(LaunchHostFunc, stream, [](void*) {}, nullptr); });
    measure("printf_1_line", 20, [&] { print<<<1, 1, 0, stream>>>(counter); CALL(StreamSynchronize, stream); });
    measure("printf_4096_lines", 1, [&] { print<<<16, 256, 0, stream>>>(counter); });
}

void measure_allocation() {
    void* memory;
    std::vector<void*> many(1000);
    std::vector<char> host(MIB, 1);
    measure("malloc_64_mib", 100, [&] { CALL(Malloc, &memory, 64 * MIB); CALL(Free, memory); });
    measure("malloc_1000_small", 1, [&] {
        for (void*& memory : many) CALL(Malloc, &memory, 1000);
        for (void* memory : many) CALL(Free, memory);
    });
    measure("pinned_malloc_1_mib", 20, [&] { CALL(HostAlloc, &memory, MIB, 0); CALL(FreeHost, memory); });
    measure("managed_malloc_1_mib", 20, [&] { CALL(MallocManaged, &memory, MIB); CALL(Free, memory); });
    measure("pool_malloc_1_mib", 1000, [&] { CALL(MallocAsync, &memory, MIB, stream); CALL(FreeAsync, memory, stream); });
    measure("register_1_mib", 20, [&] { CALL(HostRegister, host.data(), MIB, 0); CALL(HostUnregister, host.data()); });
}

void measure_graphs() {
    API(Graph_t) graph;
    API(GraphExec_t) executable;
    auto capture = [&] {
        CALL(StreamBeginCapture, stream, API(StreamCaptureModeGlobal));
        for (int i = 0; i < 100; i++) launch();
        CALL(StreamEndCapture, stream, &graph);
        CALL(GraphInstantiateWithFlags, &executable, graph, 0);
    };
    measure("build_graph_of_100", 5, [&] {
        capture();
        CALL(GraphLaunch, executable, stream);
        CALL(GraphExecDestroy, executable);
        CALL(GraphDestroy, graph);
    });
    capture();
    measure("graph_of_100_kernels", 100, [&] { CALL(GraphLaunch, executable, stream); });
    measure("update_graph_of_100", 20, [&] {
#ifdef __HIP__
        hipGraphNode_t node;
        hipGraphExecUpdateResult result;
        CALL(GraphExecUpdate, executable, graph, &node, &result);
#else
        cudaGraphExecUpdateResultInfo result;
        CALL(GraphExecUpdate, executable, graph, &result);
#endif
        CALL(GraphLaunch, executable, stream);
    });
}

// The last word of each copy becomes the count.
void measure_pageable(const char* upload, const char* download, size_t bytes, int calls) {
    std::vector<int> host(bytes / sizeof(int), 7);
    int* device;
    CALL(Malloc, &device, bytes);
    measure(upload, calls, [&] {
        host.back()++;
        CALL(Memcpy, device, host.data(), bytes, INFERRED);
        CALL(Memcpy, counter, device + host.size() - 1, sizeof *counter, INFERRED);
    });
    measure(download, calls, [&] {
        host.back() = 0;
        CALL(Memcpy, host.data(), device, bytes, INFERRED);
        CALL(Memcpy, counter, &host.back(), sizeof *counter, INFERRED);
    });
    CALL(Free, device);
}

void measure_copies_and_fills() {
    const size_t bytes = 64 * MIB;
    char *from, *to, *pinned;
    int value = 0;
    std::vector<char> host(bytes, 1);
    CALL(Malloc, &from, bytes);
    CALL(Malloc, &to, bytes);
    CALL(HostAlloc, (void**)&pinned, bytes, 0);
    measure("fill_4_bytes", 1000, [&] { CALL(MemsetAsync, counter, 1, 4, stream); });
    measure("fill_64_mib", 2, [&] { CALL(MemsetAsync, from, 1, bytes, stream); });
    measure("fill_column_of_65536", 2, [&] { CALL(Memset2DAsync, to, 1024, 1, 4, 65536, stream); });
    measure("copy_4_bytes", 1000, [&] { CALL(Memcpy, &value, counter, 4, INFERRED); });
    measure("upload_4_bytes_async", 300, [&] { CALL(MemcpyAsync, counter, &++value, 4, INFERRED, stream); launch(); });
    measure("upload_pinned_64_mib", 1, [&] { CALL(MemcpyAsync, to, pinned, bytes, INFERRED, stream); });
    measure("device_copy_4_bytes", 1000, [&] { CALL(MemcpyAsync, counter, from, 4, INFERRED, stream); });
    measure("device_copy_64_mib", 2, [&] { CALL(MemcpyAsync, to, from, bytes, INFERRED, stream); });
    measure("device_copy_column", 2, [&] { CALL(Memcpy2DAsync, to, 4, from, 1024, 4, 65536, INFERRED, stream); });
    measure("upload_pitched_48_mib", 1, [&] { CALL(Memcpy2D, to, 4096, host.data(), 3072, 3072, 16384, INFERRED); });
    API(Memcpy3DParms) volume{};
    volume.srcPtr = {host.data(), 1000, 1000, 200}, volume.dstPtr = {to, 1024, 1000, 200};
    volume.extent = {1000, 200, 200}, volume.kind = INFERRED;
    measure("upload_volume_38_mib", 1, [&] { CALL(Memcpy3D, &volume); });
    measure_pageable("upload_1_mib", "download_1_mib", MIB, 20);
    measure_pageable("upload_16_mib", "download_16_mib", 16 * MIB, 4);
    measure_pageable("upload_256_mib", "download_256_mib", 256 * MIB, 1);
}

// Another process exports an allocation, and keeps it until the pipe is closed.
struct Exporter {
    int handles[2], done[2];

    Exporter() {
        CHECK(pipe(handles) || pipe(done));
        if (fork() != 0) return;
        API(IpcMemHandle_t) handle;
        close(done[1]);
        if (read(done[0], &handle, 1) != 1) _exit(0);
        CALL(Malloc, &counter, 4 * MIB);
        CALL(IpcGetMemHandle, &handle, counter);
        _exit(write(handles[1], &handle, sizeof handle) < 0 || read(done[0], &handle, 1));
    }

    void measure_sharing() {
        API(IpcMemHandle_t) handle;
        void* memory;
        close(handles[1]);
        CHECK(write(done[1], "", 1) != 1 || read(handles[0], &handle, sizeof handle) != sizeof handle);
        measure("ipc_open_4_mib", 20, [&] {
            CALL(IpcOpenMemHandle, &memory, handle, API(IpcMemLazyEnablePeerAccess));
            CALL(IpcCloseMemHandle, memory);
        });
        measure("ipc_export_4_mib", 10, [&] {
            CALL(Malloc, &memory, 4 * MIB);
            CALL(IpcGetMemHandle, &handle, memory);
            CALL(Free, memory);
        });
        close(done[1]), wait(nullptr);
    }
};

int main() {
    Exporter exporter;
    // What kernels print must not mix with the results.
    results = fdopen(dup(STDOUT_FILENO), "w");
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    CALL(StreamCreate, &stream);
    CALL(Malloc, &counter, sizeof *counter);
    measure_streams();
    measure_allocation();
    measure_graphs();
    measure_copies_and_fills();
    exporter.measure_sharing();
}
