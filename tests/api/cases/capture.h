// Capturing streams.

inline hipGraph_t end_capture(hipStream_t stream) {
    hipGraph_t graph;
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

inline hipGraphExec_t instantiate(hipGraph_t graph, unsigned long long flags = 0) {
    return get(hipGraphInstantiateWithFlags, graph, flags);
}

inline void run(hipGraphExec_t executable, hipStream_t stream = nullptr) {
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

inline hipStreamCaptureStatus capture_status(hipStream_t stream) {
    hipStreamCaptureStatus status;
    OK(hipStreamIsCapturing(stream, &status));
    return status;
}

// quiet
CASE(hip_3882_a_capture_across_streams_keeps_every_edge) {
    hipStream_t origin = new_stream(), branch = new_stream();
    hipEvent_t fork = new_event(), join = new_event();
    int *device = on_device(), *host = pinned(), pageable = 0;
    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    OK(hipLaunchHostFunc(origin, [](void* value) { usleep(2000), ++*(int*)value; }, &pageable));
    OK(hipEventRecord(fork, origin));
    OK(hipStreamWaitEvent(branch, fork, 0));
    EQUAL(capture_status(branch), hipStreamCaptureStatusActive);
    OK(hipMemcpyAsync(device, &pageable, 4, hipMemcpyHostToDevice, branch));
    append<<<1, 1, 0, branch>>>(device, 7);
    OK(hipMemsetAsync(host, 0, 4, origin));
    OK(hipEventRecord(join, branch));
    OK(hipStreamWaitEvent(origin, join, 0));
    OK(hipMemcpyAsync(host, device, 4, hipMemcpyDeviceToHost, origin));
    hipGraph_t graph = end_capture(origin);
    EQUAL(capture_status(branch), hipStreamCaptureStatusNone);
    EQUAL(fetch(device), 0);

    size_t nodes, edges;
    OK(hipGraphGetNodes(graph, nullptr, &nodes)), OK(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
    EQUAL(nodes, 5), EQUAL(edges, 5);
    hipGraphExec_t executable = instantiate(graph);
    OK(hipGraphDestroy(graph));
    for (int time = 1; time <= 3; time++) run(executable, time % 2 ? origin : branch), EQUAL(*host, time * 10 + 7);
}

CASE(systems_6509_a_spoiled_capture_reports_once_and_frees_its_stream) {
    hipStream_t stream = new_stream();
    hipEvent_t event = new_event();
    int* number = on_device();
    void* memory;
    hipGraph_t graph;
    for (int mistake = 0; mistake < 4; mistake++) {
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        OK(hipEventRecord(event, stream));
        if (mistake == 0) FAILS(hipMalloc(&memory, 4), StreamCaptureUnsupported);
        if (mistake == 1) FAILS(hipStreamSynchronize(stream), StreamCaptureUnsupported);
        if (mistake == 2) FAILS(hipMemset(number, 0, 4), StreamCaptureImplicit);
        if (mistake == 3) FAILS(hipEventQuery(event), CapturedEvent);
        EQUAL(capture_status(stream), hipStreamCaptureStatusInvalidated);
        FAILS(hipMemsetAsync(number, 0, 4, stream), StreamCaptureInvalidated);
        FAILS(hipStreamEndCapture(stream, &graph), StreamCaptureInvalidated);
        EQUAL(graph, nullptr);
        FAILS(hipStreamEndCapture(stream, &graph), IllegalState);
        append<<<1, 1, 0, stream>>>(number, mistake + 1);
    }
    EQUAL(fetch(number), 1234);
}

CASE(hip_3876_a_threads_mode_says_which_captures_restrict_it) {
    hipStream_t stream = new_stream(hipStreamNonBlocking);
    auto allocate_in = [](hipStreamCaptureMode mode) {
        void* memory;
        OK(hipThreadExchangeStreamCaptureMode(&mode));
        hipError_t status = hipMalloc(&memory, 4);
        OK(hipThreadExchangeStreamCaptureMode(&mode));
        return status;
    };
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    on_new_thread([&] {
        OK(allocate_in(hipStreamCaptureModeGlobal)),
            FAILS(hipStreamEndCapture(stream, &graph), StreamCaptureWrongThread);
    });
    end_capture(stream);

    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(allocate_in(hipStreamCaptureModeRelaxed));
    on_new_thread([&] {
        OK(allocate_in(hipStreamCaptureModeThreadLocal)),
            FAILS(allocate_in(hipStreamCaptureModeGlobal), StreamCaptureUnsupported);
    });
    FAILS(hipStreamEndCapture(stream, &graph), StreamCaptureInvalidated);

    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    on_new_thread([] { OK(hipDeviceSynchronize()); });
    FAILS(hipDeviceSynchronize(), StreamCaptureUnsupported);
    FAILS(hipStreamEndCapture(stream, &graph), StreamCaptureInvalidated);
}

CASE(captures_that_are_malformed) {
    hipStream_t origin = new_stream(), branch = new_stream();
    hipEvent_t event = new_event();
    int* number = on_device();
    hipGraph_t graph;
    FAILS(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal), StreamCaptureUnsupported);
    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    FAILS(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal), IllegalState);
    OK(hipEventRecord(event, origin)), OK(hipStreamWaitEvent(branch, event, 0));
    append<<<1, 1, 0, branch>>>(number, 1);
    FAILS(hipStreamEndCapture(branch, &graph), StreamCaptureUnmatched);
    FAILS(hipStreamEndCapture(origin, &graph), StreamCaptureUnjoined);

    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    OK(hipStreamDestroy(origin));
    EQUAL(fetch(number), 0);
}

CASE(a_capture_takes_nodes_added_by_hand_and_launches_of_graphs) {
    hipStream_t stream = new_stream();
    int* number = on_device();
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    append<<<1, 1, 0, stream>>>(number, 2);
    hipGraphExec_t inner = instantiate(end_capture(stream));

    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    append<<<1, 1, 0, stream>>>(number, 9);
    hipStreamCaptureStatus status;
    hipGraph_t graph;
    const hipGraphNode_t* after;
    size_t count;
    OK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, &after, &count));
    hipMemsetParams fill{number, 4, 1, 0, 1, 1};
    hipGraphNode_t node = get(hipGraphAddMemsetNode, graph, after, count, &fill);
    OK(hipStreamUpdateCaptureDependencies(stream, &node, 1, hipStreamSetCaptureDependencies));
    OK(hipGraphLaunch(inner, stream));
    append<<<1, 1, 0, stream>>>(number, 3);
    EQUAL(end_capture(stream), graph);
    run(instantiate(graph));
    EQUAL(fetch(number), 123);
}

