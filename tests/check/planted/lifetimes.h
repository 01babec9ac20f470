// Memory that is used at the wrong time, or from the wrong side.

CASE(store_after_free) {
    int* out;
    OK(hipMalloc(&out, 256));   // made
    if (BUG) OK(hipFree(out));  // freed
    launch(1, 64, KERNEL {
        out[ID] = 1;  // finds: use-after-free
    });
    if (!BUG) OK(hipFree(out));
}

CASE(load_after_free_and_a_new_allocation_of_the_same_size) {
    int *out = zeros(64), *old;
    OK(hipMalloc(&old, 256));  // made
    OK(hipFree(old));          // freed
    int *fresh = zeros(64), *in = BUG ? old : fresh;
    launch(1, 64, KERNEL {
        int value = in[ID];  // finds: use-after-free
        out[ID] = value;
    });
}

CASE(store_after_a_free_in_stream_order) {
    int* out;
    OK(hipMallocAsync((void**)&out, 256, nullptr));  // made
    if (BUG) OK(hipFreeAsync(out, nullptr));         // freed
    auto body = KERNEL {
        out[ID] = 1;  // finds: use-after-free
    };
    kernel<<<1, 64>>>(body);
    if (!BUG) OK(hipFreeAsync(out, nullptr));
    OK(hipDeviceSynchronize());
}

CASE(copy_from_freed_memory) {
    int *memory, host[4] = {};
    OK(hipMalloc(&memory, sizeof host));  // made
    OK(hipMemset(memory, 0, sizeof host));
    if (BUG) OK(hipFree(memory));                                     // freed
    OK(hipMemcpy(host, memory, sizeof host, hipMemcpyDeviceToHost));  // finds: use-after-free
    if (!BUG) OK(hipFree(memory));
}

CASE(kernel_reads_a_vector_of_the_hosts) {
    std::vector<int> host(64, 7);
    int *in = BUG ? host.data() : zeros(64), *out = zeros(64);
    launch(1, 64, KERNEL {
        int value = in[ID];  // finds: host-pointer
        out[ID] = value;
    });
}

CASE(kernel_writes_the_hosts_stack) {
    int result = 0, *out = BUG ? &result : zeros(1);
    launch(1, 1, KERNEL {
        *out = 42;  // finds: host-pointer
    });
}

CASE(kernel_writes_memory_that_is_no_longer_registered) {
    std::vector<int> host(4096);
    int* out = host.data();
    OK(hipHostRegister(out, 4096 * sizeof(int), 0));
    if (BUG) OK(hipHostUnregister(out));
    launch(1, 64, KERNEL {
        out[ID] = 1;  // finds: host-pointer
    });
    if (!BUG) OK(hipHostUnregister(out));
}

CASE(host_reads_device_memory) {
    int *memory, host = 1;
    OK(hipMalloc(&memory, 4));  // made
    OK(hipMemset(memory, 0, 4));
    OK(hipMemcpy(&host, memory, 4, hipMemcpyDeviceToHost));
    failures += *(volatile int*)(BUG ? memory : &host);  // finds: device-pointer
    OK(hipFree(memory));
}

CASE(host_writes_device_memory) {
    int* memory;
    OK(BUG ? hipMalloc(&memory, 256) : hipMallocManaged(&memory, 256));
    *(volatile int*)&memory[5] = 1;  // finds: device-pointer
    OK(hipFree(memory));
}

CASE(another_devices_memory_without_peer_access) {
    int* theirs = zeros(64);
    OK(hipSetDevice(1));
    if (!BUG) OK(hipDeviceEnablePeerAccess(0, 0));
    launch(1, 64, KERNEL {
        theirs[ID] = 1;  // finds: peer-access
    });
}

CASE(peer_access_in_the_wrong_direction) {
    int* theirs = zeros(64);
    OK(hipSetDevice(BUG ? 0 : 1));
    OK(hipDeviceEnablePeerAccess(BUG ? 1 : 0, 0));
    OK(hipSetDevice(1));
    int* out = zeros(64);
    launch(1, 64, KERNEL {
        int value = theirs[ID];  // finds: peer-access
        out[ID] = value;
    });
}

CASE(leak_of_device_memory) {
    for (int round = 0; round < 3; round++) {
        void* memory;
        OK(hipMalloc(&memory, 1000));  // finds: leak
        if (!BUG) OK(hipFree(memory));
    }
}

CASE(leak_of_pinned_memory) {
    void* memory;
    OK(hipHostMalloc(&memory, 1000, 0));  // finds: leak
    if (!BUG) OK(hipHostFree(memory));
}

CASE(double_free) {
    void* memory;
    OK(hipMalloc(&memory, 1000));  // made
    OK(hipFree(memory));           // freed
    zeros<char>(1000);
    OK(hipFree(BUG ? memory : nullptr));  // finds: double-free
}

CASE(free_of_an_interior_pointer) {
    char* memory;
    OK(hipMalloc(&memory, 1000));        // made
    OK(hipFree(memory + BUG * 256));  // finds: interior-free
}

CASE(free_of_the_hosts_memory) {
    std::vector<int> host(4);
    OK(hipFree(BUG ? host.data() : nullptr));  // finds: invalid-free
}
