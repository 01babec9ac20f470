// The three ABIs, in one process.

// A function of `libamdhip64.so.VERSION`, which is called with the parameter types of its arguments.
template <class... Arguments>
int call_in(int version, const char* name, Arguments... arguments) {
    void* library = dlopen(("libamdhip64.so." + std::to_string(version)).c_str(), RTLD_NOW);
    void* function = dlsym(library, name);
    TRUE(library && function);
    return ((int (*)(Arguments...))function)(arguments...);
}

CASE(each_abi_has_its_own_layouts_and_all_share_one_runtime) {
    int *device = on_device(), version;
    for (int abi : {5, 6, 7}) {
        OK(call_in(abi, "hipRuntimeGetVersion", &version)), EQUAL(version / 10000000, abi);
        hipPointerAttribute_t attributes;
        OK(call_in(abi, "hipPointerGetAttributes", &attributes, device));
        EQUAL(attributes.type, abi == 5 ? 1 : 2);
        char old_properties[793] = {};
        old_properties[792] = 'x';
        OK(call_in(abi, "hipGetDeviceProperties", old_properties + 0, 0));
        TRUE(std::string(old_properties + 396) == "gfx1100" && old_properties[792] == 'x');
    }
}

CASE(each_abi_has_its_own_errors) {
    for (int abi : {6, 7}) {
        FAILS(call_in(abi, "hipSetDevice", 99), InvalidDevice);
        OK(call_in(abi, "hipSetDevice", 0));
        EQUAL(call_in(abi, "hipGetLastError"), abi == 7 ? hipErrorInvalidDevice : hipSuccess);
        OK(call_in(abi, "hipGetLastError"));
        EQUAL(call_in(abi, "hipFreeAsync", nullptr, nullptr), abi == 7 ? hipSuccess : hipErrorInvalidValue);
        void* arguments[] = {&abi};
        EQUAL(call_in(abi, "hipLaunchKernel", (void*)dlsym, dim3(1), dim3(1), arguments + 0, size_t(0), nullptr),
              hipErrorInvalidDeviceFunction);
    }
}

// quiet
CASE(functions_are_found_by_name) {
    auto find = [](const char* name, int version, int flags = 0) {
        void* function;
        OK(hipGetProcAddress(name, &function, version, flags, nullptr));
        return function;
    };
    hipDeviceProp_t properties;
    OK(((decltype(&hipGetDeviceProperties))find("hipGetDeviceProperties", 600))(&properties, 0));
    TRUE(std::string(properties.gcnArchName) == "gfx1100");
    TRUE(find("hipGetDeviceProperties", 500) != find("hipGetDeviceProperties", 600));
    EQUAL(find("hipMemcpy", 600, 2), find("hipMemcpy_spt", 600));

    void* function;
    hipDriverProcAddressQueryResult result;
    FAILS(hipGetProcAddress("hipNothing", &function, 600, 0, &result), InvalidValue);
    EQUAL(result, HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    TRUE(std::string(hipGetErrorName(hipErrorNotReady)) == "hipErrorNotReady");
    TRUE(std::string(hipGetErrorString(hipError_t(998))) == "unknown error");
}

// stderr: anyhip: hipGraphicsUnregisterResource: hipErrorNotSupported
CASE(a_call_that_is_not_built_says_so) { FAILS(hipGraphicsUnregisterResource(nullptr), NotSupported); }

// The structures are spelt out, since these headers are HIP 6's.
// file: BUNDLE
CASE(abi_7_libraries_launch_attributes_and_batches) {
    void *library, *owner, *kernels[2], *scale;
    unsigned count;
    const char* name;
    OK(call_in(7, "hipLibraryLoadFromFile", &library, getenv("BUNDLE"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(call_in(7, "hipLibraryGetKernelCount", &count, library)), EQUAL(count, 2);
    OK(call_in(7, "hipLibraryEnumerateKernels", kernels + 0, 2, library));
    OK(call_in(7, "hipLibraryGetKernel", &scale, library, "scale")), TRUE(scale == kernels[0] || scale == kernels[1]);
    OK(call_in(7, "hipKernelGetName", &name, scale)), EQUAL(std::strcmp(name, "scale"), 0);
    OK(call_in(7, "hipKernelGetLibrary", &owner, scale)), EQUAL(owner, library);

    struct {
        unsigned id;
        long long value[8];
    } cooperative{2, {1}};
    struct {
        dim3 grid, block;
        unsigned shared;
        hipStream_t stream;
        void* attributes;
        unsigned count;
    } how{1, 8, 0, nullptr, &cooperative, 1};
    int* out = on_device(8);
    long long add = 0, factor = 1;
    void* arguments[] = {&out, &add, &factor};
    OK(call_in(7, "hipDrvLaunchKernelEx", &how, scale, arguments + 0, nullptr));
    how.grid = 1 << 20;
    FAILS(call_in(7, "hipDrvLaunchKernelEx", &how, scale, arguments + 0, nullptr), CooperativeLaunchTooLarge);
    how.grid = 0;
    FAILS(call_in(7, "hipLaunchKernelExC", &how, (void*)append, arguments + 0), InvalidConfiguration);

    int found[3] = {};
    void *to[] = {found, found + 1}, *from[] = {out + 7, out + 2};
    size_t bytes[] = {4, 28}, failed;
    auto batch = [&] {
        return call_in(7, "hipMemcpyBatchAsync", to + 0, from + 0, bytes + 0, 2ul, nullptr, nullptr, 0ul, &failed,
                       nullptr);
    };
    FAILS(batch(), InvalidValue);
    EQUAL(failed, 1), EQUAL(found[0], 0);
    bytes[1] = 8;
    OK(batch());
    TRUE(std::vector(found, found + 3) == std::vector({1007, 1002, 1003}));

    struct End {
        long long type;
        void* memory;
        size_t row, rows, unused;
    };
    struct {
        End from, to;
        hipExtent extent;
        unsigned order, flags;
    } box{{1, out + 1, 12}, {1, found}, {4, 3, 1}, 1};
    OK(call_in(7, "hipMemcpy3DBatchAsync", 1ul, &box, &failed, 0ul, nullptr));
    TRUE(std::vector(found, found + 3) == std::vector({1001, 1004, 1007}));

    OK(call_in(7, "hipMemsetD2D32", out, 16ul, 5, 8ul, 2ul));
    TRUE(fetch(out, 8) == std::vector({5, 5, 1002, 1003, 5, 5, 1006, 1007}));
    OK(call_in(7, "hipLibraryUnload", library));
}
