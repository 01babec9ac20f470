// Mistakes give an error and a line that names the cause, and the process lives.
#include <link.h>

// stderr: hipStreamSynchronize: hipErrorContextIsDestroyed: the stream 0x
// stderr: has been destroyed
// stderr: was never created
CASE(stale_and_invented_handles) {
    hipStream_t stream = new_stream();
    hipEvent_t event = new_event();
    OK(hipStreamDestroy(stream)), OK(hipEventDestroy(event));
    hipStream_t successor = new_stream();
    FAILS(hipStreamSynchronize(stream), ContextIsDestroyed);
    FAILS(hipStreamDestroy(stream), ContextIsDestroyed);
    FAILS(hipEventRecord(event, successor), InvalidHandle);
    FAILS(hipEventQuery((hipEvent_t)successor), InvalidHandle);
    FAILS(hipStreamQuery((hipStream_t)&stream), ContextIsDestroyed);
    FAILS(hipGraphLaunch((hipGraphExec_t)0xdead, successor), InvalidValue);
    OK(hipStreamQuery(successor));
}

// stderr: kernel "_Z6appendPii" touched
CASE(a_kernel_that_faults_fails_the_next_synchronisation) {
    int* number = on_device();
    append<<<1, 1>>>((int*)4096, 1);
    OK(hipGetLastError());
    FAILS(hipDeviceSynchronize(), IllegalAddress);
    FAILS(hipMemset(number, 0, 4), IllegalAddress);
    FAILS(hipStreamSynchronize(nullptr), IllegalAddress);
}

// devices: cpu:2
CASE(a_fault_spares_other_devices_and_a_reset_clears_it) {
    append<<<1, 1>>>(nullptr, 1);
    FAILS(hipDeviceSynchronize(), IllegalAddress);
    for (int device : {1, 0}) {
        OK(hipSetDevice(device));
        if (device == 0) OK(hipDeviceReset());
        int* number = on_device();
        append<<<1, 1>>>(number, 2);
        EQUAL(fetch(number), 2);
    }
}

CASE(every_export_survives_null_for_every_argument) {
    // The library's string table holds a name like `anyhip7.hip_4.2.hipMalloc` for each export.
    link_map* library;
    EQUAL(dlinfo(dlopen("libamdhip64.so.7", RTLD_NOW), RTLD_DI_LINKMAP, &library), 0);
    std::map<long, char*> dynamic;
    for (auto* entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        dynamic[entry->d_tag] = (char*)entry->d_un.d_ptr;
    int called = 0;
    for (char* text = dynamic[DT_STRTAB]; text < dynamic[DT_STRTAB] + (size_t)dynamic[DT_STRSZ];
         text += std::strlen(text) + 1) {
        // `hipCreateChannelDesc` returns a structure, through a pointer that the compiler supplies.
        if (std::strncmp(text, "anyhip7.", 8) || std::strstr(text, "hipCreateChannelDesc")) continue;
        const long o = 0;
        TRUE(call_in(7, std::strrchr(text, '.') + 1, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o) !=
             hipErrorUnknown);
        called++;
    }
    TRUE(called > 570);
}
