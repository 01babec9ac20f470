// A program that is built against HIP 7.2's headers and needs `libamdhip64.so.7`.
#include "harness.h"

static_assert(HIP_VERSION_MAJOR == 7);

// A function that is newer than the headers. It is called with the parameter types of its arguments.
template <class... Arguments>
int newer(const char* name, Arguments... arguments) {
    void* function = dlsym(RTLD_DEFAULT, name);
    TRUE(function);
    return ((int (*)(Arguments...))function)(arguments...);
}

CASE(the_last_error_is_the_last_failure) {
    EQUAL(get(hipRuntimeGetVersion) / 10000000, 7);
    int* number = on_device();
    append<<<0, 1>>>(number, 1);
    append<<<1, 1>>>(number, 2);
    EQUAL(fetch(number), 2);
    FAILS(hipGetLastError(), InvalidConfiguration);
    OK(hipGetLastError());
}

// file: BUNDLE
// file: MANAGED
CASE(libraries_and_launch_attributes) {
    auto load = [](const char* name) {
        hipLibrary_t library;
        OK(hipLibraryLoadFromFile(&library, getenv(name), (hipJitOption*)nullptr, nullptr, 0, nullptr, nullptr, 0));
        return library;
    };
    hipLibrary_t library = load("BUNDLE"), with_managed = load("MANAGED");
    hipKernel_t kernels[2], scale = get(hipLibraryGetKernel, library, "scale");
    EQUAL(get(hipLibraryGetKernelCount, library), 2);
    OK(hipLibraryEnumerateKernels(kernels, 2, library)), TRUE(scale == kernels[0] || scale == kernels[1]);
    EQUAL(std::strcmp(get(hipKernelGetName, scale), "scale"), 0), EQUAL(get(hipKernelGetLibrary, scale), library);

    size_t offset, bytes;
    int *variable, value;
    OK(newer("hipKernelGetParamInfo", scale, 2ul, &offset, &bytes)), EQUAL(offset, 16), EQUAL(bytes, 8);
    FAILS(newer("hipKernelGetParamInfo", scale, 3ul, &offset, &bytes), InvalidValue);
    OK(newer("hipKernelSetAttribute", HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 512, scale, 0));
    OK(newer("hipKernelGetAttribute", &value, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, scale, 0));
    EQUAL(value, 512);
    OK(newer("hipLibraryGetGlobal", &variable, &bytes, library, "offset")), EQUAL(fetch(variable), 1000);
    FAILS(newer("hipLibraryGetManaged", &variable, &bytes, library, "offset"), NotFound);
    OK(newer("hipLibraryGetManaged", &variable, &bytes, with_managed, "tally")), EQUAL(variable[1], 6);

    hipFunction_t function;
    OK(newer("hipKernelGetFunction", &function, scale));
    hipLaunchAttribute attribute{};
    attribute.id = hipLaunchAttributeCooperative, attribute.value.cooperative = 1;
    HIP_LAUNCH_CONFIG how{1, 1, 1, 8, 1, 1, 0, nullptr, &attribute, 1};
    int* out = on_device(8);
    long long add = 0, factor = 1;
    void* arguments[] = {&out, &add, &factor};
    OK(hipDrvLaunchKernelEx(&how, function, arguments, nullptr)), EQUAL(fetch(out + 7), 1007);
    how.gridDimX = 1 << 20;
    FAILS(hipDrvLaunchKernelEx(&how, function, arguments, nullptr), CooperativeLaunchTooLarge);

    hipLaunchConfig_t runtime_style{1, 1, 0, nullptr, &attribute, 1};
    OK(hipLaunchKernelEx(&runtime_style, append, out, 3)), EQUAL(fetch(out), 10003);
    const unsigned cluster[] = {2, 1, 1}, invalid_cluster_size = 1054;
    attribute.id = hipLaunchAttributeID(4), std::memcpy(&attribute.value, cluster, sizeof cluster);
    EQUAL(hipLaunchKernelEx(&runtime_style, append, out, 3), invalid_cluster_size);
    OK(hipLibraryUnload(library));
}

CASE(batches_are_checked_before_any_part_starts) {
    int *out = on_device(8), found[3] = {};
    OK(hipMemcpy(out, std::vector({0, 1, 2, 3, 4, 5, 6, 7}).data(), 32, hipMemcpyDefault));
    void *to[] = {found, found + 1}, *from[] = {out + 7, out + 2};
    size_t bytes[] = {4, 28}, first = 0, failed;
    hipMemcpyAttributes how{hipMemcpySrcAccessOrderStream};
    FAILS(hipMemcpyBatchAsync(to, from, bytes, 2, &how, &first, 1, &failed, nullptr), InvalidValue);
    EQUAL(failed, 1), EQUAL(found[0], 0);
    bytes[1] = 8;
    OK(hipMemcpyBatchAsync(to, from, bytes, 2, &how, &first, 1, &failed, nullptr));
    TRUE(std::vector(found, found + 3) == std::vector({7, 2, 3}));

    hipMemcpy3DBatchOp box{{hipMemcpyOperandTypePointer}, {hipMemcpyOperandTypePointer}, {4, 3, 1}, hipMemcpySrcAccessOrderStream};
    box.src.op.ptr.ptr = out + 1, box.src.op.ptr.rowLength = 12, box.dst.op.ptr.ptr = found;
    OK(hipMemcpy3DBatchAsync(1, &box, &failed, 0, nullptr));
    TRUE(std::vector(found, found + 3) == std::vector({1, 4, 7}));
    OK(hipMemsetD2D32(out, 16, 9, 8, 2));
    TRUE(fetch(out, 8) == std::vector({9, 9, 2, 3, 9, 9, 6, 7}));

    void* managed[2];
    for (void*& memory : managed) OK(hipMallocManaged(&memory, 4096));
    size_t sizes[] = {4096, 4097}, firsts[] = {0, 1};
    hipMemLocation places[] = {{hipMemLocationTypeDevice, 0}, {hipMemLocationTypeHost}};
    auto prefetch = [&] { return newer("hipMemPrefetchBatchAsync", +managed, +sizes, 2ul, +places, +firsts, 2ul, 0ul, 0ul); };
    auto place_of = [](void* memory) {
        int device;
        OK(hipMemRangeGetAttribute(&device, 4, hipMemRangeAttributeLastPrefetchLocation, memory, 4096));
        return device;
    };
    FAILS(prefetch(), InvalidValue), EQUAL(place_of(managed[0]), hipInvalidDeviceId);
    sizes[1] = 4096;
    OK(prefetch()), EQUAL(place_of(managed[0]), 0), EQUAL(place_of(managed[1]), hipCpuDeviceId);
}

