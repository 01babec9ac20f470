// Uses of global memory that was never written.

CASE(copy_of_what_was_never_written) {
    int *in, *out = unwritten(64);
    OK(hipMalloc(&in, 256));  // made
    if (!BUG) OK(hipMemset(in, 0, 256));
    launch(1, 64, KERNEL {
        int value = in[ID];  // finds: uninitialised
        out[ID] = value;
    });
    OK(hipFree(in));
}

CASE(fill_of_elements_in_place_of_bytes) {
    float* sums = unwritten<float>(200);
    OK(hipMemset(sums, 0, BUG ? 200 : 200 * sizeof(float)));
    launch(1, 200, KERNEL {
        sums[ID] += 1;  // finds: uninitialised
    });
}

CASE(counter_that_was_not_zeroed) {
    int* count = BUG ? unwritten(1) : zeros(1);
    launch(2, 64, KERNEL {
        atomicAdd(count + TX / 64, 1);  // finds: uninitialised
    });
}

CASE(kernel_that_leaves_out_the_last_element) {
    short *middle = unwritten<short>(130), *out = unwritten<short>(130);
    launch(1, 130 - BUG, KERNEL { middle[ID] = ID; });
    launch(1, 130, KERNEL {
        out[ID] = middle[ID] + 1;  // finds: uninitialised
    });
}

CASE(copy_on_the_device_does_not_make_it_written) {
    int *first = unwritten(64), *second = unwritten(64), *out = unwritten(64);
    OK(hipMemset(first, 0, BUG ? 250 : 256));
    OK(hipMemcpy(second, first, 256, hipMemcpyDeviceToDevice));
    launch(1, 64, KERNEL {
        out[ID] = second[ID] * 3;  // finds: uninitialised
    });
}

CASE(padding_of_a_pitched_image) {
    int *image = unwritten(4 * 32), *out = unwritten(128);
    OK(hipMemset2D(image, 128, 0, 80, 4));
    launch(4, 32, KERNEL {
        int pixel = image[ID];  // finds: uninitialised
        asm volatile("" ::: "memory");
        out[ID] = TX < (BUG ? 21 : 20) ? pixel : 0;
    });
}

struct alignas(16) Four {
    float x, y, z, w;
};

CASE(tile_staged_in_shared_memory) {
    Four* in = unwritten<Four>(128);
    float* out = unwritten<float>(128);
    OK(hipMemset(in, 0, 100 * sizeof(Four)));
    launch(1, 128, KERNEL {
        __shared__ Four tile[128];
        tile[127 - TX] = in[TX];  // finds: uninitialised
        __syncthreads();
        if (TX >= 28 - BUG) out[TX] = tile[TX].x + tile[TX].y + tile[TX].z + tile[TX].w;
    });
}

struct alignas(16) Padded {
    int key, spare;
    double value;
};

CASE(member_that_was_never_set) {
    Padded *in = unwritten<Padded>(64), *out = unwritten<Padded>(64);
    launch(1, 64, KERNEL { in[ID].key = ID, in[ID].value = 1; });
    launch(1, 64, KERNEL {
        Padded record = in[ID];  // finds: uninitialised
        if (BUG) record.spare *= 3;
        out[ID] = record;
    });
}
