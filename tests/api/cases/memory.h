// Allocation, registration, managed memory and pools.

// quiet
CASE(allocations_are_aligned_apart_and_described) {
    EQUAL(on_device(0), nullptr);
    std::vector<unsigned char*> blocks;
    for (size_t bytes = 1; bytes < 8 << 20; bytes = bytes * 3 + 1) {
        unsigned char* block = blocks.emplace_back(on_device<unsigned char>(bytes));
        EQUAL((size_t)block % 256, 0);
        OK(hipMemset(block, blocks.size(), bytes));
        size_t size;
        EQUAL(get(hipMemGetAddressRange, &size, block + bytes - 1), block), EQUAL(size, bytes);
    }
    for (size_t i = 0; i < blocks.size(); i++) EQUAL(fetch(blocks[i]), i + 1), OK(hipFree(blocks[i] + (i > 0)));

    int local, *host = pinned(2), *managed, *device = on_device(2);
    OK(hipMallocManaged(&managed, 8));
    EQUAL(get(hipPointerGetAttributes, device + 1).type, hipMemoryTypeDevice);
    EQUAL(get(hipPointerGetAttributes, device + 1).devicePointer, device + 1);
    EQUAL(get(hipPointerGetAttributes, host + 1).hostPointer, host + 1);
    EQUAL(get(hipPointerGetAttributes, managed).type, hipMemoryTypeManaged);
    EQUAL(get(hipPointerGetAttributes, &local).type, hipMemoryTypeUnregistered);
    EQUAL(get(hipPointerGetAttributes, &local).device, -2);
    OK(hipPointerGetAttribute(&local, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, host)), EQUAL(local, hipMemoryTypeHost);
}

// quiet
CASE(running_out_of_memory_loses_nothing) {
    int* kept = on_device();
    append<<<1, 1>>>(kept, 6);
    for (size_t bytes : {size_t(1) << 50, ~size_t(0)}) {
        void* memory = kept;
        FAILS(hipMalloc(&memory, bytes), OutOfMemory);
        EQUAL(memory, nullptr);
        FAILS(hipMallocAsync(&memory, bytes, nullptr), OutOfMemory);
    }
    EQUAL(fetch(kept), 6);
}

CASE(freeing_waits_for_the_device) {
    int *memory = on_device(), *number = pinned();
    hipStream_t stream = new_stream(hipStreamNonBlocking);
    Gate gate(stream);
    append<<<1, 1, 0, stream>>>(number, 8);
    gate.open_soon();
    OK(hipFree(memory));
    EQUAL(*number, 8);
}

// devices: 2
CASE(b29_b30_b31_registered_memory) {
    std::vector<int> host(5000);
    void* mapped;
    FAILS(hipHostRegister(nullptr, 4, 0), InvalidValue);
    FAILS(hipHostRegister(host.data(), 0, 0), InvalidValue);
    for (int time : {0, 1}) OK(hipHostRegister(host.data(), host.size() * 4, time ? hipHostRegisterPortable : 0));
    FAILS(hipHostGetDevicePointer(&mapped, host.data(), 1), InvalidValue);
    for (int device : {0, 1}) {
        OK(hipSetDevice(device));
        OK(hipHostGetDevicePointer(&mapped, &host[4000], 0));
        append<<<1, 1>>>((int*)mapped, device + 1);
        OK(hipMemset(&host[device], 1, 1));
    }
    OK(hipSetDevice(0));
    Gate(nullptr).open_soon();
    OK(hipHostGetDevicePointer(&mapped, &host[4000], 0));
    append<<<1, 1>>>((int*)mapped, 3);
    OK(hipHostUnregister(host.data()));
    EQUAL(host[4000], 123), EQUAL(host[0] + host[1], 2);
    FAILS(hipHostUnregister(host.data()), HostMemoryNotRegistered);
}

