// Times the runtime's own calls, as HIP or CUDA.
// Prints a line per case: name, median microseconds for a call, and a count that the calls leave on the device.
#include <algorithm>
#include <vector>

#include "host.h"

__global__ void count(int* counter) { ++*counter; }

int* counter;

template <class Call> void measure(const char* name, Call call, int calls = 1000) {
    CHECK(API(Memset)(counter, 0, sizeof *counter));
    double times[9];
    for (double& time : times) {
        double begin = milliseconds();
        for (int i = 0; i < calls; i++) call();
        CHECK(API(DeviceSynchronize)());
        time = (milliseconds() - begin) * 1000 / calls;
    }
    std::sort(times, times + 9);
    int counted;
    CHECK(API(Memcpy)(&counted, counter, sizeof counted, API(MemcpyDeviceToHost)));
    std::printf("%s %.4f %d\n", name, times[4], counted);
}

void measure_graph(API(Stream_t) stream) {
    API(Graph_t) graph;
    API(GraphExec_t) executable;
    CHECK(API(StreamBeginCapture)(stream, API(StreamCaptureModeGlobal)));
    for (int i = 0; i < 100; i++) count<<<1, 1, 0, stream>>>(counter);
    CHECK(API(StreamEndCapture)(stream, &graph));
    CHECK(API(GraphInstantiateWithFlags)(&executable, graph, 0));
    measure("graph_of_100_kernels", [&] { CHECK(API(GraphLaunch)(executable, stream)); }, 100);
}

// The last word of each copy becomes the count.
void measure_pageable(const char* upload, const char* download, size_t bytes, int calls) {
    std::vector<int> host(bytes / sizeof(int), 7);
    int* device;
    CHECK(API(Malloc)(&device, bytes));
    measure(upload, [&] {
        host.back()++;
        CHECK(API(Memcpy)(device, host.data(), bytes, API(MemcpyHostToDevice)));
        CHECK(API(Memcpy)(counter, device + host.size() - 1, sizeof *counter, API(MemcpyDeviceToDevice)));
    }, calls);
    measure(download, [&] {
        host.back() = 0;
        CHECK(API(Memcpy)(host.data(), device, bytes, API(MemcpyDeviceToHost)));
        CHECK(API(Memcpy)(counter, &host.back(), sizeof *counter, API(MemcpyHostToDevice)));
    }, calls);
    CHECK(API(Free)(device));
}

int main() {
    API(Stream_t) stream;
    API(Event_t) event;
    CHECK(API(StreamCreate)(&stream));
    CHECK(API(EventCreate)(&event));
    CHECK(API(Malloc)(&counter, sizeof *counter));

    measure("launch", [&] { count<<<1, 1, 0, stream>>>(counter); });
    measure("launch_and_wait", [&] {
        count<<<1, 1, 0, stream>>>(counter);
        CHECK(API(StreamSynchronize)(stream));
    });
    measure("record_event", [&] { CHECK(API(EventRecord)(event, stream)); });
    measure("copy_4_bytes", [&] {
        int value;
        CHECK(API(Memcpy)(&value, counter, sizeof value, API(MemcpyDeviceToHost)));
    });
    measure("malloc_64_mib", [&] {
        void* memory;
        CHECK(API(Malloc)(&memory, 64 << 20));
        CHECK(API(Free)(memory));
    });
    measure("pinned_malloc_1_mib", [&] {
        void* memory;
        CHECK(API(HostAlloc)(&memory, 1 << 20, 0));
        CHECK(API(FreeHost)(memory));
    }, 100);
    measure_graph(stream);
    measure_pageable("upload_16_mib", "download_16_mib", 16 << 20, 4);
    measure_pageable("upload_256_mib", "download_256_mib", 256 << 20, 1);
}
