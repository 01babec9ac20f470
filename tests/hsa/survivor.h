// Makes every kind of HSA call that anyhip has. One of them may be made to fail, so it reports the HIP call that fails,
// makes it again, and expects all to go on as if nothing had happened.

#define AGAIN(call)                                                       \
    do {                                                                  \
        if (hipError_t error = (call)) {                                  \
            std::printf("%s from %s\n", hipGetErrorName(error), #call); \
            OK(call);                                                     \
        }                                                                 \
    } while (0)
// Each step ends before the next begins, so that the same calls are made in each run.
#define STEP(call)                        \
    do {                                  \
        AGAIN(call);                      \
        AGAIN(hipDeviceSynchronize());    \
    } while (0)

__global__ void set(int* to, int value) { *to = value; }

inline hipError_t launch_set(int* to, int value, hipStream_t stream) {
    void* arguments[] = {&to, &value};
    return hipLaunchKernel((void*)set, 1, 1, arguments, 0, stream);
}

inline int read_back(const int* memory) {
    int value;
    STEP(hipMemcpy(&value, memory, sizeof value, hipMemcpyDefault));
    return value;
}

inline void survive_paging(hipStream_t stream) {
    hipMemAllocationProp properties{hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor};
    properties.location = {hipMemLocationTypeDevice, 0};
    hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t made, imported;
    int *mapped, descriptor;
    STEP(hipMemAddressReserve((void**)&mapped, 2 * MIB, 0, nullptr, 0));
    STEP(hipMemCreate(&made, 2 * MIB, &properties, 0));
    STEP(hipMemExportToShareableHandle(&descriptor, made, hipMemHandleTypePosixFileDescriptor, 0));
    STEP(hipMemImportFromShareableHandle(&imported, (void*)(intptr_t)descriptor, hipMemHandleTypePosixFileDescriptor));
    STEP(hipMemMap(mapped, 2 * MIB, 0, imported, 0));
    STEP(hipMemSetAccess(mapped, 2 * MIB, &access, 1));
    STEP(launch_set(mapped, 6, stream));
    EQUAL(read_back(mapped), 6);
    STEP(hipMemUnmap(mapped, 2 * MIB));
    for (auto handle : {made, imported}) STEP(hipMemRelease(handle));
    STEP(hipMemAddressFree(mapped, 2 * MIB));
}

// The first process exports, and a second, forked before HIP starts, opens.
inline void survive_opening(int from_parent) {
    hipIpcMemHandle_t handle;
    int* opened;
    if (read(from_parent, &handle, sizeof handle) != sizeof handle || hipInit(0)) return;
    STEP(hipIpcOpenMemHandle((void**)&opened, handle, hipIpcMemLazyEnablePeerAccess));
    EQUAL(read_back(opened), 5);
    STEP(hipIpcCloseMemHandle(opened));
}

CASE(survivor) {
    int channel[2], status;
    EQUAL(pipe(channel), 0);
    if (fork() == 0) return close(channel[1]), survive_opening(channel[0]);
    if (hipError_t error = hipInit(0)) return (void)std::printf("%s from hipInit\n", hipGetErrorName(error));

    hipStream_t stream;
    hipEvent_t start, stop;
    int *memory, *host, *unlinked, *peer;
    size_t free_bytes, all_bytes;
    float milliseconds;
    STEP(hipMemGetInfo(&free_bytes, &all_bytes));
    STEP(hipStreamCreateWithPriority(&stream, 0, -1));
    STEP(hipMalloc(&memory, 2 * MIB));
    STEP(hipHostMalloc(&host, 2 * MIB));
    STEP(hipMemsetD32Async(memory, 1, MIB / 2, stream));
    STEP(hipMemcpyAsync(host, memory, 2 * MIB, hipMemcpyDefault, stream));
    EQUAL(host[MIB / 2 - 1], 1);

    for (hipEvent_t* event : {&start, &stop}) {
        STEP(hipEventCreate(event));
        STEP(hipEventRecord(*event, stream));
    }
    STEP(hipEventElapsedTime(&milliseconds, start, stop));
    STEP(hipLaunchHostFunc(stream, [](void* host) { *(int*)host = 2; }, host));
    EQUAL(*host, 2);

    static int registered[1024];
    STEP(hipHostRegister(registered, sizeof registered, 0));
    STEP(hipMemcpyAsync(registered, memory, sizeof registered, hipMemcpyDefault, stream));
    STEP(hipHostUnregister(registered));
    EQUAL(registered[1023], 1);

    void* arguments[] = {&memory};
    STEP(hipLaunchCooperativeKernel(meet, 2, 64, arguments, 0, stream));
    EQUAL(read_back(memory + 1), 3);
    hipGraphExec_t graph = captured(stream, [&] {
        for (int value : {3, 4}) OK(launch_set(memory, value, stream));
    });
    STEP(hipGraphLaunch(graph, stream));
    STEP(hipGraphExecDestroy(graph));
    EQUAL(read_back(memory), 4);

    hipModule_t module;
    STEP(hipModuleLoad(&module, std::getenv("CODE")));
    STEP(hipModuleUnload(module));

    for (auto [device, other] : {std::pair(1, &peer), std::pair(2, &unlinked)}) {
        STEP(hipSetDevice(device));
        STEP(hipMalloc(other, 2 * MIB));
    }
    STEP(hipSetDevice(0));
    STEP(hipDeviceEnablePeerAccess(1, 0));
    STEP(launch_set(peer, 5, stream));
    STEP(hipMemcpyAsync(unlinked, peer, 2 * MIB, hipMemcpyDefault, stream));
    STEP(hipMemcpyAsync(memory, unlinked, 2 * MIB, hipMemcpyDefault, stream));

    hipIpcMemHandle_t handle;
    STEP(hipIpcGetMemHandle(&handle, memory));
    EQUAL(write(channel[1], &handle, sizeof handle), sizeof handle);
    TRUE(wait(&status) > 0 && status == 0);
    survive_paging(stream);
    for (int device : {2, 1, 0}) {
        STEP(hipSetDevice(device));
        STEP(hipDeviceReset());
    }
}
