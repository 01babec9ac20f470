// Heat spreading over a plate that is cut into strips, with one MPI rank and one device for each strip. Neighbours swap
// their edge rows after every step, while the rows in between are being computed.
//
//     hipcc halo_exchange.hip $(mpicxx --showme:compile) $(mpicxx --showme:link) -o halo_exchange
//     mpirun -n 4 anyhip run --devices cpu:4 -- ./halo_exchange
#include <mpi.h>

#include <utility>
#include <vector>

#include "check.h"

constexpr int width = 256, rows = 64, steps = 100;

// Temperatures are integers, so that the result can be compared exactly. The plate wraps round at its edges.
__host__ __device__ int initial(int x, int y) { return (x * 7 + y * 13) % 101 * 1000; }

__host__ __device__ int relaxed(const int* above, const int* row, const int* below, int x) {
    return (above[x] + below[x] + row[(x + 1) % width] + row[(x + width - 1) % width] + 4 * row[x]) / 8;
}

// A strip has its own rows from 1 to `rows`, between copies of its neighbours' edges.
__global__ void start(int* strip, int first_row) {
    strip[(blockIdx.x + 1) * width + threadIdx.x] = initial(threadIdx.x, first_row + blockIdx.x);
}

__global__ void relax(int* next, const int* strip, int first, int stride) {
    int at = (first + blockIdx.x * stride) * width;
    next[at + threadIdx.x] = relaxed(strip + at - width, strip + at, strip + at + width, threadIdx.x);
}

std::vector<int> on_the_host(int height) {
    std::vector<int> plate(height * width), next = plate;
    for (int at = 0; at < height * width; at++) plate[at] = initial(at % width, at / width);
    auto row = [&](int y) { return &plate[(y + height) % height * width]; };
    for (int step = 0; step < steps; step++, plate.swap(next))
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) next[y * width + x] = relaxed(row(y - 1), row(y), row(y + 1), x);
    return plate;
}

int main(int argc, char** argv) {
    int rank, ranks, rank_here, devices;
    MPI_Comm machine;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &rank_here);
    CHECK(hipGetDeviceCount(&devices));
    CHECK(hipSetDevice(rank_here % devices));

    const size_t row_bytes = width * sizeof(int);
    int *strip, *next, *edges;
    hipStream_t border, interior;
    CHECK(hipMalloc(&strip, (rows + 2) * row_bytes));
    CHECK(hipMalloc(&next, (rows + 2) * row_bytes));
    CHECK(hipHostMalloc(&edges, 2 * row_bytes));
    CHECK(hipStreamCreate(&border));
    CHECK(hipStreamCreate(&interior));
    start<<<rows, width>>>(strip, rank * rows);

    const int up = (rank + ranks - 1) % ranks, down = (rank + 1) % ranks;
    for (int step = 0; step < steps; step++, std::swap(strip, next)) {
        relax<<<rows - 2, width, 0, interior>>>(next, strip, 2, 1);
        CHECK(hipMemcpy2DAsync(edges, row_bytes, strip + width, (rows - 1) * row_bytes, row_bytes, 2, hipMemcpyDefault, border));
        CHECK(hipStreamSynchronize(border));
        MPI_Sendrecv_replace(edges, width, MPI_INT, up, 0, down, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv_replace(edges + width, width, MPI_INT, down, 1, up, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(hipMemcpyAsync(strip + (rows + 1) * width, edges, row_bytes, hipMemcpyDefault, border));
        CHECK(hipMemcpyAsync(strip, edges + width, row_bytes, hipMemcpyDefault, border));
        relax<<<2, width, 0, border>>>(next, strip, 1, rows - 1);
        CHECK(hipDeviceSynchronize());
    }

    std::vector<int> own(rows * width), plate(ranks * own.size());
    CHECK(hipMemcpy(own.data(), strip + width, rows * row_bytes, hipMemcpyDefault));
    MPI_Gather(own.data(), own.size(), MPI_INT, plate.data(), own.size(), MPI_INT, 0, MPI_COMM_WORLD);
    bool right = rank != 0 || plate == on_the_host(ranks * rows);
    if (rank == 0) std::printf("%d ranks, %d steps: %s\n", ranks, steps, right ? "the same as on the host" : "WRONG");
    MPI_Finalize();
    return !right;
}
