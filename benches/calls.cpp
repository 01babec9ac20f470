// Times the runtime's own calls, as HIP or CUDA.
// Prints a line per case: name, median milliseconds for 1,000 calls, and how many kernels ran meanwhile.
#include <algorithm>

#include "host.h"

__global__ void count(int* counter) { ++*counter; }

int* counter;

template <class Call> void measure(const char* name, Call call) {
    CHECK(API(Memset)(counter, 0, sizeof *counter));
    double times[9];
    for (double& time : times) {
        double begin = milliseconds();
        for (int i = 0; i < 1000; i++) call();
        CHECK(API(DeviceSynchronize)());
        time = milliseconds() - begin;
    }
    std::sort(times, times + 9);
    int counted;
    CHECK(API(Memcpy)(&counted, counter, sizeof counted, API(MemcpyDeviceToHost)));
    std::printf("%s %.4f %d\n", name, times[4], counted);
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
}
