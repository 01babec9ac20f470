// Arrays, and copies to and from them.

CASE(b51_b53_arrays_are_described_as_they_were_made) {
    hipChannelFormatDesc texel = hipCreateChannelDesc<float4>(), three{8, 8, 8, 0, hipChannelFormatKindSigned}, found;
    hipArray_t array = get(hipMalloc3DArray, &texel, make_hipExtent(5, 0, 3), hipArrayLayered), none;
    HIP_ARRAY3D_DESCRIPTOR description = get(hipArray3DGetDescriptor, array);
    EQUAL(description.Format, HIP_AD_FORMAT_FLOAT), EQUAL(description.NumChannels, 4);
    EQUAL(description.Depth, 3), EQUAL(description.Flags, hipArrayLayered);
    found = get(hipGetChannelDesc, array);
    EQUAL(std::memcmp(&found, &texel, sizeof texel), 0);
    FAILS(hipGetChannelDesc(nullptr, array), InvalidValue);
    FAILS(hipGetChannelDesc(&found, nullptr), InvalidHandle);
    FAILS(hipMallocArray(&none, &three, 4, 4), InvalidValue);
    FAILS(hipMalloc3DArray(&none, &texel, make_hipExtent(5, 0, 3), 0), InvalidValue);
    FAILS(hipMallocArray(&none, &texel, size_t(1) << 40, size_t(1) << 40), InvalidValue);
    OK(hipFreeArray(array));
    FAILS(hipFreeArray(array), ContextIsDestroyed);
}

CASE(b39_an_array_made_in_one_style_is_copied_in_every_other) {
    HIP_ARRAY_DESCRIPTOR description{7, 5, HIP_AD_FORMAT_UNSIGNED_INT16, 2};
    hipArray_t array = get(hipArrayCreate, &description), other = get(hipArrayCreate, &description);
    const size_t row = 7 * 4;
    auto data = pattern(row * 5);
    std::vector<unsigned char> found(8 * 2);
    auto found_from = [&](size_t x, size_t y) {
        bool same =
            !std::memcmp(&found[0], &data[y * row + x], 8) && !std::memcmp(&found[8], &data[(y + 1) * row + x], 8);
        return found.assign(16, 0), same;
    };
    OK(hipMemcpyToArray(array, 0, 0, data.data(), data.size(), hipMemcpyHostToDevice));
    OK(hipMemcpy2DFromArray(found.data(), 8, array, 4, 1, 8, 2, hipMemcpyDeviceToHost));
    TRUE(found_from(4, 1));

    // Positions and widths count texels here, and bytes everywhere else.
    hipMemcpy3DParms box{array, {3, 2, 0}, {}, nullptr, {}, {found.data(), 8, 8, 2}, {2, 2, 1}, hipMemcpyDeviceToHost};
    OK(hipMemcpy3D(&box));
    TRUE(found_from(12, 2));

    OK(hipMemcpy2DArrayToArray(other, 20, 3, array, 8, 0, 8, 2, hipMemcpyDeviceToDevice));
    hip_Memcpy2D copy{20, 3, hipMemoryTypeArray, nullptr,      nullptr, other,   0,
                      0,  0, hipMemoryTypeHost,  found.data(), nullptr, nullptr, 8,
                      8,  2};
    OK(hipMemcpyParam2D(&copy));
    TRUE(found_from(8, 0));

    FAILS(hipMemcpy2DToArray(array, 24, 0, data.data(), 8, 8, 1, hipMemcpyHostToDevice), InvalidValue);
    FAILS(hipMemcpy2DToArray(array, 0, 4, data.data(), 8, 8, 2, hipMemcpyHostToDevice), InvalidValue);
    FAILS(hipMemcpyAtoH(data.data(), array, 4, data.size()), InvalidValue);
}

CASE(a_run_of_bytes_goes_on_from_one_row_of_an_array_to_the_next) {
    hipChannelFormatDesc texel = hipCreateChannelDesc<char>();
    hipArray_t array = get(hipMallocArray, &texel, 7, 5, 0);
    auto data = pattern(35), wanted = data, found = data;
    OK(hipMemcpyToArray(array, 0, 0, data.data(), 35, hipMemcpyHostToDevice));
    OK(hipMemcpyToArray(array, 5, 1, data.data(), 19, hipMemcpyHostToDevice));
    std::memcpy(&wanted[12], data.data(), 19);
    OK(hipMemcpy2DFromArray(found.data(), 7, array, 0, 0, 7, 5, hipMemcpyDeviceToHost));
    TRUE(found == wanted);
    FAILS(hipMemcpyFromArray(found.data(), array, 5, 1, 24, hipMemcpyDeviceToHost), InvalidValue);
}

// stderr: that are left of the array's row
CASE(driver_style_linear_copies_stay_in_an_arrays_first_row) {
    hipChannelFormatDesc channels = hipCreateChannelDesc<int>();
    hipArray_t array;
    int row[5] = {};
    OK(hipMallocArray(&array, &channels, 4, 2));
    OK(hipMemcpyHtoA(array, 0, row, 16));
    FAILS(hipMemcpyHtoA(array, 0, row, 20), InvalidValue), FAILS(hipMemcpyAtoH(row, array, 4, 16), InvalidValue);
}

CASE(an_array_is_a_type_of_memory) {
    hipChannelFormatDesc channels = hipCreateChannelDesc<int>();
    hipArray_t array;
    unsigned type;
    OK(hipMallocArray(&array, &channels, 4));
    OK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, array)), EQUAL(type, hipMemoryTypeArray);
}
