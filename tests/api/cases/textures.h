// Textures and surfaces, read through HIP's device library.

// What `function` gives on the device for each number below `count`.
template <class T, class Function>
__global__ void tabulate_kernel(T* out, int count, Function function) {
    int i = blockIdx.x * 64 + threadIdx.x;
    if (i < count) out[i] = function(i);
}

template <class T, class Function>
std::vector<T> tabulate(int count, Function function) {
    T* out = on_device<T>(count);
    tabulate_kernel<<<(count + 63) / 64, 64>>>(out, count, function);
    OK(hipGetLastError());
    return fetch(out, count);
}

template <class T>
bool same_bytes(const std::vector<T>& found, const void* wanted) {
    return !std::memcmp(found.data(), wanted, found.size() * sizeof(T));
}

inline std::vector<float> counting(size_t count, float first = 0) {
    std::vector<float> values(count);
    for (float& value : values) value = first++;
    return values;
}

inline void fill_array(hipArray_t array, const void* texels) {
    hipChannelFormatDesc texel;
    hipExtent size;
    OK(hipArrayGetInfo(&texel, &size, nullptr, array));
    size = {size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1)};
    hipPitchedPtr from{(void*)texels, size.width * (texel.x + texel.y + texel.z + texel.w) / 8, size.width, size.height};
    hipMemcpy3DParms copy{nullptr, {}, from, array, {}, {}, size, hipMemcpyHostToDevice};
    OK(hipMemcpy3D(&copy));
}

template <class T>
hipResourceDesc array_of(hipExtent size, unsigned flags, const void* texels) {
    hipChannelFormatDesc texel = hipCreateChannelDesc<T>();
    hipResourceDesc resource{hipResourceTypeArray};
    resource.res.array.array = get(hipMalloc3DArray, &texel, size, flags);
    fill_array(resource.res.array.array, texels);
    return resource;
}

inline hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc reading = {}) {
    return get(hipCreateTextureObject, &resource, &reading, nullptr);
}

template <class T>
void every_texel_of_a_volume_and_of_layers() {
    auto texels = pattern(7 * 5 * 3 * sizeof(T));
    auto volume = texture_of(array_of<T>({7, 5, 3}, 0, texels.data()));
    auto layers = texture_of(array_of<T>({7, 5, 3}, hipArrayLayered, texels.data()));
    auto found = tabulate<T>(2 * 105, [=] __device__(int i) {
        int x = i % 7, y = i / 7 % 5, z = i / 35;
        return z < 3 ? tex3D<T>(volume, x, y, z) : tex2DLayered<T>(layers, x, y, z - 3);
    });
    texels.insert(texels.end(), texels.begin(), texels.end());
    TRUE(same_bytes(found, texels.data()));
}

CASE(b51_volumes_and_layers_of_four_channels_give_every_texel) {
    every_texel_of_a_volume_and_of_layers<float4>();
    every_texel_of_a_volume_and_of_layers<uchar4>();
}

CASE(b52_a_pitched_texture_is_the_programs_own_memory) {
    const size_t pitch = 768, stride = pitch / sizeof(float);
    float* memory = on_device<float>(3 * stride);
    hipResourceDesc resource{hipResourceTypePitch2D};
    resource.res.pitch2D = {memory, hipCreateChannelDesc<float>(), 100, 3, pitch};
    auto texture = texture_of(resource);
    OK(hipMemcpy(memory, counting(3 * stride).data(), 3 * pitch, hipMemcpyHostToDevice));
    auto found = tabulate<float>(303, [=] __device__(int i) { return tex2D<float>(texture, i % 101, i / 101); });
    for (int i = 0; i < 303; i++) EQUAL(found[i], i / 101 * stride + std::min(i % 101, 99));
    EQUAL(get(hipGetTextureObjectResourceDesc, texture).res.pitch2D.pitchInBytes, pitch);

    hipTextureDesc reading{};
    hipTextureObject_t none;
    EQUAL(attribute(hipDeviceAttributeTextureAlignment), 256);
    EQUAL(attribute(hipDeviceAttributeTexturePitchAlignment), 256);
    resource.res.pitch2D.pitchInBytes = 400;
    FAILS(hipCreateTextureObject(&none, &resource, &reading, nullptr), InvalidValue);
    resource.res.pitch2D.pitchInBytes = 512, resource.res.pitch2D.devPtr = memory + 1;
    FAILS(hipCreateTextureObject(&none, &resource, &reading, nullptr), InvalidValue);
    OK(hipDestroyTextureObject(texture));
    FAILS(hipDestroyTextureObject(texture), InvalidValue);
}

