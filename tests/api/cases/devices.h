// Devices, threads, contexts and peers.
#include <sched.h>

// devices: 2
CASE(b01_threads_race_to_start) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 32; i++)
        threads.emplace_back([] { EQUAL(get(hipGetDeviceCount), 2), OK(hipFree(on_device())); });
    for (auto& thread : threads) thread.join();
    OK(hipInit(0));
    FAILS(hipInit(1), InvalidValue);
}

// devices: 2
CASE(b02_device_and_error_belong_to_the_thread) {
    OK(hipSetDevice(1));
    FAILS(hipSetDevice(2), InvalidDevice);
    on_new_thread([] { OK(hipPeekAtLastError()), EQUAL(get(hipGetDevice), 0); });
    FAILS(hipPeekAtLastError(), InvalidDevice);
    FAILS(hipGetLastError(), InvalidDevice);
    OK(hipGetLastError());
    EQUAL(get(hipGetDevice), 1);
}

// devices: 2
CASE(b03_b04_b05_creating_a_context) {
    hipCtx_t context = get(hipCtxCreate, hipDeviceScheduleYield, 1), none;
    EQUAL(context, get(hipDevicePrimaryCtxRetain, 1));
    EQUAL(get(hipGetDevice), 0);
    EQUAL(get(hipCtxPopCurrent), context);
    FAILS(hipCtxCreate(&none, 0, 2), InvalidValue);
    OK(hipSetDevice(1));
    EQUAL(get(hipGetDeviceFlags), hipDeviceScheduleYield);
}

// devices: 2
CASE(b06_b07_b08_b09_the_context_stack) {
    hipCtx_t first = get(hipDevicePrimaryCtxRetain, 0), second = get(hipDevicePrimaryCtxRetain, 1), none;
    OK(hipSetDevice(1));
    EQUAL(get(hipCtxGetCurrent), second);
    FAILS(hipCtxPopCurrent(&none), InvalidContext);
    FAILS(hipCtxPushCurrent(nullptr), InvalidContext);

    OK(hipCtxPushCurrent(first));
    EQUAL(get(hipCtxGetDevice), 0);
    OK(hipCtxPushCurrent(second));
    OK(hipCtxDestroy(first));
    EQUAL(get(hipCtxPopCurrent), second);
    EQUAL(get(hipGetDevice), 1);

    OK(hipCtxSetCurrent(second));
    OK(hipCtxSetCurrent(nullptr));
    FAILS(hipCtxPopCurrent(&none), InvalidContext);
}

// quiet
CASE(b10_context_calls_that_do_nothing) {
    unsigned flags;
    FAILS(hipCtxSynchronize(), NotSupported);
    FAILS(hipCtxGetFlags(&flags), NotSupported);
    FAILS(hipCtxSetCacheConfig(hipFuncCachePreferL1), NotSupported);
    FAILS(hipDevicePrimaryCtxSetFlags(0, 0), ContextAlreadyInUse);
    int* memory = on_device();
    OK(hipDevicePrimaryCtxReset(0));
    OK(hipDevicePrimaryCtxRelease(0));
    OK(hipFree(memory));
}

CASE(b11_reset_drops_streams_memory_and_flags) {
    int* memory = on_device();
    hipStream_t stream = new_stream();
    OK(hipSetDeviceFlags(hipDeviceScheduleSpin));
    append<<<1, 1, 0, stream>>>(memory, 1);
    OK(hipDeviceReset());
    FAILS(hipFree(memory), InvalidValue);
    FAILS(hipStreamQuery(stream), ContextIsDestroyed);
    EQUAL(get(hipGetDeviceFlags), hipDeviceScheduleSpin);
    memory = on_device();
    append<<<1, 1>>>(memory, 7);
    EQUAL(fetch(memory), 7);
}

// env: HIP_VISIBLE_DEVICES=
// quiet
CASE(b12_hip_3001_with_every_device_hidden) {
    int count = 9;
    void* memory;
    FAILS(hipGetDeviceCount(&count), NoDevice);
    EQUAL(count, 0);
    FAILS(hipInit(0), NoDevice);
    FAILS(hipMalloc(&memory, 4), NoDevice);
    EQUAL(get(hipRuntimeGetVersion) / 100000, 604);
}

// devices: cpu:2
CASE(b13_b14_b15_b16_b17_peer_access) {
    EQUAL(get(hipDeviceCanAccessPeer, 0, 0), 0);
    EQUAL(get(hipDeviceCanAccessPeer, 0, 1), 1);
    FAILS(hipDeviceEnablePeerAccess(0, 0), InvalidDevice);
    FAILS(hipDeviceEnablePeerAccess(2, 0), InvalidDevice);
    FAILS(hipDeviceEnablePeerAccess(1, 1), InvalidValue);
    FAILS(hipDeviceDisablePeerAccess(1), PeerAccessNotEnabled);

    OK(hipSetDevice(1));
    int* theirs = on_device();
    OK(hipSetDevice(0));
    OK(hipDeviceEnablePeerAccess(1, 0));
    append<<<1, 1>>>(theirs, 4);
    EQUAL(fetch(theirs), 4);
    OK(hipDeviceReset());
    FAILS(hipDeviceEnablePeerAccess(1, 0), PeerAccessAlreadyEnabled);
    OK(hipDeviceDisablePeerAccess(1));
}

