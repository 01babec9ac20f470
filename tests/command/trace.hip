// A little of everything that a trace shows. With an argument, it then waits to be killed.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>

#pragma clang diagnostic ignored "-Wunused-result"
#pragma clang diagnostic ignored "-Wunused-value"

template <char Name> __global__ void step(int* number) { atomicAdd(number, 1); }

int main(int argc, char**) {
    int *number, result;
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    hipMalloc(&number, 1000);
    hipMemset(number, 0, 1000);
    step<'a'><<<dim3(3, 2), 64>>>(number);

    hipStreamCreate(&stream);
    hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
    for (int node = 0; node < 3; node++) step<'b'><<<1, 1, 0, stream>>>(number);
    hipLaunchHostFunc(stream, [](void*) { usleep(1000); }, nullptr);
    hipStreamEndCapture(stream, &graph);
    hipGraphInstantiateWithFlags(&executable, graph, 0);
    hipGraphLaunch(executable, stream);
    hipMemcpy(&result, number, sizeof result, hipMemcpyDeviceToHost);
    hipSetDevice(99);

    std::printf("counted %d\n", result), std::fflush(stdout);
    if (argc > 1) pause();
    // Work that is pending at exit is traced too.
    step<'c'><<<1, 1>>>(number);
}
