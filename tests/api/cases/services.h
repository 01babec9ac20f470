// What kernels ask of the host: printf, assert and malloc.
#include <cassert>

__global__ void greet(int* lengths, const char* name) {
    if (threadIdx.x == 33) lengths[0] = printf("[%5d|%-4s|%.*f|%llx|%c|%%]\n", -42, name, 2, 2.5, 1ull << 40, 'z');
    __syncthreads();
    if (threadIdx.x % 32 == 1)
        printf("a format so long that it needs more than one packet, from thread %u\n", threadIdx.x);
}

// stdout: before [  -42|hi  |2.50|10000000000|z|%]
// stdout: more than one packet, from thread 1
// stdout: more than one packet, from thread 33
// quiet
CASE(printf_formats_as_c_does_and_keeps_its_place_in_stdout) {
    int* length = on_device();
    char* name = std::strcpy(pinned<char>(8), "hi");
    std::printf("before ");
    greet<<<1, 64>>>(length, name);
    EQUAL(fetch(length), 34);
}

__global__ void require_positive(int value) { assert(value > 0); }

// stderr: `value > 0' failed
// stderr: require_positive
// stderr: trapped
CASE(hip_2482_a_failed_assertion_prints_and_becomes_an_error) {
    require_positive<<<1, 1>>>(1);
    OK(hipDeviceSynchronize());
    require_positive<<<1, 1>>>(0);
    FAILS(hipDeviceSynchronize(), LaunchFailure);
}

__global__ void allocate_each(int** blocks, size_t bytes) {
    if (int* block = blocks[threadIdx.x] = (int*)malloc(bytes)) block[0] = block[bytes / 4 - 1] = threadIdx.x;
}

__global__ void free_each(int** blocks, size_t bytes, int* sum) {
    atomicAdd(sum, blocks[threadIdx.x][0] + blocks[threadIdx.x][bytes / 4 - 1]);
    free(blocks[threadIdx.x]);
}

CASE(b63_malloc_works_across_kernels_while_other_threads_wait_for_the_device) {
    int** blocks = on_device<int*>(40);
    std::atomic<bool> done = false;
    std::thread waiter([&] {
        while (!done) OK(hipFree(on_device())), OK(hipDeviceSynchronize());
    });
    for (size_t bytes : {24, 100000}) {
        int* sum = on_device();
        allocate_each<<<1, 40>>>(blocks, bytes);
        OK(hipGetLastError());
        free_each<<<1, 40>>>(blocks, bytes, sum);
        EQUAL(fetch(sum), 39 * 40);
    }
    allocate_each<<<1, 40>>>(blocks, size_t(1) << 50);
    EQUAL(fetch(blocks), nullptr);
    done = true;
    waiter.join();
}

// file: SERVICES
// stdout: the variable has 1001 and 0.5
// stdout: chosen at run time: 7
// stdout: destroyed with 1002
// quiet
CASE(buffered_printf_and_the_constructors_of_device_variables) {
    hipModule_t module = get(hipModuleLoad, getenv("SERVICES"));
    char* format = std::strcpy(pinned<char>(32), "chosen at run time: %d\n");
    void* arguments[] = {&format};
    OK(hipModuleLaunchKernel(get(hipModuleGetFunction, module, "announce"), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments,
                             nullptr));
    OK(hipModuleUnload(module));
}
