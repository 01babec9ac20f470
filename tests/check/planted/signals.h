// Waves that order their accesses by atomics and fences, or fail to.

__device__ inline void wait_for(int* flag, int value) {
    while (atomicAdd(flag, 0) < value) {}
}

CASE(message_without_the_senders_fence) {
    int *data = zeros(2), *flag = zeros(1);
    launch(2, 1, KERNEL {
        if (BX == 0) {
            data[TX] = 42;  // with
            if (!BUG) __threadfence();
            atomicExch(flag, 1);
        } else {
            wait_for(flag, 1);
            __threadfence();
            data[1] = data[TX];  // finds: race
        }
    });
}

CASE(message_without_the_receivers_fence) {
    int *data = zeros(2), *flag = zeros(1);
    launch(2, 1, KERNEL {
        if (BX == 1) {
            data[TX] = 42;  // with
            __threadfence();
            atomicExch(flag, 1);
        } else {
            wait_for(flag, 1);
            if (!BUG) __threadfence();
            data[1] = data[TX];  // finds: race
        }
    });
}

CASE(message_written_after_its_flag) {
    int *data = zeros(3), *flag = zeros(1);
    launch(2, 1, KERNEL {
        if (BX == 0) {
            data[TX] = 42;
            __threadfence();
            *(volatile int*)flag = 1;
            data[TX + 1] = 43;  // with
        } else {
            while (*(volatile int*)flag == 0) {}
            __threadfence();
            data[2] = data[TX + BUG];  // finds: race
        }
    });
}

CASE(last_workgroup_sums_up_one_too_soon) {
    int *parts = zeros(40 * 128), *count = zeros(1), *out = zeros(128);
    launch(40, 128, KERNEL {
        __shared__ bool is_last;
        parts[ID] = ID + 1;  // with
        __threadfence();
        __syncthreads();
        if (TX == 0) is_last = atomicAdd(count, 1) == (BUG ? 38 : 39);
        __syncthreads();
        if (!is_last) return;
        __threadfence();
        int sum = 0;
        for (int block = 0; block < 40; block++) sum += parts[block * 128 + TX];  // finds: race
        out[TX] = sum;
        if (!BUG && TX == 0) *count = 0;
    });
}

CASE(two_locks_for_one_counter) {
    int *locks = zeros(2), *count = zeros(1);
    launch(32, 1, KERNEL {
        int* lock = &locks[BUG ? BX % 2 : 0];
        while (atomicCAS(lock, 0, 1) != 0) {}
        __threadfence();
        count[TX] += 1;  // finds: race
        __threadfence();
        atomicExch(lock, 0);
    });
}

CASE(chain_that_reaches_one_link_too_far) {
    int *sums = zeros(302), *done = zeros(302);
    launch(300, 1, KERNEL {
        if (BX > 1) wait_for(&done[BX - (BUG ? 2 : 1)], 1);
        if (BX == 1) wait_for(&done[0], 1);
        __threadfence();
        int sum = BX == 0 ? 0 : sums[BX - 1 + TX];  // finds: race
        sums[BX + TX] = sum + 1;                    // with
        __threadfence();
        atomicExch(&done[BX], 1);
    });
}

CASE(workgroup_barrier_in_place_of_a_grid_barrier) {
    int *slots = zeros(4), *sums = zeros(4 * 128);
    auto body = KERNEL {
        for (int round = 1; round <= (BUG ? 1 : 3) + slots[3]; round++) {
            if (TX == 0) slots[BX] = round;  // with
            BUG ? __syncthreads() : cooperative_groups::this_grid().sync();
            int next = slots[(BX + 1) % 3];  // finds: race
            sums[ID] += next;
            if (!BUG) cooperative_groups::this_grid().sync();
        }
    };
    void* arguments[] = {&body};
    OK(hipLaunchCooperativeKernel((void*)kernel<decltype(body)>, dim3(3), dim3(128), arguments, 0, nullptr));
    OK(hipDeviceSynchronize());
}

CASE(waves_signal_through_shared_memory) {
    int* out = zeros(1);
    launch(1, 128, KERNEL {
        __shared__ int data[2];
        __shared__ volatile int flag;
        if (TX == 0) flag = 0, data[1] = 0;
        __syncthreads();
        if (TX == 64) {
            data[0] = TX;
            __threadfence_block();
            flag = 1;
            __threadfence_block();
            data[1] = TX;  // with
        } else if (TX == 0) {
            while (flag == 0) {}
            __threadfence_block();
            *out = data[*out + BUG];  // finds: lds-race
        }
    });
}
