// Streams, the null stream's rules and events.

CASE(b22_a_stream_outlives_its_thread) {
    int* number = pinned();
    on_new_thread([=] {
        hipStream_t stream = new_stream(hipStreamNonBlocking);
        Gate gate(stream);
        append<<<1, 1, 0, stream>>>(number, 5);
        gate.open_soon();
    });
    OK(hipDeviceSynchronize());
    EQUAL(*number, 5);
}

CASE(b23_the_null_stream_and_blocking_streams_wait_for_each_other) {
    hipStream_t blocking = new_stream(), other = new_stream();
    int* number = on_device();
    Gate gate(blocking);
    append<<<1, 1, 0, blocking>>>(number, 1);
    append<<<1, 1>>>(number, 2);
    append<<<1, 1, 0, other>>>(number, 3);
    append<<<1, 1, 0, hipStreamLegacy>>>(number, 4);
    append<<<1, 1, 0, hipStreamPerThread>>>(number, 5);
    FAILS(hipStreamQuery(nullptr), NotReady);
    gate.open_soon();
    EQUAL(fetch(number), 12345);
}

CASE(b23_non_blocking_streams_take_no_part) {
    hipStream_t apart = new_stream(hipStreamNonBlocking);
    for (auto [held, running] : {std::pair{apart, hipStream_t{}}, {hipStream_t{}, apart}}) {
        int* number = pinned();
        Gate gate(held);
        append<<<1, 1, 0, held>>>(number, 2);
        append<<<1, 1, 0, running>>>(number, 1);
        OK(hipStreamSynchronize(running));
        FAILS(hipStreamQuery(held), NotReady);
        gate.open();
        OK(hipStreamSynchronize(held));
        EQUAL(*number, 12);
    }
}

