// What a GPU does in its own way for speed: graphs that it has recorded, and large copies of pageable memory.

// Each block reads what another block of the kernel before it wrote.
__global__ void pass_on(int* to, const int* from) {
    to[blockIdx.x * 64 + threadIdx.x] = from[(blockIdx.x + 1) % gridDim.x * 64 + threadIdx.x] + 1;
}

// Takes long enough that a node which wrongly does not wait for it runs first.
__global__ void append_late(int* number, int digit, int rounds) {
    unsigned noise = digit;
    for (int round = 0; round < rounds; round++) noise = noise * noise + round;
    number[1] = noise;
    *number = *number * 10 + digit;
}

template <class Work>
hipGraph_t captured(Work work) {
    hipStream_t stream = new_stream(hipStreamNonBlocking);
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work(stream);
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

CASE(each_kernel_of_a_chain_sees_all_that_the_one_before_wrote) {
    for (int blocks : {1, 16, 300}) {
        int *even = on_device(blocks * 64), *odd = on_device(blocks * 64);
        hipGraphExec_t executable = instantiate(captured([&](hipStream_t stream) {
            for (int pair = 0; pair < 50; pair++) {
                pass_on<<<blocks, 64, 0, stream>>>(odd, even);
                pass_on<<<blocks, 64, 0, stream>>>(even, odd);
            }
        }));
        for (int launch = 0; launch < 5; launch++) OK(hipGraphLaunch(executable, nullptr));
        TRUE(fetch(even, blocks * 64) == std::vector<int>(blocks * 64, 500));
    }
}

CASE(edges_hold_through_child_graphs_joins_and_host_nodes) {
    int* number = pinned(2);
    auto late = [&](int digit) {
        return captured([&](hipStream_t stream) { append_late<<<1, 1, 0, stream>>>(number, digit, 50000); });
    };
    hipGraph_t graph = new_graph(), outer = new_graph();
    get(hipGraphAddChildGraphNode, outer, nullptr, 0, late(2));
    get(hipGraphAddEmptyNode, outer, nullptr, 0);
    hipGraphNode_t last = get(hipGraphAddChildGraphNode, graph, nullptr, 0, late(1));
    last = get(hipGraphAddChildGraphNode, graph, &last, 1, outer);
    hipGraphNode_t branches[] = {get(hipGraphAddChildGraphNode, graph, &last, 1, new_graph()),
                                 add_append(graph, {}, on_device(), 9)};
    last = add_append(graph, {get(hipGraphAddEmptyNode, graph, branches, 2)}, number, 3);
    hipHostNodeParams host{[](void* number) { *(int*)number = *(int*)number * 10 + 4; }, number};
    last = get(hipGraphAddHostNode, graph, &last, 1, &host);
    add_append(graph, {get(hipGraphAddChildGraphNode, graph, &last, 1, late(5))}, number, 6);
    hipGraphExec_t executable = instantiate(graph);
    for (int launch = 0; launch < 3; launch++) {
        *number = 0;
        run(executable);
        EQUAL(*number, 123456);
    }
}

CASE(b47_changes_to_a_launched_graph_reach_only_later_launches) {
    hipGraph_t graph = new_graph();
    int* number = on_device(2);
    hipGraphNode_t first = add_append(graph, {}, number, 1), second = add_append(graph, {first}, number, 2);
    hipGraphNode_t third = add_append(graph, {second}, on_device(), 0);
    hipGraphExec_t executable = instantiate(graph);
    int digit = 4, rounds = 1;
    void* arguments[] = {&number, &digit, &rounds};
    hipKernelNodeParams other{1, nullptr, (void*)append_late, 1, arguments, 0};
    Append changed{number, 3};

    Gate(nullptr).open_soon();
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphExecKernelNodeSetParams(executable, first, &changed.node));
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphExecKernelNodeSetParams(executable, second, &other));
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphNodeSetEnabled(executable, first, 0));
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphNodeSetEnabled(executable, third, 0));
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphExecDestroy(executable));
    EQUAL(fetch(number), 12323444);
}

CASE(a_graph_fills_and_copies_any_shape) {
    using Byte = unsigned char;
    Byte *device = on_device<Byte>(64), *host = pinned<Byte>(64);
    auto work = [&](hipStream_t stream) {
        OK(hipMemsetAsync(device, 1, 64, stream));
        OK(hipMemsetD32Async(device + 1, 0x05040302, 3, stream));
        OK(hipMemsetD16Async(device + 16, 0x0706, 4, stream));
        OK(hipMemset2DAsync(device + 33, 7, 8, 3, 4, stream));
        OK(hipMemcpyAsync(host, device, 32, hipMemcpyDefault, stream));
        OK(hipMemcpy2DAsync(host + 32, 5, device + 32, 7, 4, 4, hipMemcpyDefault, stream));
    };
    work(nullptr);
    OK(hipDeviceSynchronize());
    std::vector<Byte> expected(host, host + 64);
    EQUAL(expected[12], 5), EQUAL(expected[48], 8);
    OK(hipMemset(device, 0, 64)), OK(hipMemset(host, 0, 64));
    run(instantiate(captured(work)));
    TRUE(std::vector(host, host + 64) == expected);
}

CASE(b34_large_pageable_copies_are_exact_in_both_directions) {
    size_t width = 5001, rows = 4003, pitch = 5120, bytes = width * rows;
    auto values = pattern(bytes + 1);
    auto* device = on_device<unsigned char>(pitch * rows);
    OK(hipMemcpy(device + 3, values.data() + 1, bytes, hipMemcpyHostToDevice));
    auto back = fetch(device + 2, bytes + 2);
    EQUAL(back.front(), 0), EQUAL(back.back(), 0), EQUAL(std::memcmp(&back[1], &values[1], bytes), 0);

    OK(hipMemcpy2D(device, pitch, values.data(), width, width, rows, hipMemcpyHostToDevice));
    EQUAL(fetch(device + pitch * (rows - 1) + 7), values[width * (rows - 1) + 7]);
    OK(hipMemcpy2D(back.data(), width, device, pitch, width, rows, hipMemcpyDeviceToHost));
    EQUAL(std::memcmp(back.data(), values.data(), bytes), 0);
}
