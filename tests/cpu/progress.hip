// Work that waits for other work. A failure is a hang.
#include <random>
#include <thread>

#include "case.h"

__global__ void relay(unsigned* flag, unsigned turn) {
    if (threadIdx.x == 0) await(flag, turn);
    __syncthreads();
    if (threadIdx.x == 0 && blockIdx.x == 0) publish(flag, turn + 1);
}

__global__ void last_wave_first(unsigned* order) {
    __shared__ volatile unsigned turn;
    unsigned wave = threadIdx.x / warpSize, waves = blockDim.x / warpSize;
    turn = 0;
    __syncthreads();
    while (turn != waves - 1 - wave) {}
    order[turn] = wave;
    turn = waves - wave;
}

void waves() {
    unsigned* order = zeroed<unsigned>(8);
    last_wave_first<<<3, 256>>>(order);
    for (unsigned turn = 0; turn < 8; turn++) EXPECT(fetch(order + turn) == 7 - turn);
}

__global__ void prefix_sums(unsigned* sums) {
    if (threadIdx.x != 0) return;
    if (blockIdx.x > 0) await(sums + blockIdx.x - 1, 1);
    publish(sums + blockIdx.x, blockIdx.x + 1 + (blockIdx.x > 0 ? sums[blockIdx.x - 1] : 0));
}

void look_back() {
    const unsigned groups = 20000;
    unsigned* sums = zeroed<unsigned>(groups);
    prefix_sums<<<groups, 64>>>(sums);
    EXPECT(fetch(sums + groups - 1) == groups * (groups + 1) / 2);
}

__global__ void locked_count(unsigned* lock, volatile unsigned* count) {
    if (threadIdx.x % warpSize != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    unsigned before = *count;
    __builtin_amdgcn_s_sleep(1);
    *count = before + 1;
    __threadfence();
    atomicExch(lock, 0);
}

void spin_lock() {
    unsigned* words = zeroed<unsigned>(2);
    locked_count<<<2000, 128>>>(words, words + 1);
    EXPECT(fetch(words + 1) == 2000 * 4);
}

__global__ void meet(unsigned* arrived, unsigned rounds) {
    for (unsigned round = 1; round <= rounds; round++) {
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd(arrived, 1), await(arrived, round * gridDim.x);
    }
}

// As many workgroups as the device says it keeps resident. The first launch teaches it to take them in long chunks.
void resident_grid() {
    int units, per_unit;
    OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, meet, 64, 0));
    EXPECT(per_unit > 1);
    unsigned* arrived = zeroed<unsigned>(1);
    meet<<<1000, 64>>>(arrived, 0);
    meet<<<units * per_unit, 64>>>(arrived, 3);
    EXPECT(fetch(arrived) == 3u * units * per_unit);
}

// Each stream waits for the one made after it, with more workgroups than can be resident.
void streams() {
    unsigned* flag = zeroed<unsigned>(1);
    for (unsigned turn = 4; turn-- > 0;) relay<<<100, 64, 0, new_stream()>>>(flag, turn);
    EXPECT(fetch(flag) == 4);
}

void devices() {
    unsigned* flag;
    OK(hipHostMalloc(&flag, sizeof *flag));
    *flag = 0;
    for (unsigned turn = 4; turn-- > 0;) {
        OK(hipSetDevice(turn));
        relay<<<1, 64>>>(flag, turn);
    }
    OK(hipSetDevice(3));
    EXPECT(fetch(flag) == 4);
}

void await_on_host(void* flag) {
    while (__atomic_load_n((unsigned*)flag, __ATOMIC_ACQUIRE) == 0) usleep(100);
}

// Host functions wait for a kernel, which waits for a fill behind an event, and the fill for the host.
void host() {
    unsigned* flags;
    OK(hipHostMalloc(&flags, 2 * sizeof *flags));
    flags[0] = flags[1] = 0;
    unsigned* filled = zeroed<unsigned>(1);
    for (int count = 0; count < 5; count++) OK(hipLaunchHostFunc(new_stream(), await_on_host, flags));
    hipStream_t last = new_stream(), filler = new_stream(), first = new_stream();
    relay<<<1, 1, 0, last>>>(filled, 1);
    relay<<<1, 1, 0, last>>>(flags, 0);
    hipEvent_t event;
    OK(hipEventCreate(&event));
    relay<<<1, 1, 0, first>>>(flags + 1, 1);
    OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(filler, event, 0));
    OK(hipMemsetD32Async(filled, 1, 1, filler));
    EXPECT(hipStreamQuery(last) == hipErrorNotReady);
    __atomic_store_n(flags + 1, 1, __ATOMIC_RELEASE);
    EXPECT(fetch(filled) == 2 && flags[0] == 1 && flags[1] == 2);
}