CASE(linear_memory_is_converted_and_reads_zero_past_its_end) {
    auto bytes = pattern(400);
    auto* memory = on_device<unsigned char>(400);
    OK(hipMemcpy(memory, bytes.data(), 400, hipMemcpyHostToDevice));
    auto first_channels = [&](hipChannelFormatDesc texel) {
        hipResourceDesc resource{hipResourceTypeLinear};
        resource.res.linear = {memory, texel, 400};
        auto texture = texture_of(resource, {.readMode = hipReadModeNormalizedFloat});
        return tabulate<float>(101, [=] __device__(int i) { return tex1Dfetch<float>(texture, i); });
    };
    auto plain = first_channels(hipCreateChannelDesc<uchar4>()), shorts = first_channels(hipCreateChannelDesc<short2>());
    for (int i = 0; i < 100; i++) {
        TRUE(plain[i] == bytes[4 * i] / 255.0f);
        TRUE(shorts[i] == std::max(short(bytes[4 * i] | bytes[4 * i + 1] << 8) / 32767.0f, -1.0f));
    }
    TRUE(plain[100] == 0 && shorts[100] == 0);

    auto curved = texture_of(array_of<uchar4>({100, 0, 0}, 0, bytes.data()),
                             {.readMode = hipReadModeNormalizedFloat, .sRGB = 1});
    auto found = tabulate<float4>(100, [=] __device__(int i) { return tex1D<float4>(curved, i); });
    hipResourceDesc resource{hipResourceTypeLinear};
    resource.res.linear = {memory, hipCreateChannelDesc<uchar4>(), 400};
    auto linear = texture_of(resource, {.readMode = hipReadModeNormalizedFloat, .sRGB = 1});
    auto fetched = tabulate<float4>(100, [=] __device__(int i) { return tex1Dfetch<float4>(linear, i); });
    auto sampled = tabulate<float4>(100, [=] __device__(int i) { return tex1D<float4>(linear, i); });
    for (int i = 0; i < 100; i++) {
        double x = plain[i], wanted = x <= 0.04045 ? x / 12.92 : std::pow((x + 0.055) / 1.055, 2.4);
        TRUE(std::abs(found[i].x - wanted) < 1e-6 && found[i].w == bytes[4 * i + 3] / 255.0f);
        TRUE(fetched[i] == found[i] && sampled[i] == found[i]);
    }
}

CASE(each_address_mode_works_with_each_filter) {
    auto line = array_of<float>({5, 0, 0}, 0, counting(5, 1).data());
    for (auto mode : {hipAddressModeWrap, hipAddressModeClamp, hipAddressModeMirror, hipAddressModeBorder}) {
        auto texel = [&](int i) {
            int turn = (i % 10 + 10) % 10;
            const int choices[] = {turn % 5, std::min(std::max(i, 0), 4), std::min(turn, 9 - turn), i >= 0 && i < 5 ? i : -1};
            return choices[mode] + 1;
        };
        for (auto filter : {hipFilterModePoint, hipFilterModeLinear}) {
            auto texture = texture_of(line, {.addressMode = {mode}, .filterMode = filter, .normalizedCoords = 1});
            auto found = tabulate<float>(24, [=] __device__(int i) { return tex1D<float>(texture, (i - 11.25f) / 5); });
            for (int i = 0; i < 24; i++) {
                float between = 0.75f * texel(i - 12) + 0.25f * texel(i - 11);
                TRUE(found[i] == (filter == hipFilterModePoint ? texel(i - 12) : between));
            }
        }
    }
}

CASE(a_direction_chooses_a_face_of_a_cube) {
    auto cubes = texture_of(array_of<float>({2, 2, 12}, hipArrayCubemap | hipArrayLayered, counting(48).data()));
    // Each of these points to the second texel of a face's first row.
    auto found = tabulate<float>(12, [=] __device__(int i) {
        const float3 towards[] = {{2, 1, -1}, {-2, 1, 1}, {1, 2, -1}, {1, -2, 1}, {1, 1, 2}, {-1, 1, -2}};
        return texCubemapLayered<float>(cubes, towards[i % 6].x, towards[i % 6].y, towards[i % 6].z, i / 6);
    });
    for (int i = 0; i < 12; i++) EQUAL(found[i], 4 * i + 1);
}

