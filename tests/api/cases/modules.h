// Modules, and libraries that are opened at run time.
#include <hip/hip_ext.h>

inline std::vector<char> contents(const char* variable) {
    std::vector<char> bytes(1 << 20);
    FILE* file = std::fopen(getenv(variable), "rb");
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
    std::fclose(file);
    return bytes;
}

// file: CALLBACKS
CASE(a_kernel_calls_functions_of_modules_loaded_before_and_after_its_first_launch) {
    auto load = [] { return get(hipModuleLoad, getenv("CALLBACKS")); };
    auto variable = [](hipModule_t module, const char* name) {
        size_t bytes;
        return get(hipModuleGetGlobal, &bytes, module, name);
    };
    hipModule_t earlier = load(), own = load();
    int* out = on_device(4);
    auto result_with = [&](hipModule_t callee, int offset) {
        OK(hipMemsetD32(variable(callee, "offset"), offset, 1));
        void *function = fetch((void**)variable(callee, "exported")), *arguments[] = {&out, &function};
        OK(hipModuleLaunchKernel(get(hipModuleGetFunction, own, "apply"), 1, 1, 1, 4, 1, 1, 0, 0, arguments, nullptr));
        return fetch(out + 3);
    };
    EQUAL(result_with(own, 10), 13), EQUAL(result_with(earlier, 20), 23);
    OK(hipModuleUnload(earlier));
    EQUAL(result_with(load(), 30), 33), EQUAL(result_with(own, 40), 43);
}

// file: BUNDLE
// file: COMPRESSED
// quiet
CASE(b41_b43_a_module_keeps_its_own_copy_of_a_plain_or_compressed_bundle) {
    for (const char* variable : {"BUNDLE", "COMPRESSED"}) {
        auto image = contents(variable);
        hipModule_t module = get(hipModuleLoadData, image.data());
        std::fill(image.begin(), image.end(), 0xff);

        size_t bytes;
        void* offset = get(hipModuleGetGlobal, &bytes, module, "offset");
        EQUAL(bytes, 4), EQUAL(fetch((int*)offset), 1000);
        OK(hipMemsetD32(offset, 500, 1));

        hipFunction_t scale = get(hipModuleGetFunction, module, "scale"), none;
        EQUAL(get(hipModuleGetFunction, module, "scale"), scale);
        FAILS(hipModuleGetFunction(&none, module, "absent"), NotFound);
        struct {
            int* out;
            char add;
            long long factor;
        } packed{on_device(64), 3, 2};
        void* arguments[] = {&packed.out, &packed.add, &packed.factor};
        OK(hipModuleLaunchKernel(scale, 2, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
        EQUAL(fetch(packed.out + 63), 629);

        packed.factor = 3, bytes = sizeof packed;
        void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                         HIP_LAUNCH_PARAM_END};
        OK(hipModuleLaunchKernel(scale, 2, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
        OK(hipModuleUnload(module));
        EQUAL(fetch(packed.out + 63), 692);
    }
}

// file: BUNDLE
CASE(b40_a_grid_in_work_items) {
    hipModule_t module = get(hipModuleLoad, getenv("BUNDLE"));
    hipFunction_t sizes = get(hipModuleGetFunction, module, "sizes");
    hipEvent_t start = new_event(), stop = new_event();
    int* out = on_device(2);
    void* arguments[] = {&out};
    auto launch = [&](int items) {
        return hipExtModuleLaunchKernel(sizes, items, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr, start, stop);
    };
    OK(launch(128)), TRUE(fetch(out, 2) == std::vector({2, 64}));
    OK(launch(10)), TRUE(fetch(out, 2) == std::vector({1, 10}));
    TRUE(get(hipEventElapsedTime, start, stop) >= 0);
    FAILS(launch(100), InvalidValue);
    FAILS(hipModuleLaunchKernel(sizes, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, arguments), InvalidValue);
    OK(hipModuleUnload(module));
    FAILS(launch(64), InvalidHandle);
}

// file: BARE
// stderr: cannot read "/no/such/module"
// stderr: neither an AMD GPU code object nor an offload bundle
// stderr: damaged
CASE(b44_images_that_cannot_be_loaded) {
    hipModule_t module;
    FAILS(hipModuleLoad(&module, "/no/such/module"), FileNotFound);
    FAILS(hipModuleLoad(&module, "/dev/zero"), InvalidImage);
    FAILS(hipModuleLoadData(&module,
                            "This text is long enough to be mistaken for the header of a bundle or an ELF file."),
          InvalidImage);
    auto image = contents("BARE");
    image[0x36] ^= 0x55;  // The size of a program header.
    FAILS(hipModuleLoadData(&module, image.data()), InvalidImage);
}

// file: BARE
// env: ANYHIP_ARCH=gfx1030
// stderr: only for: gfx1100; set ANYHIP_ARCH
CASE(b44_a_module_for_another_gpu) {
    hipModule_t module;
    FAILS(hipModuleLoad(&module, getenv("BARE")), NoBinaryForGpu);
}

// file: BARE
// stderr: traces_rays
// stderr: image_bvh_intersect_ray
CASE(an_unknown_instruction_fails_only_its_own_kernel) {
    hipModule_t module = get(hipModuleLoad, getenv("BARE"));
    auto launch = [&](const char* name) {
        return hipModuleLaunchKernel(get(hipModuleGetFunction, module, name), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr,
                                     nullptr);
    };
    FAILS(launch("traces_rays"), InvalidDeviceFunction);
    OK(launch("does_nothing"));
    OK(hipDeviceSynchronize());
}

// file: LIBRARY
// quiet
CASE(b42_b45_a_library_is_opened_and_closed_with_its_kernel_pending) {
    int* out = on_device(4);
    for (int time = 0; time < 20; time++) {
        void* library = dlopen(getenv("LIBRARY"), RTLD_LAZY);
        OK(((hipError_t (*)(int*, int))dlsym(library, "launch_scale"))(out, time));
        EQUAL(dlclose(library), 0);
        EQUAL(fetch(out + 3), 1006 + time);
    }
}

// file: MANAGED
CASE(a_modules_managed_variables_start_with_their_values_and_are_shared_with_the_host) {
    hipModule_t module = get(hipModuleLoad, getenv("MANAGED"));
    int* tally;
    size_t bytes;
    OK(hipModuleGetGlobal((void**)&tally, &bytes, module, "tally"));
    EQUAL(bytes, 12), EQUAL(tally[2]++, 7);
    OK(hipModuleLaunchKernel(get(hipModuleGetFunction, module, "raise_tally"), 1, 1, 1, 3, 1, 1, 0, 0, 0, 0));
    OK(hipDeviceSynchronize());
    TRUE(std::vector(tally, tally + 3) == std::vector({1005, 1006, 1008}));
    OK(hipModuleUnload(module));
    EQUAL(get(hipPointerGetAttributes, tally).type, hipMemoryTypeUnregistered);
}

// file: MANAGED
// stderr: the grid [1, 65537, 1] is above the device's
CASE(a_modules_launch_is_held_to_the_grid_that_the_device_reports) {
    hipFunction_t function = get(hipModuleGetFunction, get(hipModuleLoad, getenv("MANAGED")), "raise_tally");
    const unsigned rows = attribute(hipDeviceAttributeMaxGridDimY) + 1;
    FAILS(hipModuleLaunchKernel(function, 1, rows, 1, 1, 1, 1, 0, 0, 0, 0), InvalidValue);
}
