// Runs kernels of a code object through the module API, each on one buffer:
//   launch CODE_OBJECT FILE [KERNEL GROUPS THREADS BYTES]...
// The buffers lie one after another in FILE, and are replaced there. A kernel that fails is named on standard output.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define TRY(call) \
    if (hipError_t error = call) return error

static hipError_t run(hipModule_t module, const char* name, int groups, int threads, std::vector<char>& data) {
    hipFunction_t kernel;
    void* buffer;
    void* arguments[] = {&buffer};
    TRY(hipModuleGetFunction(&kernel, module, name));
    TRY(hipMalloc(&buffer, data.size()));
    TRY(hipMemcpy(buffer, data.data(), data.size(), hipMemcpyHostToDevice));
    TRY(hipModuleLaunchKernel(kernel, groups, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
    TRY(hipMemcpy(data.data(), buffer, data.size(), hipMemcpyDeviceToHost));
    return hipFree(buffer);
}

int main(int count, char** words) {
    hipModule_t module;
    FILE* file = count > 2 ? fopen(words[2], "r+b") : nullptr;
    if (!file || hipModuleLoad(&module, words[1]) != hipSuccess) return 1;
    for (char** job = words + 3; job + 4 <= words + count; job += 4) {
        std::vector<char> data(atol(job[3]));
        long start = ftell(file);
        if (fread(data.data(), data.size(), 1, file) != 1) return 1;
        if (hipError_t error = run(module, job[0], atoi(job[1]), atoi(job[2]), data))
            printf("%s %s\n", job[0], hipGetErrorName(error));
        if (fseek(file, start, SEEK_SET) || fwrite(data.data(), data.size(), 1, file) != 1 || fflush(file)) return 1;
    }
    return fclose(file);
}
