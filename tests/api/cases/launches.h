// Launches, their arguments, and cooperative grids.
#include <hip/hip_cooperative_groups.h>

__global__ void record_place(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block << 16 | thread;
}

// stderr: 2 kernels launched
// quiet
CASE(a_grid_covers_three_dimensions) {
    for (auto [grid, block] : {std::pair{dim3(3, 2, 4), dim3(5, 3, 7)}, {dim3(1, 66000), dim3(1)}}) {
        unsigned size = block.x * block.y * block.z, count = grid.x * grid.y * grid.z * size;
        unsigned* out = on_device<unsigned>(count);
        record_place<<<grid, block>>>(out);
        auto places = fetch(out, count);
        for (unsigned i = 0; i < count; i++) EQUAL(places[i], i / size << 16 | i % size);
    }
}

CASE(arguments_are_placed_by_metadata_and_copied_at_once) {
    double* out = on_device<double>();
    Large large{};
    large.values[1199] = 4000;
    sum_arguments<<<1, 1>>>(0, 0, 0, large, 0, out);
    Gate gate(nullptr);
    sum_arguments<<<1, 1>>>(1, 20.5, 300, large, 1199, out);
    large.values[1199] = 0;
    gate.open();
    EQUAL(fetch(out) * 2, 8643);
}

CASE(an_argument_may_launch_a_kernel_of_its_own) {
    int* number = on_device();
    auto inner = [=] { return append<<<1, 1>>>(on_device(), 1), (unsigned*)on_device(6); };
    unsigned* out;
    record_place<<<2, 3>>>(out = inner());
    EQUAL(fetch(out + 5), 0x10002);

    int digit = 9;
    OK(hipConfigureCall(1, 1));
    OK(hipSetupArgument(&digit, 4, 8)), OK(hipSetupArgument(&number, 8, 0));
    OK(hipLaunchByPtr((void*)append));
    EQUAL(fetch(number), 9);
    FAILS(hipLaunchByPtr((void*)append), MissingConfiguration);
}

__global__ __launch_bounds__(64) void reverse(int* values) {
    __shared__ int first[64];
    extern __shared__ int second[];
    first[threadIdx.x] = threadIdx.x, second[threadIdx.x] = 100 * threadIdx.x;
    __syncthreads();
    values[threadIdx.x] = first[63 - threadIdx.x] + second[63 - threadIdx.x];
}

// stderr: a block has at most 1024 threads
// stderr: its launch bound is 64 threads
// stderr: has 256 bytes of shared memory and asks for 65281 more
CASE(impossible_launches_fail_and_say_why) {
    int* values = on_device(64);
    auto launch = [&](dim3 grid, dim3 block, size_t shared) {
        void* arguments[] = {&values};
        return hipLaunchKernel((void*)reverse, grid, block, arguments, shared, nullptr);
    };
    FAILS(launch(0, 64, 256), InvalidValue);
    FAILS(launch(1, dim3(64, 0), 256), InvalidValue);
    FAILS(launch(1, 1025, 256), InvalidValue);
    FAILS(launch(1, dim3(65536, 65536, 1), 256), InvalidValue);
    FAILS(launch(1, 65, 256), LaunchFailure);
    FAILS(launch(1, 64, 65536 - 255), InvalidValue);
    FAILS(launch(1 << 26, 64, 256), InvalidConfiguration);
    FAILS(hipLaunchKernel((void*)reverse, 1, 64, nullptr, 256, nullptr), InvalidValue);
    FAILS(hipLaunchKernel(values, 1, 64, nullptr, 256, nullptr), InvalidDeviceFunction);
    OK(launch(1, 64, 65536 - 256));
    EQUAL(fetch(values), 6363);

    hipFuncAttributes attributes = get(hipFuncGetAttributes, (const void*)reverse);
    EQUAL(attributes.maxThreadsPerBlock, 64), EQUAL(attributes.sharedSizeBytes, 256);
    int grid, block;
    OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, reverse));
    EQUAL(block, 64), TRUE(grid > 0);
}

__global__ void pass_along(int* slots, int* sums) {
    auto grid = cooperative_groups::this_grid();
    if (!grid.is_valid()) return;
    for (int round = 1; round <= 3; round++) {
        if (threadIdx.x == 0) slots[blockIdx.x] = round * blockIdx.x;
        grid.sync();
        if (threadIdx.x == 0) sums[blockIdx.x] += slots[(blockIdx.x + 1) % gridDim.x];
        grid.sync();
    }
}

CASE(b54_a_cooperative_grid_runs_together_up_to_its_occupancy) {
    int per_unit;
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, pass_along, 256, 0));
    int blocks = per_unit * attribute(hipDeviceAttributeMultiprocessorCount);
    int *slots = on_device(blocks), *sums = on_device(blocks);
    void* arguments[] = {&slots, &sums};
    FAILS(hipLaunchCooperativeKernel(pass_along, blocks + 1, 256, arguments, 0, nullptr), CooperativeLaunchTooLarge);
    pass_along<<<blocks, 256>>>(slots, sums);
    for (int time = 0; time < 2; time++) OK(hipLaunchCooperativeKernel(pass_along, blocks, 256, arguments, 0, nullptr));
    auto found = fetch(sums, blocks);
    for (int block = 0; block < blocks; block++) EQUAL(found[block], 12 * ((block + 1) % blocks));
}

__global__ void rank_and_meet(int* ranks, int* seen) {
    auto grids = cooperative_groups::this_multi_grid();
    ranks[grids.thread_rank()] = grids.grid_rank() + 1;
    grids.sync();
    seen[grids.thread_rank()] = ranks[grids.size() - 1 - grids.thread_rank()];
}

// devices: cpu:2
CASE(b55_b56_grids_on_two_devices_meet) {
    int *ranks = pinned(64), *seen = pinned(64);
    void* arguments[] = {&ranks, &seen};
    hipLaunchParams launches[2];
    for (int device : {0, 1})
        OK(hipSetDevice(device)), launches[device] = {(void*)rank_and_meet, 1, 32, arguments, 0, new_stream()};
    OK(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
    for (int i = 0; i < 64; i++) EQUAL(seen[i], i < 32 ? 2 : 1);

    FAILS(hipLaunchCooperativeKernelMultiDevice(launches, 3, 0), InvalidValue);
    launches[0].stream = launches[1].stream;
    FAILS(hipExtLaunchMultiKernelMultiDevice(launches, 2, 0), InvalidDevice);
    launches[0].stream = nullptr;
    FAILS(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0), InvalidHandle);
}
