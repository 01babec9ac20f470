// Copies and fills.

CASE(b32_pointers_decide_the_direction) {
    int value = 5, *device = on_device();
    FAILS(hipMemcpy(device, &value, 4, hipMemcpyKind(77)), InvalidMemcpyDirection);
    OK(hipMemcpy(device, &value, 4, hipMemcpyDeviceToHost));
    int* copy = on_device();
    OK(hipMemcpy(copy, device, 4, hipMemcpyDeviceToDeviceNoCU));
    EQUAL(fetch(copy), 5);
}

// stderr: 9 bytes at
// stderr: run past the end of the 8 allocated at
CASE(b33_empty_and_overlong_copies_and_fills) {
    char local[16], *device = on_device<char>(8);
    OK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyDefault));
    OK(hipMemset(nullptr, 0, 0));
    FAILS(hipMemcpy(device, local, 9, hipMemcpyDefault), InvalidValue);
    FAILS(hipMemcpy(local, device + 1, 8, hipMemcpyDefault), InvalidValue);
    FAILS(hipMemcpy(local, device, ~size_t(0), hipMemcpyDefault), InvalidValue);
    FAILS(hipMemset(device + 7, 0, 2), InvalidValue);
    FAILS(hipMemsetD32(device, 0, size_t(1) << 62), InvalidValue);
    FAILS(hipMemset(local, 0, 1), InvalidValue);
    OK(hipFree(device));
    FAILS(hipMemcpy(device, local, 8, hipMemcpyHostToDevice), InvalidValue);
}

CASE(b34_b35_when_a_copy_is_done_with_host_memory) {
    hipStream_t stream = new_stream(hipStreamNonBlocking);
    int *device = on_device(), *other = on_device(), *host = pinned(), pageable = 4;
    Gate(stream).open_soon();
    OK(hipMemcpyAsync(device, &pageable, 4, hipMemcpyHostToDevice, stream));
    pageable = 9;
    append<<<1, 1, 0, stream>>>(device, 2);
    OK(hipMemcpyAsync(&pageable, device, 4, hipMemcpyDeviceToHost, stream));
    EQUAL(pageable, 42);

    Gate(stream).open_soon();
    append<<<1, 1, 0, stream>>>(device, 1);
    OK(hipMemcpyWithStream(host, device, 4, hipMemcpyDeviceToHost, stream));
    EQUAL(*host, 421);

    Gate gate(nullptr);
    OK(hipMemcpy(other, device, 4, hipMemcpyDeviceToDevice));
    OK(hipMemcpyAsync(device, host, 4, hipMemcpyHostToDevice));
    gate.open();
    EQUAL(fetch(other), 421);
}

CASE(b36_a_fill_returns_early_only_where_the_host_cannot_tell) {
    int *device = on_device(), *host = pinned();
    Gate gate(nullptr);
    OK(hipMemset(device, 1, 4));
    gate.open_soon();
    OK(hipMemset(host, 2, 4));
    EQUAL(*host, 0x02020202);
    EQUAL(fetch(device), 0x01010101);
}

CASE(b37_fills_count_elements_and_are_exact) {
    const unsigned char element[] = {0x11, 0x22, 0x33, 0x44};
    unsigned char* device = on_device<unsigned char>(256);
    for (int size : {1, 2, 4})
        for (int offset = 0; offset < 16; offset++) {
            int count = 1 + offset * 3;
            OK(hipMemsetD8Async(device, 0, 256, nullptr));
            if (size == 1) OK(hipMemsetD8(device + offset, 0x11, count));
            if (size == 2) OK(hipMemsetD16Async(device + offset, 0x2211, count, nullptr));
            if (size == 4) OK(hipMemsetD32(device + offset, 0x44332211, count));
            std::vector<unsigned char> wanted(256);
            for (int i = 0; i < count * size; i++) wanted[offset + i] = element[i % size];
            TRUE(fetch(device, 256) == wanted);
        }
}

CASE(b39_rectangles_between_every_kind_of_memory) {
    const size_t bytes = 40 * 8;
    auto data = pattern(bytes);
    std::vector<unsigned char> pageable[2] = {data, data}, wanted(bytes);
    for (int y = 0; y < 3; y++) std::memcpy(&wanted[(4 + y) * 32 + 5], &data[(1 + y) * 40 + 2], 7);
    auto kinds = [&](int end) {
        return std::vector{pageable[end].data(), pinned<unsigned char>(bytes), on_device<unsigned char>(bytes)};
    };
    auto sources = kinds(0), destinations = kinds(1);
    for (int from = 0; from < 3; from++)
        for (int to = 0; to < 3; to++) {
            OK(hipMemcpy(sources[from], data.data(), bytes, hipMemcpyDefault));
            OK(hipMemcpy(destinations[to], std::vector<char>(bytes).data(), bytes, hipMemcpyDefault));
            auto type = [](int kind) { return kind == 2 ? hipMemoryTypeDevice : hipMemoryTypeHost; };
            hip_Memcpy2D copy{2, 1,        type(from),       sources[from],    sources[from], nullptr, 40, 5,
                              4, type(to), destinations[to], destinations[to], nullptr,       32,      7,  3};
            OK(hipMemcpyParam2D(&copy));
            TRUE(fetch(destinations[to], bytes) == wanted);
        }
    FAILS(hipMemcpy2D(destinations[2], 6, sources[0], 40, 7, 3, hipMemcpyDefault), InvalidPitchValue);
    FAILS(hipMemcpy2D(destinations[2], 160, sources[0], 40, 7, 3, hipMemcpyDefault), InvalidValue);
    FAILS(hipMemcpy2D(destinations[2], size_t(1) << 63, sources[0], 40, 7, 3, hipMemcpyDefault), InvalidValue);
}

CASE(boxes_are_copied_and_filled) {
    hipPitchedPtr device = get(hipMalloc3D, make_hipExtent(20, 6, 5));
    auto data = pattern(10 * 4 * 3);
    OK(hipMemset3D(device, 7, make_hipExtent(20, 6, 5)));
    OK(hipMemset2DAsync(device.ptr, device.pitch, 9, 2, 3, nullptr));
    hipMemcpy3DParms copy{nullptr, {1, 1, 1}, {data.data(), 10, 10, 4}, nullptr, {4, 2, 3},
                          device,  {9, 3, 2}, hipMemcpyHostToDevice};
    OK(hipMemcpy3D(&copy));

    std::vector<unsigned char> all(20 * 6 * 5);
    OK(hipMemcpy2D(all.data(), 20, device.ptr, device.pitch, 20, 30, hipMemcpyDeviceToHost));
    for (int i = 0; i < 20 * 6 * 5; i++) {
        unsigned x = i % 20, y = i / 20 % 6, z = i / 120;
        bool copied = x - 4 < 9 && y - 2 < 3 && z - 3 < 2, filled = x < 2 && y < 3 && z == 0;
        EQUAL(all[i], copied ? data[(z - 2) * 40 + (y - 1) * 10 + x - 3] : filled ? 9 : 7);
    }
    copy.dstPos.z = 4;
    FAILS(hipMemcpy3D(&copy), InvalidValue);
}