CASE(a_mipmapped_array_is_sampled_between_its_levels) {
    hipChannelFormatDesc texel = hipCreateChannelDesc<float>();
    hipResourceDesc resource{hipResourceTypeMipmappedArray};
    auto mipmap = resource.res.mipmap.mipmap = get(hipMallocMipmappedArray, &texel, make_hipExtent(140, 6, 0), 3, 0);
    for (int level = 0; level < 3; level++) {
        fill_array(get(hipGetMipmappedArrayLevel, mipmap, level), counting(840, 1000 * level).data());
    }
    hipArray_t none;
    FAILS(hipGetMipmappedArrayLevel(&none, mipmap, 3), InvalidValue);
    auto texture = texture_of(resource, {.normalizedCoords = 1, .mipmapFilterMode = hipFilterModeLinear});
    auto found = tabulate<float>(6, [=] __device__(int i) { return tex2DLod<float>(texture, 0.999f, 0.99f, i / 2.0f); });
    // gfx90a has no instruction that takes a level.
    const float last[] = {839, 1209, 2034, 2034};
    bool has_levels = std::strncmp(get(hipGetDeviceProperties, 0).gcnArchName, "gfx90a", 6);
    for (int i = 0; i < 6 && has_levels; i++) TRUE(found[i] == (last[i / 2] + last[(i + 1) / 2]) / 2);
    OK(hipFreeMipmappedArray(mipmap));
    FAILS(hipFreeMipmappedArray(mipmap), InvalidValue);
}

CASE(a_surface_is_written_and_read_but_not_past_its_edges) {
    auto texels = pattern(9 * 4 * sizeof(short2));
    auto resource = array_of<short2>({9, 4, 0}, hipArraySurfaceLoadStore, texels.data());
    hipSurfaceObject_t surface = get(hipCreateSurfaceObject, &resource);
    auto before = tabulate<short2>(50, [=] __device__(int i) {
        short2 old;
        surf2Dread(&old, surface, i % 10 * sizeof old, i / 10);
        surf2Dwrite(short2(i, -i), surface, i % 10 * sizeof old, i / 10);
        return old;
    });
    short2 after[4][9];
    OK(hipMemcpy2DFromArray(after, 36, resource.res.array.array, 0, 0, 36, 4, hipMemcpyDeviceToHost));
    for (int i = 0; i < 50; i++) {
        int x = i % 10, y = i / 10;
        if (x == 9 || y == 4) TRUE(before[i] == short2(0, 0));
        else TRUE(!std::memcmp(&before[i], &texels[4 * (9 * y + x)], 4) && after[y][x] == short2(i, -i));
    }
    FAILS(hipDestroyTextureObject((hipTextureObject_t)surface), InvalidValue);
    OK(hipDestroySurfaceObject(surface));
}

texture<float, 2, hipReadModeElementType> bound_plane;
texture<int, 1, hipReadModeElementType> bound_row;

CASE(binding_a_reference_reaches_the_devices_copy_of_it) {
    for (float first : {0, 100}) {
        hipArray_t array = array_of<float>({3, 2, 0}, 0, counting(6, first).data()).res.array.array;
        OK(hipBindTextureToArray(bound_plane, array));
        auto found = tabulate<float>(6, [] __device__(int i) { return tex2D(bound_plane, i % 3, i / 3); });
        TRUE(found == counting(6, first));
        EQUAL(get(hipTexRefGetArray, &bound_plane), array);
    }
    OK(hipUnbindTexture(bound_plane));

    int* memory = on_device(8);
    OK(hipMemsetD32(memory + 3, 7, 1));
    size_t offset;
    FAILS(hipBindTexture(nullptr, bound_row, memory + 3, 20), InvalidValue);
    OK(hipBindTexture(&offset, bound_row, memory + 3, 20));
    EQUAL(tabulate<int>(1, [=] __device__(int) { return tex1Dfetch(bound_row, offset / 4); })[0], 7);
}