CASE(streams_add_to_values) {
    const unsigned increment = 0x1000, decrement = 0x1001;
    unsigned* word = on_device<unsigned>(2);
    OK(hipStreamWriteValue32(nullptr, word, 5, increment)), OK(hipStreamWriteValue32(nullptr, word, 7, decrement));
    TRUE(fetch(word, 2) == std::vector({-2u, 0u}));
}

// env: ANYHIP_THREADS=5
CASE(an_execution_context_has_a_share_of_the_device_and_its_own_streams) {
    struct Resource {
        unsigned type, own[23], count, rest[9];
        void* next;
    } all, parts[2], rest, found;
    const int compute_units = 1, invalid_configuration = 915, detached = 916;
    unsigned groups = 2;
    OK(newer("hipDeviceGetDevResource", 0, &all, compute_units));
    EQUAL(all.count, attribute(hipDeviceAttributeMultiprocessorCount));
    OK(newer("hipDevSmResourceSplitByCount", +parts, &groups, &all, &rest, 0, 2));
    EQUAL(groups, 2), EQUAL(parts[1].count, 2), EQUAL(rest.count, all.count - 4);
    unsigned wishes[2][16] = {{all.count}, {1}};
    EQUAL(newer("hipDevSmResourceSplit", nullptr, 2, &all, nullptr, 0, +wishes), invalid_configuration);
    wishes[0][0] = 1, wishes[1][0] = 0;
    OK(newer("hipDevSmResourceSplit", nullptr, 2, &all, nullptr, 0, +wishes)), EQUAL(wishes[1][0], all.count - 1);

    void *description, *context;
    hipStream_t streams[2];
    OK(newer("hipDevResourceGenerateDesc", &description, parts + 1, 1));
    OK(newer("hipGreenCtxCreate", &context, description, 0, 0));
    for (auto& stream : streams) OK(newer("hipExecutionCtxStreamCreate", &stream, context, hipStreamNonBlocking, 0));
    OK(newer("hipStreamGetDevResource", streams[0], &found, compute_units)), EQUAL(found.count, 2);
    unsigned mask[32];
    OK(hipExtStreamGetCUMask(streams[1], 32, mask)), EQUAL(mask[0], 0b1100);

    int* number = pinned();
    hipEvent_t event = new_event();
    Gate gate(streams[1]);
    append<<<1, 1, 0, streams[1]>>>(number, 1);
    OK(newer("hipExecutionCtxRecordEvent", context, event)), FAILS(hipEventQuery(event), NotReady);
    OK(newer("hipExecutionCtxWaitEvent", context, event));
    append<<<1, 1, 0, streams[0]>>>(number, 2);
    gate.open_soon();
    OK(newer("hipExecutionCtxSynchronize", context)), EQUAL(*number, 12);
    OK(newer("hipExecutionCtxDestroy", context));
    EQUAL(hipStreamSynchronize(streams[0]), detached), OK(hipStreamDestroy(streams[0]));
}

// stderr: hipInit: Returned hipSuccess
CASE(identifiers_pools_and_the_log) {
    hipGraph_t graph = get(hipGraphCreate, 0);
    get(hipGraphAddEmptyNode, graph, nullptr, 0);
    unsigned graph_id, executable_id;
    unsigned long long node_id;
    OK(newer("hipGraphGetId", graph, &graph_id));
    OK(newer("hipGraphExecGetId", get(hipGraphInstantiateWithFlags, graph, 0), &executable_id));
    OK(newer("hipGraphNodeGetToolsId", get(hipGraphAddEmptyNode, graph, nullptr, 0), &node_id));
    TRUE(graph_id != executable_id), EQUAL(node_id, (unsigned long long)graph_id << 32 | 1);

    hipMemPoolProps properties{hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
    hipMemPool_t pool = get(hipMemPoolCreate, &properties), found;
    OK(newer("hipMemSetMemPool", &properties.location, properties.allocType, pool));
    OK(newer("hipMemGetMemPool", &found, &properties.location, properties.allocType)), EQUAL(found, pool);
    OK(newer("hipMemGetDefaultMemPool", &found, &properties.location, properties.allocType));
    EQUAL(found, get(hipDeviceGetDefaultMemPool, 0));
    OK(newer("hipInitDevice", 0, hipDeviceScheduleYield, 1)), EQUAL(get(hipGetDeviceFlags), hipDeviceScheduleYield);

    OK(newer("hipExtSetLoggingParams", 3ul, 0ul, 1ul)), OK(newer("hipExtEnableLogging"));
    OK(hipInit(0));
}
