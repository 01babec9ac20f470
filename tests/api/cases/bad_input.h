// Mistakes give an error and a line that names the cause, and the process lives.
#include <link.h>

#include <random>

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
    EQUAL(called, 524);
}

// Threads create, use and destroy objects that they share, so that many calls meet a handle as it goes stale.
CASE(random_calls_from_many_threads) {
    const int slots = 4, threads = 8;
    static std::atomic<hipStream_t> streams[slots];
    static std::atomic<hipEvent_t> events[slots];
    static std::atomic<hipGraphExec_t> executables[slots];
    const char* rounds = getenv("ROUNDS");
    int* shared = on_device();
    hipGraph_t graph = get(hipGraphCreate, 0);
    hipMemsetParams fill{shared, 4, 1, 0, 1, 1};
    get(hipGraphAddMemsetNode, graph, nullptr, 0, &fill);

    auto work = [&](int seed) {
        std::mt19937 random(seed);
        hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
        OK(hipThreadExchangeStreamCaptureMode(&mode));
        hipStream_t own = new_stream(seed % 2);
        int* result = pinned();
        for (int round = 0; round < (rounds ? std::atoi(rounds) : 1500); round++) {
            int slot = random() % slots, *memory;
            hipStream_t stream = streams[random() % slots];
            hipEvent_t event = events[random() % slots];
            hipGraph_t captured;
            hipError_t status = hipSuccess;
            switch (random() % 14) {
                case 0: status = hipStreamDestroy(streams[slot].exchange(new_stream(random() % 2))); break;
                case 1: status = hipEventDestroy(events[slot].exchange(new_event())); break;
                case 2:
                    status =
                        hipGraphExecDestroy(executables[slot].exchange(get(hipGraphInstantiateWithFlags, graph, 0)));
                    break;
                case 3: status = hipEventRecord(event, stream); break;
                case 4: status = hipStreamWaitEvent(stream, event, 0); break;
                case 5: status = hipEventSynchronize(event); break;
                case 6: status = hipGraphLaunch(executables[slot], stream); break;
                case 7: append<<<1, 1, 0, stream>>>(shared, 0), status = hipGetLastError(); break;
                case 8: status = random() % 2 ? hipStreamSynchronize(stream) : hipDeviceSynchronize(); break;
                case 9: status = hipMalloc(&memory, 1 << random() % 22), OK(hipFree(memory)); break;
                case 10: status = hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed); break;
                case 11:
                case 12:
                    if ((status = hipStreamEndCapture(stream, &captured)) == hipSuccess) OK(hipGraphDestroy(captured));
                    break;
                default:
                    OK(hipMallocAsync(&memory, 4 << random() % 12, own));
                    OK(hipMemsetD32Async(memory, round, 1, own));
                    append<<<1, 1, 0, own>>>(memory, seed);
                    OK(hipMemcpyAsync(result, memory, 4, hipMemcpyDeviceToHost, own));
                    OK(hipFreeAsync(memory, own));
                    OK(hipStreamSynchronize(own));
                    EQUAL(*result, round * 10 + seed);
            }
            TRUE(status != hipErrorUnknown);
        }
    };
    std::vector<std::thread> pool;
    for (int seed = 0; seed < threads; seed++) pool.emplace_back(work, seed);
    for (auto& thread : pool) thread.join();
}
