// Graphs built by hand.
#include <malloc.h>

inline hipGraph_t new_graph() { return get(hipGraphCreate, 0); }

// The parameters of a node that runs `append`.
struct Append {
    int* number;
    int digit;
    void* arguments[2] = {&number, &digit};
    hipKernelNodeParams node{1, nullptr, (void*)append, 1, arguments, 0};
};

inline hipGraphNode_t add_append(hipGraph_t graph, std::vector<hipGraphNode_t> after, int* number, int digit) {
    Append parameters{number, digit};
    return get(hipGraphAddKernelNode, graph, after.data(), after.size(), &parameters.node);
}

CASE(edges_decide_the_order_and_can_be_changed) {
    hipGraph_t graph = new_graph();
    int* number = on_device();
    hipGraphNode_t one = add_append(graph, {}, number, 1), two = add_append(graph, {}, number, 2),
                   three = add_append(graph, {one}, number, 3);
    OK(hipGraphAddDependencies(graph, &two, &one, 1));
    FAILS(hipGraphAddDependencies(graph, &two, &one, 1), InvalidValue);
    FAILS(hipGraphAddDependencies(new_graph(), &one, &two, 1), InvalidValue);
    run(instantiate(graph));
    EQUAL(fetch(number), 213);

    hipGraphNode_t listed[3];
    size_t count = 3;
    OK(hipGraphGetRootNodes(graph, listed, &count));
    EQUAL(count, 1), EQUAL(listed[0], two), EQUAL(listed[2], nullptr);

    hipGraphExec_t none;
    OK(hipGraphAddDependencies(graph, &three, &two, 1));
    FAILS(hipGraphInstantiateWithFlags(&none, graph, 0), InvalidValue);
    OK(hipGraphDestroyNode(one));
    FAILS(hipGraphDestroyNode(one), InvalidValue);
    run(instantiate(graph));
    EQUAL(fetch(number), 21332);
}

CASE(clr_138_a_node_keeps_its_own_copy_of_the_arguments) {
    hipGraph_t graph = new_graph();
    int* number = on_device();
    hipGraphNode_t node = add_append(graph, {}, number, 1);
    Append changed{number, 2};
    OK(hipGraphKernelNodeSetParams(node, &changed.node));
    changed.digit = 9;
    run(instantiate(graph));

    hipKernelNodeParams kept;
    OK(hipGraphKernelNodeGetParams(node, &kept));
    EQUAL(kept.func, (void*)append), EQUAL(*(int*)kept.kernelParams[1], 2);
    *(int*)kept.kernelParams[1] = 3;
    OK(hipGraphKernelNodeSetParams(node, &kept));
    run(instantiate(graph));
    EQUAL(fetch(number), 23);
}

CASE(b47_b49_queued_launches_keep_their_old_kernel_and_arguments) {
    hipGraph_t graph = new_graph();
    int* number = on_device();
    double* out = on_device<double>();
    hipGraphNode_t node = add_append(graph, {}, number, 1);
    hipGraphExec_t executable = instantiate(graph);
    hipStream_t stream = new_stream();
    hipEvent_t done = new_event();
    char a = 1;
    double b = 2;
    short c = 3;
    int index = 7;
    Large large{};
    sum_arguments<<<1, 1>>>(a, b, c, large, index, out);
    large.values[7] = 4;
    void* arguments[] = {&a, &b, &c, &large, &index, &out};
    hipKernelNodeParams other{1, nullptr, (void*)sum_arguments, 1, arguments, 0};

    Gate gate(stream);
    OK(hipGraphLaunch(executable, stream));
    OK(hipGraphExecKernelNodeSetParams(executable, node, &other));
    OK(hipGraphLaunch(executable, stream));
    OK(hipGraphExecDestroy(executable));
    OK(hipEventRecord(done, stream));
    FAILS(hipEventQuery(done), NotReady);
    gate.open();
    OK(hipEventSynchronize(done));
    EQUAL(fetch(number), 1), EQUAL(fetch(out), 10);
}

