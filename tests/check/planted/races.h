// Races for want of a barrier or an atomic.

CASE(shared_load_of_what_a_later_wave_stores) {
    int* out = zeros(256);
    launch(2, 128, KERNEL {
        __shared__ int tile[128];
        tile[TX] = TX + 1;  // with
        if (!BUG) __syncthreads();
        int other = tile[127 - TX];  // finds: lds-race
        out[ID] = other;
    });
}

CASE(shared_broadcast_from_the_first_wave) {
    int *in = zeros(1), *out = zeros(128);
    launch(1, 128, KERNEL {
        __shared__ int value[2];
        if (TX == 0) value[in[0]] = 7;  // with
        if (!BUG) __syncthreads();
        int seen = value[in[0]];  // finds: lds-race
        out[ID] = seen;
    });
}

CASE(shared_tile_reused_without_a_second_barrier) {
    int *in = zeros(1), *out = zeros(128);
    launch(1, 128, KERNEL {
        __shared__ int tile[128];
        int sum = 0;
        for (int round = 0; round < in[0] + 4; round++) {
            tile[TX] = TX * round;  // with
            __syncthreads();
            sum += tile[(TX + 64) % 128];  // finds: lds-race
            if (!BUG) __syncthreads();
        }
        out[ID] = sum;
    });
}

CASE(reduction_that_takes_a_wave_to_be_too_wide) {
    int* out = zeros(1);
    launch(1, 256, KERNEL {
        __shared__ int sums[256];
        sums[TX] = TX;
        __syncthreads();
        if (TX < 128) sums[TX] += sums[TX + 128];  // with
        if (!BUG) __syncthreads();
        if (TX < 64) atomicAdd(out, sums[TX + 64]);  // finds: lds-race
    });
}

CASE(shared_stores_of_different_values) {
    int* out = zeros(128);
    launch(1, 128, KERNEL {
        __shared__ int winner[2];
        if (TX % 64 == 0) winner[BUG ? out[TX] : TX / 64] = TX;  // finds: lds-race
        __syncthreads();
        out[ID] = winner[0];
    });
}

CASE(shared_bytes_of_one_word) {
    char* out = zeros<char>(128);
    launch(1, 128, KERNEL {
        __shared__ char marks[4];
        if (TX % 64 == 0) marks[BUG ? out[TX] : TX / 64] = TX;  // finds: lds-race
        __syncthreads();
        out[ID] = marks[TX % 2];
    });
}

CASE(shared_histogram_read_before_all_have_counted) {
    int* out = zeros(16);
    launch(1, 128, KERNEL {
        __shared__ int bins[16];
        if (TX < 16) bins[TX] = 0;
        __syncthreads();
        atomicAdd(&bins[TX % 16], 1);  // with
        if (!BUG) __syncthreads();
        if (TX >= 112) out[TX - 112] = bins[TX % 16];  // finds: lds-race
    });
}

CASE(shared_histogram_zeroed_while_others_count) {
    int* out = zeros(16);
    launch(1, 128, KERNEL {
        __shared__ int bins[16];
        if (TX < 16) bins[TX] = 0;  // with
        if (!BUG) __syncthreads();
        atomicAdd(&bins[TX % 16], 1);  // finds: lds-race
        __syncthreads();
        if (TX < 16) out[TX] = bins[TX];
    });
}

CASE(sum_without_an_atomic) {
    int* sum = zeros(1);
    launch(8, 64, KERNEL {
        if (TX == 0 && BUG) *sum += BX + 1;  // finds: race
        if (TX == 0 && !BUG) atomicAdd(sum, BX + 1);
    });
}

CASE(workgroups_store_to_the_same_place) {
    int* out = zeros(256);
    launch(4, 64, KERNEL {
        out[BUG ? TX : ID] = BX;  // finds: race
    });
}

CASE(flag_that_all_may_set_but_not_to_different_values) {
    int* found = zeros(1);
    launch(16, 128, KERNEL {
        if (TX % 64 == 3) *found = BUG ? ID : 1;  // finds: race
    });
}

CASE(stencil_in_place_reading_ahead) {
    float *in = zeros<float>(257), *out = BUG ? in : zeros<float>(256);
    launch(8, 32, KERNEL {
        float next = in[ID + 1];  // with
        out[ID] = next + 1;       // finds: race
    });
}

CASE(stencil_in_place_reading_behind) {
    float *in = zeros<float>(257), *out = BUG ? in : zeros<float>(257);
    launch(8, 32, KERNEL {
        float last = in[ID];     // finds: race
        out[ID + 1] = last + 1;  // with
    });
}

CASE(global_exchange_within_a_workgroup) {
    int *middle = zeros(256), *out = zeros(256);
    launch(2, 128, KERNEL {
        middle[ID] = ID + 1;  // with
        if (!BUG) __syncthreads();
        int other = middle[ID ^ 64];  // finds: race
        out[ID] = other;
    });
}

CASE(barrier_that_does_not_reach_other_workgroups) {
    int *middle = zeros(256), *out = zeros(256);
    launch(2, 128, KERNEL {
        middle[ID] = ID + 1;  // with
        __syncthreads();
        int other = middle[ID ^ (BUG ? 128 : 64)];  // finds: race
        out[ID] = other;
    });
}

CASE(all_read_what_the_last_workgroup_changes) {
    int *scale = zeros(2), *out = zeros(64 * 64);
    launch(64, 64, KERNEL {
        int seen = scale[TX / 64];  // with
        out[ID] = seen;
        if (ID == 64 * 64 - 1) scale[!BUG] = 5;  // finds: race
    });
}

CASE(counter_zeroed_by_the_kernel_that_counts) {
    float* sum = zeros<float>(1);
    launch(4, 64, KERNEL {
        if (BUG && ID == 0) *sum = 0;  // with
        atomicAdd(sum, 1.0f);          // finds: race
    });
}

CASE(neighbouring_bytes_in_different_workgroups) {
    char* out = zeros<char>(64);
    launch(8, 3, KERNEL {
        out[BX * (BUG ? 2 : 3) + TX] = BX;  // finds: race
    });
}
