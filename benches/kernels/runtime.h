// The few calls that the harness makes, for HIP and CUDA or for OpenCL.
#pragma once
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "../host.h"

struct Size { int x = 1, y = 1; };
using Bytes = std::vector<char>;

#if defined(__HIP__) || defined(__CUDACC__)
#include "portable.h"
#define FIND_KERNEL(name) (const void*)name

void* allocate(size_t bytes) {
    void* buffer;
    CHECK(API(Malloc)(&buffer, bytes));
    return buffer;
}
void upload(void* buffer, const void* data, size_t bytes) { CHECK(API(Memcpy)(buffer, data, bytes, API(MemcpyHostToDevice))); }
void download(void* data, void* buffer, size_t bytes) { CHECK(API(Memcpy)(data, buffer, bytes, API(MemcpyDeviceToHost))); }
void release(void* buffer) { CHECK(API(Free)(buffer)); }
void finish() { CHECK(API(DeviceSynchronize)()); }
void launch(const void* kernel, Size grid, Size block, std::vector<Bytes>& arguments) {
    std::vector<void*> values;
    for (Bytes& argument : arguments) values.push_back(argument.data());
    CHECK(API(LaunchKernel)(kernel, dim3(grid.x, grid.y), dim3(block.x, block.y), values.data(), 0, 0));
}
int wave_size() {
    int size;
#ifdef __HIP__
    CHECK(hipDeviceGetAttribute(&size, hipDeviceAttributeWarpSize, 0));
#else
    CHECK(cudaDeviceGetAttribute(&size, cudaDevAttrWarpSize, 0));
#endif
    return size;
}

#else
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#define FIND_KERNEL(name) find_kernel(__FILE__, #name)

// The first platform's CPU.
struct OpenCl {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    std::map<std::string, cl_program> programs;
    OpenCl() {
        cl_platform_id platform;
        CHECK(clGetPlatformIDs(1, &platform, nullptr));
        CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr));
        context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
        queue = clCreateCommandQueue(context, device, 0, nullptr);
    }
} cl;

// Builds a file when its first kernel is wanted. The working folder is the one that the harness was compiled in.
const void* find_kernel(const char* file, const char* name) {
    cl_program& program = cl.programs[file];
    if (!program) {
        std::stringstream joined;
        joined << std::ifstream("kernels/portable.h").rdbuf() << std::ifstream(file).rdbuf();
        std::string source = joined.str();
        const char* text = source.c_str();
        program = clCreateProgramWithSource(cl.context, 1, &text, nullptr, nullptr);
        if (clBuildProgram(program, 1, &cl.device, "", nullptr, nullptr)) {
            std::string log(1 << 20, 0);
            clGetProgramBuildInfo(program, cl.device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
            std::fprintf(stderr, "%s does not build:\n%s", file, log.c_str()), std::exit(1);
        }
    }
    return clCreateKernel(program, name, nullptr);
}
void* allocate(size_t bytes) { return clCreateBuffer(cl.context, 0, bytes, nullptr, nullptr); }
void upload(void* buffer, const void* data, size_t bytes) {
    CHECK(clEnqueueWriteBuffer(cl.queue, (cl_mem)buffer, true, 0, bytes, data, 0, nullptr, nullptr));
}
void download(void* data, void* buffer, size_t bytes) {
    CHECK(clEnqueueReadBuffer(cl.queue, (cl_mem)buffer, true, 0, bytes, data, 0, nullptr, nullptr));
}
void release(void* buffer) { CHECK(clReleaseMemObject((cl_mem)buffer)); }
void finish() { CHECK(clFinish(cl.queue)); }
void launch(const void* kernel, Size grid, Size block, std::vector<Bytes>& arguments) {
    for (size_t i = 0; i < arguments.size(); i++)
        CHECK(clSetKernelArg((cl_kernel)kernel, i, arguments[i].size(), arguments[i].data()));
    size_t local[] = {size_t(block.x), size_t(block.y)}, global[] = {grid.x * local[0], grid.y * local[1]};
    CHECK(clEnqueueNDRangeKernel(cl.queue, (cl_kernel)kernel, 2, nullptr, global, local, 0, nullptr, nullptr));
}
#endif
