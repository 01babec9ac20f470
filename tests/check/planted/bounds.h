// Accesses out of bounds.

CASE(store_one_past_the_end) {
    int* out;
    OK(hipMalloc(&out, 100 * sizeof(int)));  // made
    launch(1, 128, KERNEL {
        if (ID < 100 + BUG) out[ID] = ID;  // finds: out-of-bounds
    });
    OK(hipFree(out));
}

CASE(load_one_past_the_end_of_whole_pages) {
    int *in = zeros(1024), *out = zeros(1024);
    launch(4, 256, KERNEL {
        int next = in[BUG ? ID + 1 : (ID + 1) % 1024];  // finds: out-of-bounds
        out[ID] = next;
    });
}

CASE(load_before_the_start) {
    float *in = zeros<float>(256), *out = zeros<float>(256);
    launch(2, 128, KERNEL {
        if (BUG || ID > 0) out[ID] = in[ID - 1] * 2;  // finds: out-of-bounds
    });
}

CASE(store_of_one_byte_too_many) {
    char* text = zeros<char>(13);
    launch(1, 13 + BUG, KERNEL {
        text[ID] = 'a';  // finds: out-of-bounds
    });
}

CASE(word_that_straddles_the_end) {
    int *in = (int*)zeros<char>(BUG ? 10 : 12), *out = zeros(3);
    launch(1, 3, KERNEL {
        int word = in[ID];  // finds: out-of-bounds
        out[ID] = word;
    });
}

CASE(vector_load_whose_last_part_is_outside) {
    float *in = zeros<float>(255), *out = zeros<float>(64);
    launch(1, 64, KERNEL {
        float4 four = ((float4*)in)[ID];  // finds: out-of-bounds
        out[ID] = four.x + four.y + four.z + (BUG || ID < 63 ? four.w : 0);
    });
}

CASE(scalar_load_past_the_end) {
    int *scales = zeros(3), *out = zeros(256);
    launch(3 + BUG, 64, KERNEL {
        int scale = scales[BX];  // finds: out-of-bounds
        out[ID] = scale * TX;
    });
}

CASE(atomic_in_a_bin_that_is_not_there) {
    int* bins = zeros(10);
    launch(2, 128, KERNEL {
        atomicAdd(&bins[ID % (10 + BUG)], 1);  // finds: out-of-bounds
    });
}

CASE(stride_that_lands_where_the_next_allocation_might_be) {
    int *first = zeros(64), *second = zeros(64);
    launch(1, 64, KERNEL {
        first[ID * (BUG ? 64 : 1)] = second[ID];  // finds: out-of-bounds
    });
}

CASE(stray_load_that_only_steers_a_branch) {
    int *in = zeros(64), *out = zeros(128);
    launch(1, 128, KERNEL {
        if (in[BUG ? ID : ID / 2] != 0) atomicAdd(out, 1);  // finds: out-of-bounds
    });
}

CASE(null_pointer) {
    int* out = BUG ? nullptr : zeros(64);
    launch(1, 64, KERNEL {
        out[ID] = 1;  // finds: out-of-bounds
    });
}

CASE(store_past_pinned_memory) {
    int* pinned;
    OK(hipHostMalloc((void**)&pinned, 50 * sizeof(int), 0));  // made
    launch(1, 50 + BUG, KERNEL {
        pinned[ID] = ID;  // finds: out-of-bounds
    });
    OK(hipHostFree(pinned));
}

CASE(store_past_managed_memory) {
    double* managed;
    OK(hipMallocManaged(&managed, 50 * sizeof(double)));  // made
    launch(1, 50 + BUG, KERNEL {
        managed[ID] = ID;  // finds: out-of-bounds
    });
    failures += managed[49] != 49;
    OK(hipFree(managed));
}

CASE(copy_that_is_too_long) {
    int *memory = zeros(16), host[17] = {};
    OK(hipMemcpy(memory, host, (16 + BUG) * sizeof(int), hipMemcpyHostToDevice));  // finds: out-of-bounds
}

CASE(store_past_shared_memory) {
    int* out = zeros(128);
    launch(1, 128, KERNEL {
        __shared__ int tile[100];
        if (TX < 100 + BUG) tile[TX] = TX;  // finds: lds-out-of-bounds
        __syncthreads();
        out[TX] = tile[TX % 100];
    });
}

CASE(load_past_shared_memory) {
    int* out = zeros(128);
    launch(1, 128, KERNEL {
        __shared__ int tile[128];
        tile[TX] = TX;
        __syncthreads();
        int next = tile[BUG ? TX + 1 : (TX + 1) % 128];  // finds: lds-out-of-bounds
        out[TX] = next;
    });
}

extern __shared__ char dynamic_bytes[];

CASE(dynamic_shared_memory_one_byte_short) {
    char* out = zeros<char>(70);
    auto body = KERNEL {
        dynamic_bytes[TX] = TX;  // finds: lds-out-of-bounds
        __syncthreads();
        out[TX] = dynamic_bytes[TX / 2];
    };
    launch(1, 70, body, 70 - BUG);
}

CASE(store_past_a_private_array) {
    int *in = zeros(64), *out = zeros(64);
    launch(1, 64, KERNEL {
        int table[200] = {};
        table[in[ID] + TX * (BUG ? 5 : 3)] = 1;  // finds: scratch-out-of-bounds
        out[ID] = table[in[ID] + 15];
    });
}

CASE(load_past_a_private_array) {
    int *in = zeros(64), *out = zeros(64);
    launch(1, 64, KERNEL {
        int table[200] = {};
        table[in[ID] + TX] = 1;
        int entry = table[in[ID] + TX * (BUG ? 5 : 3)];  // finds: scratch-out-of-bounds
        out[ID] = entry;
    });
}