__global__ void speak() {
    if (threadIdx.x % warpSize == 0) printf(".");
}

// While the host cannot answer, more and more workgroups start, and each wave holds a packet.
void crowded_hostcalls() {
    char* text;
    size_t length;
    stdout = open_memstream(&text, &length);
    flockfile(stdout);
    for (int count = 0; count < 4; count++) speak<<<24, 1024, 0, new_stream()>>>();
    usleep(200000);
    funlockfile(stdout);
    OK(hipDeviceSynchronize());
    fflush(stdout);
    EXPECT(length == 4 * 24 * 32);
}

__global__ void step(unsigned* counts, unsigned expected) { atomicCAS(counts + blockIdx.x, expected, expected + 1); }

// One chain of launches, passed from stream to stream. The pauses catch workers as they spin, and as they fall asleep.
void chain(unsigned seed) {
    const unsigned groups = 9, steps = 1000;
    std::minstd_rand random(seed);
    unsigned* counts = zeroed<unsigned>(groups);
    hipStream_t streams[] = {new_stream(), new_stream(), new_stream()}, stream = streams[0];
    hipEvent_t event;
    OK(hipEventCreate(&event));
    for (unsigned number = 0; number < steps; number++) {
        step<<<groups, 1, 0, stream>>>(counts, number);
        switch (random() % 8) {
            case 0: usleep(random() % 60); break;
            case 1: OK(hipStreamSynchronize(stream)); break;
            case 2: OK(hipLaunchHostFunc(stream, [](void*) {}, nullptr)); break;
            default:
                OK(hipEventRecord(event, stream));
                OK(hipStreamWaitEvent(stream = streams[random() % 3], event, 0));
        }
    }
    for (unsigned group = 0; group < groups; group++) EXPECT(fetch(counts + group) == steps);
}

void wake_ups() {
    std::thread other(chain, 1);
    chain(2);
    other.join();
}

// The second store races with the other waves' loads. On a GPU it comes long after them, and rocPRIM relies on that.
__global__ void share_twice(const unsigned* values, unsigned* sum) {
    __shared__ unsigned word;
    if (threadIdx.x == 0) word = values[0] + 1;
    __syncthreads();
    unsigned first = word;
    if (threadIdx.x == 0) word = values[first] + 1000;
    __syncthreads();
    atomicAdd(sum, first + word);
}

void reused_broadcast() {
    unsigned* sum = zeroed<unsigned>(1);
    share_twice<<<2, 256>>>(zeroed<unsigned>(2), sum);
    EXPECT(fetch(sum) == 2 * 256 * 1001);
}

// Nothing marks an atomic store on most families, so any aligned store of 8 bytes must be whole.
__global__ void watch_halves(unsigned long long* word, unsigned* torn, unsigned rounds) {
    if (threadIdx.x != 0) return;
    for (unsigned round = 1; round <= rounds; round++) {
        if (blockIdx.x == 0) {
            unsigned long long both = (unsigned long long)(round + torn[1]) << 32 | (round + torn[2]);
            __hip_atomic_store(word, both, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        } else {
            unsigned long long seen = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
            if (seen >> 32 != unsigned(seen)) *torn = 1;
        }
    }
}

void whole_stores() {
    unsigned* torn = zeroed<unsigned>(3);
    watch_halves<<<3, 1>>>(zeroed<unsigned long long>(1), torn, 1000000);
    EXPECT(fetch(torn) == 0);
}

int main(int argc, char** argv) {
    CASE(waves);
    CASE(look_back);
    CASE(spin_lock);
    CASE(resident_grid);
    CASE(streams);
    CASE(devices);
    CASE(host);
    CASE(crowded_hostcalls);
    CASE(wake_ups);
    CASE(reused_broadcast);
    CASE(whole_stores);
    return 2;
}