CASE(captured_allocations_share_memory_and_last_until_freed) {
    hipStream_t stream = new_stream();
    int *first, *second, *result = pinned();
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(hipMallocAsync(&first, 1 << 20, stream));
    OK(hipMemsetD32Async(first, 4, 1, stream));
    OK(hipMemcpyAsync(result, first, 4, hipMemcpyDefault, stream));
    OK(hipFreeAsync(first, stream));
    OK(hipMallocAsync(&second, 1 << 20, stream));
    OK(hipMemsetD32Async(second, 5, 1, stream));
    hipGraph_t graph = end_capture(stream);
    EQUAL(second, first);

    hipGraphExec_t plain = instantiate(graph);
    run(plain, stream);
    FAILS(hipGraphLaunch(plain, stream), InvalidValue);
    OK(hipGraphExecDestroy(plain));
    hipGraphExec_t freeing = instantiate(graph, hipGraphInstantiateFlagAutoFreeOnLaunch);
    run(freeing, stream);
    OK(hipGraphExecDestroy(freeing)), OK(hipGraphDestroy(graph));
    EQUAL(*result, 4), EQUAL(fetch(second), 5);
    OK(hipFree(second));
    FAILS(hipFree(second), InvalidValue);
    size_t reserved;
    OK(hipDeviceGetGraphMemAttribute(0, hipGraphMemAttrReservedMemCurrent, &reserved)), EQUAL(reserved, 0);
}