CASE(b48_updates_and_launches_leave_no_memory_behind) {
    int* number = on_device();
    auto bytes_after = [=](int updates) {
        hipGraph_t graph = new_graph();
        hipGraphNode_t node = add_append(graph, {}, number, 0);
        hipGraphExec_t executable = instantiate(graph);
        for (int update = 0; update < updates; update++) {
            Append changed{number, 0};
            OK(hipGraphExecKernelNodeSetParams(executable, node, &changed.node));
            if (update % 1000 == 0) run(executable);
        }
        OK(hipGraphExecDestroy(executable)), OK(hipGraphDestroy(graph));
        return (long)mallinfo2().uordblks;
    };
    long start = bytes_after(1);
    // Less than a byte for each update.
    TRUE(bytes_after(100000) - start < 100000);
}

// quiet
CASE(an_update_takes_parameters_from_a_graph_of_the_same_shape) {
    int* number = on_device();
    hipGraphNode_t last;
    auto chain = [&](std::vector<int> digits) {
        hipGraph_t graph = new_graph();
        std::vector<hipGraphNode_t> after;
        for (int digit : digits) after = {last = add_append(graph, after, number, digit)};
        return graph;
    };
    hipGraphExec_t executable = instantiate(chain({1, 2}));
    hipGraphNode_t second = last, culprit;
    hipGraphExecUpdateResult result;
    OK(hipGraphExecUpdate(executable, chain({3, 4}), &culprit, &result));
    FAILS(hipGraphExecUpdate(executable, chain({5, 6, 7}), &culprit, &result), GraphExecUpdateFailure);
    EQUAL(result, hipGraphExecUpdateErrorTopologyChanged);
    hipGraph_t mixed = chain({8});
    hipGraphNode_t empty = get(hipGraphAddEmptyNode, mixed, &last, 1);
    FAILS(hipGraphExecUpdate(executable, mixed, &culprit, &result), GraphExecUpdateFailure);
    EQUAL(result, hipGraphExecUpdateErrorNodeTypeChanged), EQUAL(culprit, empty);
    run(executable);
    OK(hipGraphNodeSetEnabled(executable, second, 0));
    run(executable);
    EQUAL(fetch(number), 343);
}

// stderr: graphs nest at most 128 deep
CASE(children_and_clones_are_copies) {
    int* number = on_device();
    hipGraph_t child = new_graph(), parent = new_graph();
    hipGraphNode_t original = add_append(child, {}, number, 2), first = add_append(parent, {}, number, 1);
    hipGraphNode_t holder = get(hipGraphAddChildGraphNode, parent, &first, 1, child);
    add_append(parent, {holder}, number, 3);
    Append changed{number, 5};
    OK(hipGraphKernelNodeSetParams(original, &changed.node));
    hipGraphExec_t executable = instantiate(parent);
    run(executable);
    OK(hipGraphExecChildGraphNodeSetParams(executable, holder, child));
    run(executable);
    hipGraph_t clone = get(hipGraphClone, parent);
    OK(hipGraphKernelNodeSetParams(get(hipGraphNodeFindInClone, first, clone), &changed.node));
    OK(hipGraphDestroy(parent));
    run(instantiate(clone));
    EQUAL(fetch(number), 123153523);

    hipGraph_t innermost = clone, leaf = new_graph();
    int depth = 0;
    for (; hipGraphAddChildGraphNode(&holder, innermost, nullptr, 0, leaf) == hipSuccess; depth++)
        OK(hipGraphChildGraphNodeGetGraph(holder, &innermost));
    EQUAL(depth, 128);
    OK(hipGraphDestroy(clone));
    FAILS(hipGraphGetNodes(innermost, nullptr, (size_t*)&holder), InvalidValue);
}

// devices: 2
CASE(nodes_of_two_devices_and_event_nodes_keep_their_order) {
    hipGraph_t graph = new_graph();
    int* number = pinned();
    hipEvent_t before = new_event(), after = new_event();
    hipStream_t producer = new_stream(hipStreamNonBlocking), stream = new_stream(hipStreamNonBlocking);
    hipGraphNode_t last = get(hipGraphAddEventWaitNode, graph, nullptr, 0, before);
    for (int digit = 2; digit <= 5; digit++)
        OK(hipSetDevice(digit % 2)), last = add_append(graph, {last}, number, digit);
    get(hipGraphAddEventRecordNode, graph, &last, 1, after);

    Gate gate(producer);
    append<<<1, 1, 0, producer>>>(number, 1);
    OK(hipEventRecord(before, producer));
    gate.open_soon();
    OK(hipGraphLaunch(instantiate(graph), stream));
    OK(hipEventSynchronize(after));
    EQUAL(*number, 12345);
}