// devices: 2
CASE(b18_b19_copies_between_devices_on_either_ones_stream) {
    auto data = pattern((9 << 20) + 1);
    unsigned char* memory[2];
    hipStream_t streams[2];
    for (int device : {0, 1})
        OK(hipSetDevice(device)), memory[device] = on_device<unsigned char>(data.size()),
                                  streams[device] = new_stream();
    for (int from : {0, 1})
        for (hipStream_t stream : streams) {
            OK(hipMemcpyWithStream(memory[from], data.data(), data.size(), hipMemcpyHostToDevice, stream));
            OK(hipMemsetAsync(memory[1 - from], 0, data.size(), stream));
            OK(hipMemcpyPeerAsync(memory[1 - from], 0, memory[from], 0, data.size(), stream));
            OK(hipStreamSynchronize(stream));
            TRUE(fetch(memory[1 - from], data.size()) == data);
        }
    FAILS(hipMemcpyPeer(memory[0], 2, memory[1], 1, 1), InvalidDevice);
}

// devices: 2
CASE(a_copy_of_another_devices_memory_follows_that_devices_blocking_streams) {
    int *number = on_device(), *locked = pinned(), three = 3;
    hipStream_t writer = new_stream();
    auto append_late = [&](int digit) {
        OK(hipSetDevice(0));
        Gate gate(writer);
        append<<<1, 1, 0, writer>>>(number, digit);
        gate.open_soon();
        OK(hipSetDevice(1));
    };
    append_late(1), EQUAL(fetch(number), 1);
    append_late(2), OK(hipMemcpyAsync(locked, number, 4, hipMemcpyDeviceToHost, nullptr));
    OK(hipStreamSynchronize(nullptr)), EQUAL(*locked, 12);
    append_late(9), OK(hipMemcpy(number, &three, 4, hipMemcpyHostToDevice));
    OK(hipStreamSynchronize(writer)), EQUAL(fetch(number), 3);
}

// devices: cpu:3
// env: HIP_VISIBLE_DEVICES=2,2,0,9,1
CASE(b60_visible_devices_are_selected_and_reordered) {
    EQUAL(get(hipGetDeviceCount), 2);
    TRUE(attribute(hipDeviceAttributePciBusId, 0) * 256 + attribute(hipDeviceAttributePciDeviceId, 0) >
         attribute(hipDeviceAttributePciBusId, 1) * 256 + attribute(hipDeviceAttributePciDeviceId, 1));
}

// devices: cpu:3
// env: HIP_VISIBLE_DEVICES=0, 1
// stderr: HIP_VISIBLE_DEVICES="0, 1" ends at " 1", which is not one of the
CASE(b60_a_list_that_ends_early_says_where) { EQUAL(get(hipGetDeviceCount), 1); }

// devices: cpu:3
CASE(b61_a_uuid_selects_a_device_in_a_new_process) {
    if (const char* wanted = getenv("WANTED_UUID")) {
        EQUAL(get(hipGetDeviceCount), 1);
        EQUAL(std::memcmp(get(hipDeviceGetUuid, 0).bytes, wanted, 16), 0);
        return;
    }
    std::string uuid(get(hipDeviceGetUuid, 2).bytes, 16);
    setenv("WANTED_UUID", uuid.c_str(), 1);
    setenv("HIP_VISIBLE_DEVICES", ("GPU-" + uuid).c_str(), 1);
    OK(execl("/proc/self/exe", "api", __func__, nullptr));
}

