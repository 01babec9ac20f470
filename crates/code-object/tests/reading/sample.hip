// Device code with variables, relocations and several kinds of kernel. It includes nothing, so it compiles at once.
#define KERNEL extern "C" __attribute__((global))
#define DEVICE extern "C" __attribute__((device))

struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);

struct Pair { char tag; double value; };

__attribute__((device)) int table[4] = {1, 2, 3, 4};
__attribute__((device)) int* third = &table[2];
__attribute__((device)) int zeroes[1 << 16];

DEVICE __attribute__((noinline)) int twice(int x) { return 2 * x; }
__attribute__((device)) int (*function)(int) = twice;

KERNEL __attribute__((amdgpu_flat_work_group_size(1, 128))) void shared(int* out, short step, Pair pair) {
    __attribute__((shared)) int tile[100];
    tile[__builtin_amdgcn_workitem_id_y()] = step + pair.tag;
    __builtin_amdgcn_s_barrier();
    out[__builtin_amdgcn_workgroup_id_z()] = tile[step] + __builtin_amdgcn_workgroup_size_x();
}

KERNEL void indirect() { zeroes[1] = function(*third); }