__global__ void exchange(int* mine, int* theirs) {
    __hip_atomic_store(mine, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
    while (!__hip_atomic_load(theirs, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {
    }
}

// devices: 2
CASE(b24_kernels_on_two_devices_wait_for_each_other) {
    int* flags[] = {pinned(), pinned()};
    for (int device : {0, 1}) {
        OK(hipSetDevice(device));
        exchange<<<1, 1>>>(flags[device], flags[1 - device]);
    }
    for (int device : {0, 1}) OK(hipSetDevice(device)), OK(hipDeviceSynchronize());
}

CASE(b25_b67_commands_run_in_order_with_no_further_call) {
    volatile int* number = pinned();
    for (int digit = 1; digit <= 9; digit++) append<<<1, 1>>>((int*)number, digit);
    while (*number < 100000000) usleep(100);
    EQUAL(*number, 123456789);
}

CASE(b26_each_thread_has_its_own_default_stream) {
    int* number = pinned();
    Gate gate(hipStreamPerThread);
    on_new_thread([=] {
        OK(hipMemsetAsync_spt(number, 1, 1, nullptr));
        OK(hipStreamSynchronize_spt(nullptr));
    });
    EQUAL(*number, 1);
    FAILS(hipStreamQuery_spt(nullptr), NotReady);
    gate.open();
    FAILS(hipStreamDestroy(nullptr), InvalidHandle);
    FAILS(hipStreamDestroy(hipStreamPerThread), InvalidHandle);
}

// quiet
CASE(b27_an_event_stands_for_the_work_before_its_last_record) {
    hipStream_t first = new_stream(hipStreamNonBlocking), second = new_stream(hipStreamNonBlocking);
    hipEvent_t start = new_event(), stop = new_event();
    int* number = on_device();
    float milliseconds;
    OK(hipEventRecord(start, first));
    OK(hipEventRecord(stop, first));
    OK(hipEventSynchronize(stop));

    Gate gate(first);
    append<<<1, 1, 0, first>>>(number, 1);
    OK(hipEventRecord(stop, first));
    OK(hipStreamWaitEvent(second, stop, 0));
    append<<<1, 1, 0, second>>>(number, 2);
    FAILS(hipEventQuery(stop), NotReady);
    FAILS(hipEventElapsedTime(&milliseconds, start, stop), NotReady);
    gate.open_soon();
    OK(hipStreamSynchronize(second));
    EQUAL(fetch(number), 12);
    // The gate sleeps for at least 20 ms between the two, however fast or busy the machine is.
    TRUE(get(hipEventElapsedTime, start, stop) >= 19);
}

// devices: 2
CASE(b28_events_that_cannot_be_timed_or_recorded) {
    hipEvent_t fresh = new_event(), untimed = new_event(hipEventDisableTiming), recorded = new_event();
    float milliseconds;
    OK(hipEventQuery(fresh));
    OK(hipStreamWaitEvent(nullptr, fresh, 0));
    OK(hipEventRecord(untimed)), OK(hipEventRecord(recorded)), OK(hipDeviceSynchronize());
    FAILS(hipEventElapsedTime(&milliseconds, fresh, recorded), InvalidHandle);
    FAILS(hipEventElapsedTime(&milliseconds, untimed, recorded), InvalidHandle);
    FAILS(hipEventCreateWithFlags(&fresh, hipEventInterprocess), InvalidValue);
    OK(hipSetDevice(1));
    FAILS(hipEventRecord(recorded, new_stream()), InvalidHandle);
}

// devices: 2
CASE(events_order_streams_of_different_devices) {
    int* number = pinned();
    hipStream_t streams[2];
    hipEvent_t events[2];
    for (int device : {0, 1}) OK(hipSetDevice(device)), streams[device] = new_stream(), events[device] = new_event();
    Gate gate(streams[0]);
    for (int digit = 1; digit <= 6; digit++) {
        int device = 1 - digit % 2;
        OK(hipStreamWaitEvent(streams[device], events[1 - device], 0));
        append<<<1, 1, 0, streams[device]>>>(number, digit);
        OK(hipEventRecord(events[device], streams[device]));
    }
    gate.open_soon();
    OK(hipEventSynchronize(events[1]));
    EQUAL(*number, 123456);
}

CASE(host_functions_and_callbacks_run_in_stream_order) {
    static hipStream_t stream = get(hipStreamCreateWithPriority, hipStreamNonBlocking, -7);
    int *number = pinned(), priority;
    unsigned flags;
    OK(hipStreamGetPriority(stream, &priority)), EQUAL(priority, -1);
    OK(hipStreamGetFlags(stream, &flags)), EQUAL(flags, hipStreamNonBlocking);
    EQUAL(hipGetStreamDeviceId(stream), 0);

    append<<<1, 1, 0, stream>>>(number, 1);
    OK(hipLaunchHostFunc(stream, [](void* number) { *(int*)number = *(int*)number * 10 + 2; }, number));
    append<<<1, 1, 0, stream>>>(number, 3);
    auto callback = [](hipStream_t given, hipError_t status, void* number) {
        EQUAL(given, stream), OK(status), *(int*)number *= -1;
    };
    OK(hipStreamAddCallback(stream, callback, number, 0));
    OK(hipStreamDestroy(stream));
    EQUAL(*number, -123);
}

// env: HIP_LAUNCH_BLOCKING=1
CASE(launches_can_be_made_to_block) {
    int* number = pinned();
    hipStream_t stream = new_stream();
    OK(hipLaunchHostFunc(stream, [](void*) { usleep(20000); }, nullptr));
    append<<<1, 1, 0, stream>>>(number, 3);
    EQUAL(*number, 3);
}

CASE(streams_wait_on_and_write_values) {
    hipStream_t waiter = new_stream(hipStreamNonBlocking), writer = new_stream(hipStreamNonBlocking);
    uint64_t* word = on_device<uint64_t>();
    int* number = pinned();
    append<<<1, 1>>>(number, 0);
    struct {
        unsigned condition;
        uint64_t value, mask, before, after;
    } waits[] = {
        {hipStreamWaitValueGte, 0x50, 0xf0, 0x14f, 0x50},
        {hipStreamWaitValueEq, 1ull << 40, ~0ull, 0, 1ull << 40},
        {hipStreamWaitValueAnd, 0x6, 0x3, 0x5, 0x2},
        {hipStreamWaitValueNor, 0x3, 0xf, 0xc, 0x4},
    };
    for (auto [condition, value, mask, before, after] : waits) {
        OK(hipStreamWriteValue64(waiter, word, before, 0));
        OK(hipStreamSynchronize(waiter)), OK(hipStreamSynchronize(nullptr));
        *number = 0;
        OK(hipStreamWaitValue64(waiter, word, value, condition, mask));
        append<<<1, 1, 0, waiter>>>(number, 2);
        Gate(writer).open_soon();
        append<<<1, 1, 0, writer>>>(number, 1);
        OK(hipStreamWriteValue64(writer, word, after, 0));
        OK(hipStreamSynchronize(waiter));
        EQUAL(*number, 12);
    }

    hipStreamBatchMemOpParams batch[2] = {};
    batch[0].writeValue = {hipStreamMemOpWriteValue32, (char*)word + 4, {9}};
    batch[1].waitValue = {hipStreamMemOpWaitValue32, word, {4}, hipStreamWaitValueEq};
    OK(hipStreamBatchMemOp(nullptr, 2, batch, 0));
    EQUAL(fetch(word), 9ull << 32 | 4);
    FAILS(hipStreamWriteValue32(nullptr, batch, 0, 0), InvalidValue);
}

CASE(build_3483_a_waiting_thread_goes_to_sleep) {
    static std::atomic<bool> waiting;
    auto until_main_thread_sleeps = [](void*) {
        for (char state = 'R'; state != 'S'; usleep(1000)) {
            FILE* file = std::fopen("/proc/self/stat", "r");
            if (waiting) EQUAL(std::fscanf(file, "%*d %*s %c", &state), 1);
            std::fclose(file);
        }
    };
    OK(hipLaunchHostFunc(nullptr, until_main_thread_sleeps, nullptr));
    waiting = true;
    OK(hipDeviceSynchronize());
}