// devices: 2
// quiet
CASE(properties_agree_with_attributes) {
    for (int device : {0, 1}) {
        hipDeviceProp_t properties = get(hipGetDeviceProperties, device);
        TRUE(is_our_gpu(properties.gcnArchName));
        EQUAL(properties.major, std::stoi(processor().substr(3, processor().size() - 5)));
        EQUAL(attribute(hipDeviceAttributeWarpSize, device), properties.major == 9 ? 64 : 32);
        EQUAL(attribute(hipDeviceAttributeMultiprocessorCount, device), properties.multiProcessorCount);
        EQUAL(attribute(hipDeviceAttributeMaxThreadsPerMultiProcessor, device), properties.maxThreadsPerMultiProcessor);
        EQUAL(attribute(hipDeviceAttributeMaxSharedMemoryPerBlock, device), 65536);
        EQUAL(attribute(hipDeviceAttributeMaxBlockDimZ, device), 1024);
        EQUAL(attribute(hipDeviceAttributeMaxGridDimY, device), 65536);
        EQUAL(attribute(hipDeviceAttributeComputeCapabilityMajor, device), properties.major);
        EQUAL(attribute(hipDeviceAttributeTexturePitchAlignment, device), 256);
        EQUAL(attribute(hipDeviceAttributeMemoryPoolsSupported, device), 1);
        EQUAL(attribute(hipDeviceAttributeImageSupport, device), properties.major != 9 || properties.minor == 0);
        TRUE(attribute(hipDeviceAttributeWallClockRate, device) > 0);
        TRUE(properties.arch.hasDoubles && properties.arch.has3dGrid && !properties.arch.hasFunnelShift);
        EQUAL(get(hipDeviceTotalMem, device), properties.totalGlobalMem);
        char id[16];
        OK(hipDeviceGetPCIBusId(id, sizeof id, device));
        EQUAL(get(hipDeviceGetByPCIBusId, id), device);
    }
}

// env: HSA_OVERRIDE_GFX_VERSION=9.0.10
// stderr: there is no code for gfx90a:sramecc+:xnack-, only for: gfx1100
CASE(b44_build_1623_with_no_code_for_the_device_only_launches_fail) {
    EQUAL(attribute(hipDeviceAttributeWarpSize), 64);
    append<<<1, 1>>>(on_device(), 1);
    FAILS(hipGetLastError(), InvalidDeviceFunction);
    OK(hipDeviceSynchronize());
}

CASE(limits_are_kept) {
    EQUAL(get(hipDeviceGetLimit, hipLimitStackSize), 1024);
    EQUAL(get(hipDeviceGetLimit, hipLimitMallocHeapSize), 8 << 20);
    OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
    EQUAL(get(hipDeviceGetLimit, hipLimitStackSize), 4096);
    FAILS(hipDeviceSetLimit(hipLimitStackSize, 1 << 30), InvalidValue);
    FAILS(hipDeviceSetLimit(hipLimitPrintfFifoSize, 1), UnsupportedLimit);
}

// devices: 2
CASE(a_preferred_device_holds_until_the_thread_chooses) {
    int preferred[] = {1, 0}, absent = 2;
    FAILS(hipSetValidDevices(&absent, 1), InvalidDevice);
    OK(hipSetValidDevices(preferred, 2));
    EQUAL(get(hipGetDevice), 1);
    OK(hipSetDevice(0)), OK(hipSetValidDevices(preferred, 1));
    EQUAL(get(hipGetDevice), 0);
}

CASE(b62_a_threads_affinity_is_left_alone) {
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    OK(hipSetDevice(0));
    append<<<1, 1>>>(on_device(), 1);
    OK(hipDeviceSynchronize());
    sched_getaffinity(0, sizeof after, &after);
    TRUE(CPU_EQUAL(&before, &after));
}

// env: AMD_CPU_AFFINITY=1
// quiet
CASE(b62_on_request_a_thread_moves_to_the_node_of_its_device) {
    OK(hipInit(0));
    auto cores_after = [](auto first_use) {
        cpu_set_t cores{};
        on_new_thread([&] {
            CPU_SET(sched_getcpu(), &cores), sched_setaffinity(0, sizeof cores, &cores);
            OK(first_use());
            sched_getaffinity(0, sizeof cores, &cores);
        });
        return cores;
    };
    int device;
    cpu_set_t allowed, chosen = cores_after([] { return hipSetDevice(0); });
    cpu_set_t implied = cores_after([&] { return hipGetDevice(&device); });
    sched_getaffinity(0, sizeof allowed, &allowed);
    TRUE(CPU_EQUAL(&chosen, &implied));
    if (access("/sys/devices/system/node/node1", F_OK) != 0) TRUE(CPU_COUNT(&chosen) >= CPU_COUNT(&allowed));
}

// devices: cpu:2+1
CASE(b14_b18_devices_with_no_link_refuse_peer_access_and_still_copy) {
    EQUAL(get(hipDeviceCanAccessPeer, 0, 1), 1), EQUAL(get(hipDeviceCanAccessPeer, 2, 1), 0);
    EQUAL(get(hipDeviceGetP2PAttribute, hipDevP2PAttrAccessSupported, 0, 2), 0);
    FAILS(hipDeviceEnablePeerAccess(2, 0), InvalidDevice);
    auto data = pattern((9 << 20) + 1);
    auto* near = on_device<unsigned char>(data.size());
    OK(hipSetDevice(2));
    auto* far = on_device<unsigned char>(data.size());
    OK(hipMemcpy(near, data.data(), data.size(), hipMemcpyHostToDevice));
    OK(hipMemcpyPeer(far, 2, near, 0, data.size()));
    TRUE(fetch(far, data.size()) == data);
}
