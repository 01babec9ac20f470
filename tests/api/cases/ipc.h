// Memory, events and pools that two processes share.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "../process.h"

int* open_memory(hipIpcMemHandle_t handle) {
    return (int*)get(hipIpcOpenMemHandle, handle, hipIpcMemLazyEnablePeerAccess);
}

// Descriptors and mappings.
size_t resources_in_use() {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n') +
           std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

CASE(b58_a_handle_takes_an_allocation_and_an_offset_to_another_process) {
    Partner child([](Partner& parent) {
        for (size_t count : {100, 5000, 300000}) {
            auto handle = parent.receive<hipIpcMemHandle_t>();
            void *base, *unused;
            size_t bytes;
            FAILS(hipIpcOpenMemHandle(&unused, handle, 0), InvalidValue);
            int* inside = open_memory(handle);
            EQUAL(open_memory(handle), inside);
            OK(hipMemGetAddressRange(&base, &bytes, inside));
            EQUAL(base, inside - 70), EQUAL(bytes, count * sizeof(int));
            FAILS(hipIpcGetMemHandle(&handle, inside), InvalidValue);
            append<<<1, 1>>>(inside, 2);
            OK(hipIpcCloseMemHandle(inside));
            parent.take_turns();
            EQUAL(fetch(inside), 123);
            OK(hipIpcCloseMemHandle(base));
            FAILS(hipIpcCloseMemHandle(base), InvalidValue);
            parent.send();
        }
    });
    for (size_t count : {100, 5000, 300000}) {
        int* memory = on_device(count);
        void* unused;
        append<<<1, 1>>>(memory + 70, 1);
        auto handle = get(hipIpcGetMemHandle, memory + 70);
        FAILS(hipIpcOpenMemHandle(&unused, handle, hipIpcMemLazyEnablePeerAccess), InvalidContext);
        FAILS(hipIpcCloseMemHandle(memory), InvalidValue);
        OK(hipDeviceSynchronize());
        child.send(handle), child.receive();
        append<<<1, 1>>>(memory + 70, 3);
        EQUAL(fetch(memory + 70), 123);
        child.take_turns();
        OK(hipFree(memory));
    }
}

// quiet
CASE(b59_closing_waits_for_the_device_and_leaves_nothing_behind) {
    Partner child([](Partner& parent) {
        auto handle = parent.receive<hipIpcMemHandle_t>();
        int* number = open_memory(handle);
        Gate(nullptr).open_soon();
        append<<<1, 1>>>(number, 4);
        OK(hipIpcCloseMemHandle(number));
        size_t before = resources_in_use();
        // A GPU's driver takes a millisecond for each.
        int rounds = attribute(hipDeviceAttributePageableMemoryAccess) ? 10000 : 300;
        while (rounds--) OK(hipIpcCloseMemHandle(open_memory(handle)));
        TRUE(resources_in_use() < before + 20);
        parent.send();
    });
    int* number = on_device();
    child.send(get(hipIpcGetMemHandle, number)), child.receive();
    EQUAL(fetch(number), 4);
    size_t before = resources_in_use();
    for (int round = 0; round < 100; round++) {
        int* memory = on_device(1 << round % 21);
        get(hipIpcGetMemHandle, memory);
        OK(hipFree(memory));
    }
    TRUE(resources_in_use() < before + 20);
}

constexpr int SECRET = 0x5ec2e7;

__global__ void count_secrets(const int* words, size_t count, int* found) {
    for (size_t i = threadIdx.x; i < count; i += blockDim.x)
        if (words[i] == SECRET) atomicAdd(found, 1);
}

// stderr: no longer has this memory
CASE(another_process_sees_no_neighbour_and_no_earlier_or_later_contents) {
    static constexpr size_t COUNTS[] = {3, 1500, 400000};
    Partner child([](Partner& parent) {
        hipMemAllocationProp properties{hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
        size_t page = get(hipMemGetAllocationGranularity, &properties, hipMemAllocationGranularityMinimum);
        for (size_t count : COUNTS) {
            auto handle = parent.receive<hipIpcMemHandle_t>();
            int *memory = open_memory(handle), *found = on_device();
            EQUAL(size_t(memory) % 4096, 0);
            parent.take_turns();
            count_secrets<<<1, 64>>>(memory, (count * 4 + page - 1) / page * page / 4, found);
            EQUAL(fetch(found), 0);
            OK(hipIpcCloseMemHandle(memory));
            FAILS(hipIpcOpenMemHandle((void**)&memory, handle, hipIpcMemLazyEnablePeerAccess), InvalidDevicePointer);
        }
    });
    auto secrets = [](size_t count) {
        int* memory = on_device(count);
        OK(hipMemsetD32(memory, SECRET, count));
        OK(hipDeviceSynchronize());
        return memory;
    };
    for (size_t count : COUNTS) {
        secrets(count);
        OK(hipFree(secrets((count + 1023) / 1024 * 1024)));
        int* memory = on_device(count);
        secrets(count);
        child.send(get(hipIpcGetMemHandle, memory)), child.receive();
        OK(hipFree(memory));
        secrets(count);
        child.send();
    }
}

__global__ void count_until(int* counters, size_t count, volatile int* stop, int* rounds) {
    do {
        for (size_t i = 0; i < count; i += 1024) atomicAdd(&counters[i], 1);
        __atomic_store_n(rounds, *rounds + 1, __ATOMIC_SEQ_CST);
    } while (!*stop);
}

// devices: cpu
// quiet
CASE(exporting_loses_no_write_of_a_running_kernel) {
    constexpr size_t COUNT = 2 << 20;
    int *counters = on_device(COUNT), *stop = pinned(), *rounds = pinned();
    count_until<<<1, 1>>>(counters, COUNT, stop, rounds);
    while (__atomic_load_n(rounds, __ATOMIC_SEQ_CST) < 3) usleep(100);
    get(hipIpcGetMemHandle, counters);
    __atomic_store_n(stop, 1, __ATOMIC_SEQ_CST);
    auto found = fetch(counters, COUNT);
    for (size_t i = 0; i < COUNT; i += 1024) EQUAL(found[i], *rounds);
}

CASE(handles_that_are_not_valid_are_refused) {
    hipIpcMemHandle_t memory{};
    hipIpcEventHandle_t event{};
    hipEvent_t opened;
    void* pointer;
    FAILS(hipIpcOpenMemHandle(&pointer, memory, hipIpcMemLazyEnablePeerAccess), InvalidValue);
    FAILS(hipIpcOpenEventHandle(&opened, event), InvalidValue);
    FAILS(hipIpcGetMemHandle(&memory, &pointer), InvalidValue);
    FAILS(hipIpcGetMemHandle(&memory, pinned()), InvalidValue);
    FAILS(hipIpcGetMemHandle(&memory, on_device() + 1), InvalidValue);
    FAILS(hipIpcGetEventHandle(&event, new_event(hipEventDisableTiming)), InvalidConfiguration);
    event = get(hipIpcGetEventHandle, new_event(hipEventDisableTiming | hipEventInterprocess));
    FAILS(hipIpcOpenEventHandle(&opened, event), InvalidContext);
}

// quiet
CASE(hip_3778_an_interprocess_event_is_not_ready_before_its_work) {
    Partner child([](Partner& parent) {
        int* number = open_memory(parent.receive<hipIpcMemHandle_t>());
        hipEvent_t event = get(hipIpcOpenEventHandle, parent.receive<hipIpcEventHandle_t>());
        append<<<1, 1>>>(on_device(), 0);
        FAILS(hipEventQuery(event), NotReady);
        parent.send();
        OK(hipEventSynchronize(event));
        EQUAL(fetch(number), 1);
        parent.take_turns();
        OK(hipStreamWaitEvent(nullptr, event, 0));
        append<<<1, 1>>>(number, 3);
        OK(hipEventRecord(event, nullptr));
        parent.take_turns();
    });
    int* number = on_device();
    child.send(get(hipIpcGetMemHandle, number));
    hipEvent_t event = new_event(hipEventDisableTiming | hipEventInterprocess);
    // The first record is made before the event is exported, and the second after.
    for (int digit : {1, 2}) {
        Gate gate(nullptr);
        append<<<1, 1>>>(number, digit);
        OK(hipEventRecord(event, nullptr));
        digit == 1 ? child.send(get(hipIpcGetEventHandle, event)) : child.send();
        child.receive();
        FAILS(hipEventQuery(event), NotReady);
        gate.open_soon();
        if (digit == 1) child.receive();
    }
    OK(hipEventSynchronize(event));
    EQUAL(fetch(number), 123);
    child.send();
}

// stderr: ended before it reached its record
CASE(a_wait_for_the_event_of_a_process_that_has_died_ends) {
    Partner child([](Partner& parent) {
        hipEvent_t event = new_event(hipEventDisableTiming | hipEventInterprocess);
        auto handle = get(hipIpcGetEventHandle, event);
        Gate gate(nullptr);
        OK(hipEventRecord(event, nullptr));
        parent.send(handle), parent.receive();
        _exit(0);
    });
    hipEvent_t event = get(hipIpcOpenEventHandle, child.receive<hipIpcEventHandle_t>());
    child.send();
    FAILS(hipEventSynchronize(event), LaunchFailure);
}

CASE(a_pool_and_its_allocations_go_to_another_process) {
    constexpr auto DESCRIPTOR = hipMemHandleTypePosixFileDescriptor;
    static auto add_digit = [](int descriptor, hipMemPoolPtrExportData data, int digit) {
        void* with_junk_above = (void*)(descriptor | 0x7777ull << 32);
        hipMemPool_t pool = get(hipMemPoolImportFromShareableHandle, with_junk_above, DESCRIPTOR, 0);
        int* number = (int*)get(hipMemPoolImportPointer, pool, &data);
        append<<<1, 1>>>(number, digit);
        OK(hipFreeAsync(number, nullptr));
        OK(hipMemPoolDestroy(pool));
        OK(hipDeviceSynchronize());
    };
    Partner child([](Partner& parent) {
        int descriptor = parent.receive_descriptor();
        add_digit(descriptor, parent.receive<hipMemPoolPtrExportData>(), 2);
        parent.send();
    });
    EQUAL(attribute(hipDeviceAttributeMemoryPoolSupportedHandleTypes), DESCRIPTOR);
    hipMemPoolProps properties{hipMemAllocationTypePinned, DESCRIPTOR, {hipMemLocationTypeDevice, 0}};
    hipMemPool_t pool = get(hipMemPoolCreate, &properties);
    int *number, descriptor;
    FAILS(hipMemPoolExportToShareableHandle(&descriptor, get(hipDeviceGetDefaultMemPool, 0), DESCRIPTOR, 0), InvalidValue);
    OK(hipMemPoolExportToShareableHandle(&descriptor, pool, DESCRIPTOR, 0));
    OK(hipMallocFromPoolAsync(&number, sizeof *number, pool, nullptr));
    OK(hipMemsetAsync(number, 0, sizeof *number));
    auto data = get(hipMemPoolExportPointer, number);
    add_digit(descriptor, data, 1);
    child.send_descriptor(descriptor), child.send(data), child.receive();
    EQUAL(fetch(number), 12);
    OK(hipFreeAsync(number, nullptr));
    FAILS(hipFree(number), InvalidValue);
}