CASE(copy_and_fill_nodes_give_back_their_parameters) {
    hipGraph_t graph = new_graph();
    short *device = on_device<short>(8), *host = pinned<short>(8);
    hipMemsetParams fill{device, 2, 2, 8, 0x1234, 3}, kept_fill;
    hipGraphNode_t filler = get(hipGraphAddMemsetNode, graph, nullptr, 0, &fill);
    hipGraphNodeParams any{hipGraphNodeTypeMemcpy};
    any.memcpy.copyParams = {nullptr, {2, 0, 0},       {device, 8, 8, 2}, nullptr,
                             {},      {host, 6, 6, 2}, {6, 2, 1},         hipMemcpyDeviceToHost};
    hipGraphNode_t copier = get(hipGraphAddNode, graph, &filler, 1, &any);
    run(instantiate(graph));
    TRUE(std::vector(host, host + 6) == std::vector<short>({0x1234, 0x1234, 0, 0x1234, 0x1234, 0}));

    hipMemcpy3DParms kept_copy;
    OK(hipGraphMemsetNodeGetParams(filler, &kept_fill)), OK(hipGraphMemcpyNodeGetParams(copier, &kept_copy));
    EQUAL(kept_fill.value, 0x1234), EQUAL(kept_fill.width, 3), EQUAL(kept_fill.pitch, 8);
    EQUAL(std::memcmp(&kept_copy, &any.memcpy.copyParams, offsetof(hipMemcpy3DParms, kind) + 4), 0);
    FAILS(hipGraphMemsetNodeSetParams(copier, &fill), InvalidValue);
    fill.width = 2;
    FAILS(hipGraphExecMemsetNodeSetParams(instantiate(graph), filler, &fill), InvalidValue);
    fill.height = 1;
    OK(hipGraphExecMemsetNodeSetParams(instantiate(graph), filler, &fill));
}

// stderr: a copy in an executable graph keeps its direction
CASE(copy_nodes_are_checked_more_than_copies_in_streams) {
    hipGraph_t graph = new_graph();
    int *device = on_device(2), host = 0;
    hipGraphNode_t node;
    FAILS(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, &host, device, 0, hipMemcpyDefault), InvalidValue);
    FAILS(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, &host, device, 4, hipMemcpyHostToDevice), InvalidValue);
    node = get(hipGraphAddMemcpyNode1D, graph, nullptr, 0, &host, device, 4, hipMemcpyDeviceToHost);
    FAILS(hipGraphMemcpyNodeSetParams1D(node, device, device, 4, hipMemcpyDefault), InvalidValue);
    hipGraphExec_t executable = instantiate(graph);
    auto set = [&](int* to, int* from, hipMemcpyKind kind) {
        return hipGraphExecMemcpyNodeSetParams1D(executable, node, to, from, 4, kind);
    };
    FAILS(set(device, &host, hipMemcpyHostToDevice), InvalidValue), OK(set(&host, device + 1, hipMemcpyDeviceToHost));
    FAILS(set(&host, device, hipMemcpyKind(77)), InvalidValue);
    OK(hipGraphDestroyNode(node));
    FAILS(set(&host, device, hipMemcpyDeviceToHost), InvalidValue);
}

CASE(b34_a_launch_returns_when_its_copies_within_the_host_or_to_pageable_memory_are_done) {
    hipGraph_t graph = new_graph();
    int *device = on_device(), *locked = pinned(2), host = 0;
    hipGraphNode_t writer = add_append(graph, {}, device, 7);
    get(hipGraphAddMemcpyNode1D, graph, &writer, 1, &host, device, 4, hipMemcpyDeviceToHost);
    Gate(nullptr).open_soon();
    OK(hipGraphLaunch(instantiate(graph), nullptr)), EQUAL(host, 7);
    Gate(nullptr).open_soon();
    append<<<1, 1>>>(locked, 8);
    OK(hipMemcpyAsync(locked + 1, locked, 4, hipMemcpyHostToHost, nullptr)), EQUAL(locked[1], 8);
}

