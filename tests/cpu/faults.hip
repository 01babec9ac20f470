// A kernel's fault is an error code. Any other signal is the program's.
#include <setjmp.h>
#include <signal.h>

#include "case.h"

extern "C" __global__ void poke(unsigned* place) { *place = 1; }

extern "C" __global__ void peek(const unsigned* from, unsigned* to) { to[threadIdx.x] = from[threadIdx.x]; }

extern "C" __global__ void strand(unsigned* never_set, unsigned* place) {
    if (blockIdx.x == 5) *place = 1;
    await(never_set, 1);
}

extern "C" __global__ void give_up() { __builtin_trap(); }

void expect_fault_then_recover() {
    EXPECT(hipDeviceSynchronize() == hipErrorIllegalAddress);
    OK(hipDeviceReset());
    unsigned* word = zeroed<unsigned>(1);
    poke<<<1, 1>>>(word);
    EXPECT(fetch(word) == 1);
}

void poke_at(size_t address) {
    poke<<<64, 64>>>((unsigned*)address);
    expect_fault_then_recover();
}

void store() { poke_at(0x1230); }

void load() {
    peek<<<1, 1>>>((unsigned*)0x4560, zeroed<unsigned>(1));
    expect_fault_then_recover();
}

void no_address() { poke_at(0x5555555555555550); }

void past_the_end() { poke_at((size_t)(zeroed<char>(64 << 20) + (64 << 20))); }

void far_index() { poke_at((size_t)(zeroed<unsigned>(1) + 0xffffffff)); }

void repeated() {
    for (int count = 0; count < 20; count++) store();
}

void among_waiters() {
    strand<<<8, 64>>>(zeroed<unsigned>(1), (unsigned*)0x1230);
    expect_fault_then_recover();
}

void trap() {
    give_up<<<4, 64>>>();
    EXPECT(hipDeviceSynchronize() != hipSuccess);
}

sigjmp_buf escape;
struct sigaction displaced;
volatile int passes;
int* volatile nowhere = (int*)0x7890;

void catch_own(int, siginfo_t* info, void*) { siglongjmp(escape, info->si_addr == nowhere ? 1 : 2); }

void pass_on(int signal, siginfo_t* info, void* context) {
    passes = passes + 1;
    displaced.sa_sigaction(signal, info, context);
}

void handle_faults(void (*handler)(int, siginfo_t*, void*)) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO;
    EXPECT(sigaction(SIGSEGV, &action, &displaced) == 0);
}

void expect_host_fault_caught() {
    int caught = sigsetjmp(escape, 1);
    if (caught == 0) *nowhere = 1;
    EXPECT(caught == 1);
}

void earlier_handler() {
    handle_faults(catch_own);
    store();
    expect_host_fault_caught();
}

void later_handler() {
    store();
    handle_faults(catch_own);
    store();
    expect_host_fault_caught();
}

void chained_handlers() {
    earlier_handler();
    handle_faults(pass_on);
    store();
    expect_host_fault_caught();
    EXPECT(passes == 1);
}

void host_crash() {
    store();
    *nowhere = 1;
}

void sent_signal() {
    store();
    raise(SIGSEGV);
}

// A worker that did not block the signal would be given it, and would die of it.
void awaited_signal() {
    store();
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, nullptr);
    kill(getpid(), SIGTERM);
    usleep(10000);
    EXPECT(sigwaitinfo(&set, nullptr) == SIGTERM);
}

int main(int argc, char** argv) {
    CASE(store);
    CASE(load);
    CASE(no_address);
    CASE(past_the_end);
    CASE(far_index);
    CASE(repeated);
    CASE(among_waiters);
    CASE(trap);
    CASE(earlier_handler);
    CASE(later_handler);
    CASE(chained_handlers);
    CASE(host_crash);
    CASE(sent_signal);
    CASE(awaited_signal);
    return 2;
}
