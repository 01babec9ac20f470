// Ten programs whose packets are compared between anyhip and AMD's runtime.

__global__ void scale(float* values, float factor, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) values[at] *= factor;
}

CASE(copies_around_kernels) {
    const int count = 100000;
    std::vector<float> values(count, 2);
    float* memory = on_device<float>(count);
    OK(hipMemcpy(memory, values.data(), count * sizeof(float), hipMemcpyHostToDevice));
    for (int round = 0; round < 3; round++) scale<<<(count + 255) / 256, 256>>>(memory, 3, count);
    EQUAL(fetch(memory, count).back(), 54);
}

__global__ void count_cells(int* total) {
    __shared__ int fixed[5];
    extern __shared__ int dynamic[];
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) fixed[4] = gridDim.x * gridDim.y * gridDim.z, dynamic[24] = 1;
    __syncthreads();
    atomicAdd(total, fixed[4] * dynamic[24]);
}

CASE(three_dimensions_and_lds) {
    int* total = on_device();
    count_cells<<<dim3(3, 2, 2), dim3(8, 4, 2), 100>>>(total);
    EQUAL(fetch(total), 12 * 12 * 64);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recurse(int* out, int n) { *out = fibonacci(n); }
__global__ void spill(int* out, int at) {
    volatile int table[200];
    for (int i = 0; i < 200; i++) table[i] = i;
    *out += table[at];
}

CASE(scratch_and_stack) {
    int* out = on_device();
    OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
    recurse<<<1, 1>>>(out, 8);
    spill<<<1, 1>>>(out, 100);
    EQUAL(fetch(out), 121);
}

__global__ void greet() { printf("thread %d\n", (int)threadIdx.x); }

CASE(printing) {
    greet<<<2, 2>>>();
    OK(hipDeviceSynchronize());
}

__global__ void borrow(int* out) {
    int* volatile block = (int*)malloc(sizeof(int));
    *block = 7, *out = *block;
    free(block);
}

CASE(device_heap) {
    int* out = on_device();
    borrow<<<1, 1>>>(out);
    EQUAL(fetch(out), 7);
}

CASE(streams_and_events) {
    hipStream_t streams[] = {new_stream(), new_stream()};
    hipEvent_t event = new_event();
    int* number = on_device();
    for (int digit = 1; digit <= 4; digit++) {
        OK(hipStreamWaitEvent(streams[digit % 2], event, 0));
        append<<<1, 1, 0, streams[digit % 2]>>>(number, digit);
        OK(hipEventRecord(event, streams[digit % 2]));
    }
    EQUAL(fetch(number), 1234);
}

template <class Work>
hipGraphExec_t captured(hipStream_t stream, Work work) {
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    OK(hipStreamEndCapture(stream, &graph));
    return get(hipGraphInstantiateWithFlags, graph, 0);
}

CASE(graph_of_a_chain) {
    hipStream_t stream = new_stream();
    int* number = on_device();
    hipGraphExec_t chain = captured(stream, [&] {
        for (int digit = 1; digit <= 3; digit++) append<<<1, 1, 0, stream>>>(number, digit);
    });
    for (int round = 0; round < 2; round++) OK(hipGraphLaunch(chain, stream));
    EQUAL(fetch(number), 123123);
}

__global__ void meet(int* count) {
    if (threadIdx.x == 0) atomicAdd(count, 1);
    cooperative_groups::this_grid().sync();
    if (blockIdx.x + threadIdx.x == 0) count[1] = atomicAdd(count, 0);
}

CASE(cooperative_grid) {
    int* count = on_device(2);
    void* arguments[] = {&count};
    OK(hipLaunchCooperativeKernel(meet, 3, 64, arguments, 0, new_stream()));
    EQUAL(fetch(count + 1), 3);
}

CASE(host_function_between_kernels) {
    hipStream_t stream = new_stream();
    int* number = pinned();
    append<<<1, 1, 0, stream>>>(number, 1);
    OK(hipLaunchHostFunc(stream, [](void* number) { *(int*)number *= 5; }, number));
    append<<<1, 1, 0, stream>>>(number, 3);
    OK(hipStreamSynchronize(stream));
    EQUAL(*number, 53);
}

CASE(large_arguments_and_timed_launch) {
    double* out = on_device<double>();
    hipEvent_t start = new_event(), stop = new_event();
    Large large{};
    large.values[1199] = 40;
    hipExtLaunchKernelGGL(sum_arguments, 1, 1, 0, nullptr, start, stop, 0, char(1), 2.0, short(3), large, 1199, out);
    EQUAL(fetch(out), 46);
    TRUE(get(hipEventElapsedTime, start, stop) >= 0);
}