CASE(b38_pitched_allocations) {
    void* memory;
    size_t pitch;
    OK(hipMallocPitch(&memory, &pitch, 100, 3)), EQUAL(pitch, 256);
    OK(hipMemset(memory, 0, 3 * 256));
    FAILS(hipMemAllocPitch(&memory, &pitch, 100, 3, 3), InvalidValue);
    FAILS(hipMemAllocPitch(&memory, &pitch, 0, 3, 4), InvalidValue);
    FAILS(hipMallocPitch(&memory, &pitch, size_t(1) << 40, size_t(1) << 40), OutOfMemory);
    OK(hipMemAllocHost(&memory, 4));
    EQUAL(get(hipPointerGetAttributes, memory).type, hipMemoryTypeHost);
}

CASE(managed_memory_is_shared_and_remembers_advice) {
    int* managed;
    OK(hipMallocManaged(&managed, 3 * 4096));
    managed[1024] = 1;
    OK(hipMemPrefetchAsync(managed, 3 * 4096, 0));
    append<<<1, 1>>>(managed + 1024, 2);
    OK(hipDeviceSynchronize());
    EQUAL(managed[1024], 12);

    auto range = [](hipMemRangeAttribute which, int* start, size_t bytes) {
        int value;
        OK(hipMemRangeGetAttribute(&value, 4, which, start, bytes));
        return value;
    };
    OK(hipMemAdvise(managed + 1024, 4096, hipMemAdviseSetReadMostly, 0));
    EQUAL(range(hipMemRangeAttributeReadMostly, managed + 1024, 4096), 1);
    EQUAL(range(hipMemRangeAttributeReadMostly, managed + 1024, 4097), 0);
    EQUAL(range(hipMemRangeAttributeLastPrefetchLocation, managed, 4096), 0);
    EQUAL(range(hipMemRangeAttributePreferredLocation, managed, 4096), hipInvalidDeviceId);
    FAILS(hipMemAdvise(managed, 4 * 4096, hipMemAdviseSetReadMostly, 0), InvalidValue);

    int *device = on_device(), *host = pinned(), value;
    FAILS(hipMemAdvise(device, 4, hipMemAdviseSetReadMostly, 0), InvalidValue);
    FAILS(hipMemRangeGetAttribute(&value, 4, hipMemRangeAttributeReadMostly, host, 4), InvalidValue);
    EQUAL(range(hipMemRangeAttributeCoherencyMode, device, 4), hipMemRangeCoherencyModeCoarseGrain);
    EQUAL(range(hipMemRangeAttributeCoherencyMode, host, 4), hipMemRangeCoherencyModeFineGrain);
}

// stderr: the process does not have all
CASE(b31_memory_that_the_process_lacks_cannot_be_registered) {
    int word;
    FAILS(hipHostRegister(&word, size_t(1) << 40, 0), InvalidValue);
}

