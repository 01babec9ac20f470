// Start-up, exit, fork and logs.
#include <dirent.h>
#include <sys/wait.h>

// quiet
CASE(axom_1927_loading_starts_nothing) {
    int entries = 0;
    for (DIR* threads = opendir("/proc/self/task"); readdir(threads);) entries++;
    EQUAL(entries, 3);  // This thread, `.` and `..`.
    setenv("HIP_VISIBLE_DEVICES", "", 1);
    FAILS(hipInit(0), NoDevice);
}

// stdout: pending work ran: 12
// quiet
CASE(b45_clr_272_exit_with_work_pending) {
    int* number = pinned();
    Gate(nullptr).open_soon();
    append<<<1, 1>>>(number, 1);
    append<<<1, 1>>>(number, 2);
    OK(hipLaunchHostFunc(nullptr, [](void* number) { std::printf("pending work ran: %d\n", *(int*)number); }, number));
}

// devices: cpu
// stdout: destructor saw 34
// quiet
CASE(b45_static_destructors_may_call_hip) {
    static struct Late {
        int* number;
        ~Late() {
            append<<<1, 1, 0, hipStreamPerThread>>>(number, 4);
            std::printf("destructor saw %d\n", fetch(number));
            OK(hipFree(number));
        }
    } late;
    late.number = on_device();
    append<<<1, 1, 0, hipStreamPerThread>>>(late.number, 3);
}

// devices: cpu
CASE(a_host_function_may_exit) {
    append<<<1, 1>>>(on_device(), 1);
    OK(hipLaunchHostFunc(nullptr, [](void*) { std::exit(0); }, nullptr));
    for (;;) pause();
}

// stderr: before this process was forked
CASE(b46_a_forked_child_gets_errors_and_the_parent_carries_on) {
    int *number = on_device(), status;
    Gate gate(nullptr);
    append<<<1, 1>>>(number, 1);
    if (fork() == 0) {
        FAILS(hipDeviceSynchronize(), NotInitialized);
        std::exit(0);
    }
    wait(&status);
    EQUAL(status, 0);
    gate.open();
    EQUAL(fetch(number), 1);
}

// env: AMD_LOG_LEVEL= 3
// env: AMD_LOG_MASK=0x1
// stderr: hipSetDevice ( device=7 )
// stderr: hipSetDevice: Returned hipErrorInvalidDevice
// stderr: hipInit: Returned hipSuccess
CASE(b64_calls_are_logged) {
    OK(hipInit(0));
    FAILS(hipSetDevice(7), InvalidDevice);
}

// env: AMD_LOG_LEVEL=3
// env: AMD_LOG_MASK=0x80000
// stderr: _Z6appendPii: start/end =
// stderr: fill: start/end =
// stderr: copy: start/end =
CASE(b66_the_times_of_commands_are_logged) {
    int* number = on_device();
    append<<<1, 1>>>(number, 1);
    EQUAL(fetch(number), 1);
}

// env: ANYHIP_THREADS=many
// stderr: ANYHIP_THREADS="many": the number of threads is a whole number
CASE(a_bad_setting_is_named) { FAILS(hipInit(0), NoDevice); }

// devices: hsa,cpu
// stderr: hsa cannot start
CASE(a_named_back_end_that_cannot_start_is_an_error) { FAILS(hipInit(0), NoDevice); }