CASE(a_graph_that_allocates_has_one_executable_and_gives_back_its_parameters) {
    hipGraph_t graph = new_graph();
    hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    hipMemAllocNodeParams given{{hipMemAllocationTypePinned, {}, access.location}, &access, 1, 100}, kept;
    OK(hipGraphMemAllocNodeGetParams(get(hipGraphAddMemAllocNode, graph, nullptr, 0, &given), &kept));
    EQUAL(kept.accessDescs, &access), EQUAL(kept.accessDescCount, 1), EQUAL(kept.dptr, given.dptr);
    hipGraphExec_t first = instantiate(graph), second;
    FAILS(hipGraphInstantiateWithFlags(&second, graph, 0), NotSupported);
    OK(hipGraphExecDestroy(first)), OK(hipGraphInstantiateWithFlags(&second, graph, 0));
}

CASE(a_kernel_nodes_attributes_are_checked_and_kept) {
    hipGraphNode_t node = add_append(new_graph(), {}, on_device(), 1);
    hipKernelNodeAttrValue given{}, kept;
    auto keeps = [&](hipKernelNodeAttrID which) {
        if (hipGraphKernelNodeSetAttribute(node, which, &given) != hipSuccess) return false;
        OK(hipGraphKernelNodeGetAttribute(node, which, &kept));
        return true;
    };
    auto takes_window = [&](hipAccessPolicyWindow window) {
        return given.accessPolicyWindow = window, keeps(hipKernelNodeAttributeAccessPolicyWindow);
    };
    TRUE(takes_window({nullptr, hipAccessPropertyPersisting, 0.5f}) && kept.accessPolicyWindow.hitRatio == 0.5f);
    TRUE(!takes_window({nullptr, {}, 1.5f}) && !takes_window({nullptr, {}, 0.5f, hipAccessPropertyPersisting}));
    TRUE(!takes_window({nullptr, {}, 0.5f, {}, 64}));
    given.cooperative = 2;
    TRUE(keeps(hipKernelNodeAttributeCooperative)), EQUAL(kept.cooperative, 2);
}

CASE(a_user_object_lasts_until_the_last_launch_is_done) {
    int* number = pinned();
    hipGraph_t graph = new_graph();
    add_append(graph, {}, number, 1);
    hipHostFn_t destroy = [](void* number) { *(int*)number = *(int*)number * 10 + 2; };
    hipUserObject_t object = get(hipUserObjectCreate, number, destroy, 1, hipUserObjectNoDestructorSync);
    OK(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
    hipGraphExec_t executable = instantiate(graph);
    OK(hipGraphDestroy(graph));
    Gate(nullptr).open_soon();
    OK(hipGraphLaunch(executable, nullptr));
    OK(hipGraphExecDestroy(executable));
    EQUAL(*number, 12);
    // As with AMD, counting references to it afterwards succeeds and does nothing.
    OK(hipUserObjectRetain(object, 1)), OK(hipUserObjectRelease(object, 1)), EQUAL(*number, 12);
    FAILS(hipUserObjectRetain((hipUserObject_t)number, 1), InvalidValue);
}

// env: AMD_LOG_LEVEL=3
// stdout: KERNEL\n_Z6appendPii
// stdout: MEMCPY\nDtoH
// stdout: _node_0" -> "graph_
// stderr: ShaderName : _Z6appendPii
CASE(b65_a_graph_is_drawn_and_its_kernels_are_logged) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t first = add_append(graph, {}, on_device(), 1);
    get(hipGraphAddMemcpyNode1D, graph, &first, 1, pinned(), on_device(), 4, hipMemcpyDeviceToHost);
    OK(hipGraphDebugDotPrint(graph, "/dev/stdout", hipGraphDebugDotFlagsVerbose));
    run(instantiate(graph));
}
