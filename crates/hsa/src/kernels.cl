// The back end's own kernels. They take the launch's shape as an argument, so they have no hidden ones.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;

// What a work-item moves at once. These GPUs allow any alignment.
typedef u32 Piece __attribute__((ext_vector_type(4), aligned(1)));

typedef struct {
    u64 row, slice;
} Pitches;

typedef struct {
    u64 width, height, depth;
    u32 grid[3];
    unsigned short workgroup[2];
} Shape;

#define KERNEL __kernel __attribute__((amdgpu_flat_work_group_size(1, 256))) void
#define FIRST(axis, index) \
    (__builtin_amdgcn_workgroup_id_##axis() * shape.workgroup[index] + __builtin_amdgcn_workitem_id_##axis())
#define EACH_PIECE \
    for (u64 z = __builtin_amdgcn_workgroup_id_z(); z < shape.depth; z += shape.grid[2]) \
        for (u64 y = FIRST(y, 1); y < shape.height; y += shape.grid[1]) \
            for (u64 x = FIRST(x, 0) * sizeof(Piece); x < shape.width; x += shape.grid[0] * sizeof(Piece))
#define AT(memory, pitches) (memory + z * pitches.slice + y * pitches.row + x)

KERNEL anyhip_copy(__global u8* to, Pitches to_pitches, Shape shape, __global const u8* from, Pitches from_pitches) {
    EACH_PIECE {
        __global u8* target = AT(to, to_pitches);
        __global const u8* source = AT(from, from_pitches);
        if (shape.width - x >= sizeof(Piece))
            *(__global Piece*)target = *(__global const Piece*)source;
        else
#pragma nounroll
            for (u32 byte = 0; byte < (u32)(shape.width - x); byte++) target[byte] = source[byte];
    }
}

// Each row and each piece starts with a whole pattern.
KERNEL anyhip_fill(__global u8* to, Pitches to_pitches, Shape shape, u32 pattern) {
    EACH_PIECE {
        __global u8* target = AT(to, to_pitches);
        if (shape.width - x >= sizeof(Piece))
            *(__global Piece*)target = pattern;
        else
#pragma nounroll
            for (u32 byte = 0; byte < (u32)(shape.width - x); byte++) target[byte] = pattern >> byte % 4 * 8;
    }
}

// Only GPUs whose grids meet at the hardware's barrier have this kernel.
#if defined(__GFX10__) || defined(__GFX9__) && !defined(__gfx942__) && !defined(__gfx950__)
KERNEL anyhip_prepare_grid_barrier(u32 other_workgroups) { __builtin_amdgcn_ds_gws_init(other_workgroups, 0); }
#endif