CASE(an_attribute_that_a_pointer_lacks_does_not_stop_the_others) {
    void* host = &host;
    int device = -1;
    hipPointer_attribute which[] = {HIP_POINTER_ATTRIBUTE_HOST_POINTER, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void* values[] = {&host, &device};
    OK(hipDrvPointerGetAttributes(2, which, values, on_device())), EQUAL(host, nullptr), EQUAL(device, 0);
}

__device__ int counters[3] = {1, 2, 3};
__constant__ int addend = 0;
__managed__ int shared_total = 40;
__global__ void use_variables() { counters[1] += addend, shared_total += counters[1]; }

// devices: 2
CASE(each_device_has_its_own_variables_and_all_share_managed_ones) {
    EQUAL(shared_total, 40);
    for (int device : {0, 1}) {
        OK(hipSetDevice(device));
        int value = 10 + device;
        OK(hipMemcpyToSymbol(addend, &value, 4));
        use_variables<<<1, 1>>>();
        OK(hipMemcpyFromSymbol(&value, counters, 4, 4));
        EQUAL(value, 12 + device);
        FAILS(hipMemcpyFromSymbol(&value, counters, 4, 9), InvalidValue);
        FAILS(hipMemcpyFromSymbol(&value, counters, 4, 0, hipMemcpyHostToDevice), InvalidMemcpyDirection);
        FAILS(hipMemcpyFromSymbol(&value, value, 4), InvalidSymbol);
    }
    EQUAL(shared_total, 40 + 12 + 13);
    size_t bytes;
    OK(hipGetSymbolSize(&bytes, counters)), EQUAL(bytes, 12);
}

inline uint64_t pool_attribute(hipMemPool_t pool, hipMemPoolAttr which) {
    uint64_t value;
    OK(hipMemPoolGetAttribute(pool, which, &value));
    return value;
}

CASE(a_pool_reuses_memory_only_in_stream_order) {
    hipStream_t stream = new_stream(hipStreamNonBlocking), other = new_stream(hipStreamNonBlocking);
    int *first, *again, *elsewhere, *result = pinned();
    OK(hipMallocAsync(&first, 4096, stream));
    Gate gate(stream);
    OK(hipMemsetAsync(first, 1, 4, stream));
    OK(hipMemcpyAsync(result, first, 4, hipMemcpyDeviceToHost, stream));
    OK(hipFreeAsync(first, stream));
    OK(hipMallocAsync(&elsewhere, 4096, other));
    TRUE(elsewhere != first);
    OK(hipMallocAsync(&again, 4096, stream));
    EQUAL(again, first);
    OK(hipMemsetAsync(again, 2, 4, stream));
    gate.open();
    OK(hipStreamSynchronize(stream));
    EQUAL(*result, 0x01010101);
    FAILS(hipFreeAsync(nullptr, stream), InvalidValue);
}

CASE(hip_3775_a_pool_keeps_up_to_its_threshold_and_gives_way_before_failing) {
    hipMemPoolProps properties{
        hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}, nullptr, 12 << 20};
    hipMemPool_t pool = get(hipMemPoolCreate, &properties);
    void *memory, *more;
    for (uint64_t threshold : {uint64_t(0), ~uint64_t(0)}) {
        OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
        OK(hipMallocFromPoolAsync(&memory, 4 << 20, pool, nullptr));
        EQUAL(pool_attribute(pool, hipMemPoolAttrUsedMemCurrent), 4 << 20);
        OK(hipFreeAsync(memory, nullptr));
        OK(hipStreamSynchronize(nullptr));
        EQUAL(pool_attribute(pool, hipMemPoolAttrReservedMemCurrent), threshold ? 4 << 20 : 0);
    }
    OK(hipMallocFromPoolAsync(&memory, 10 << 20, pool, nullptr));
    FAILS(hipMallocFromPoolAsync(&more, 4 << 20, pool, nullptr), OutOfMemory);
    EQUAL(pool_attribute(pool, hipMemPoolAttrUsedMemHigh), 10 << 20);

    OK(hipDeviceSetMemPool(0, pool));
    OK(hipMemPoolDestroy(pool));
    EQUAL(get(hipDeviceGetMemPool, 0), get(hipDeviceGetDefaultMemPool, 0));
    FAILS(hipMemPoolDestroy(get(hipDeviceGetMemPool, 0)), InvalidValue);
    OK(hipMemset(memory, 0, 10 << 20));
    OK(hipFree(memory));
}

CASE(a_pool_reuses_memory_across_streams_only_after_an_event) {
    hipStream_t first = new_stream(hipStreamNonBlocking), second = new_stream(hipStreamNonBlocking);
    hipEvent_t before = new_event(), after = new_event();
    void *freed, *early, *late;
    OK(hipMallocAsync(&freed, 4096, first));
    Gate gate(first);
    OK(hipEventRecord(before, first));
    OK(hipMemsetAsync(freed, 0, 4096, first));
    OK(hipFreeAsync(freed, first));
    OK(hipEventRecord(after, first));
    OK(hipStreamWaitEvent(second, before, 0)), OK(hipMallocAsync(&early, 4096, second));
    OK(hipStreamWaitEvent(second, after, 0)), OK(hipMallocAsync(&late, 4096, second));
    gate.open();
    TRUE(early != freed && late == freed);
    OK(hipStreamDestroy(first));
    FAILS(hipFreeAsync(late, first), InvalidHandle);
}

// devices: cpu
CASE(managed_memory_may_be_larger_than_the_device) {
    size_t free, total;
    char* memory;
    OK(hipMemGetInfo(&free, &total));
    OK(hipMallocManaged(&memory, total + 4));
    append<<<1, 1>>>((int*)(memory + total), 6);
    EQUAL(fetch((int*)(memory + total)), 6);
}
