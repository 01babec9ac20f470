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
        TRUE(is_our_gpu(old_properties + 396) && old_properties[792] == 'x');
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
    TRUE(is_our_gpu(properties.gcnArchName));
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
