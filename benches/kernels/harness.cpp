// Runs the kernels as HIP, CUDA or OpenCL for `cargo xtask bench`, answering each line of its input with one line:
//
//   list                     each case, as NAME:KIND:portable or NAME:KIND:waves
//   prepare NAME small|large makes its data and launches it once
//   time MILLISECONDS        launches it for about that long; the least milliseconds that a launch took
//   digest                   a relative tolerance, and sums of the result of one launch on the first data
//   memory                   the bytes of all the buffers so far
#include <iostream>
#include <optional>

#include "case.h"

#include "starter.h"
#include "streaming.h"
#include "stencils.h"
#include "products.h"
#include "barriers.h"
#include "irregular.h"
#include "images.h"
#include "arithmetic.h"
#include "waves.h"
#include "aside.h"

struct Prepared {
    const void* kernel;
    Launch data;
    std::vector<Bytes> arguments;
    double last;

    Prepared(const Case& chosen, bool large) : kernel(chosen.kernel()), data(chosen.prepare(large)) {
        arguments.push_back(data.result.argument.value);
        for (Argument& argument : data.rest) arguments.push_back(argument.value);
        run(1);
    }

    void run(int launches) {
        double begin = milliseconds();
        for (int i = 0; i < launches; i++) launch(kernel, data.grid, data.block, arguments);
        finish();
        last = (milliseconds() - begin) / launches;
    }

    // Short kernels run in batches, which hide the wait at the end.
    double best(double duration) {
        double least = INFINITY, end = milliseconds() + duration;
        do {
            run(std::clamp(int(3 / last), 1, 100));
            least = std::min(least, last);
        } while (milliseconds() < end);
        return least;
    }
};

std::string kind(const std::string& file) {
    size_t start = file.rfind('/') + 1;
    return file.substr(start, file.rfind('.') - start);
}

int main() {
    std::optional<Prepared> prepared;
    for (std::string request, name, size; std::cin >> request; std::printf("\n"), std::fflush(stdout)) {
        if (request == "list") {
            for (Case& it : cases)
                std::printf("%s:%s:%s ", it.name.c_str(), kind(it.file).c_str(), it.needs_waves ? "waves" : "portable");
        } else if (request == "prepare" && std::cin >> name >> size) {
            auto chosen = std::find_if(cases.begin(), cases.end(), [&](Case& it) { return it.name == name; });
            CHECK(chosen == cases.end());
            drawn = 1;
            prepared.emplace(*chosen, size == "large");
        } else if (double duration; request == "time" && prepared && std::cin >> duration) {
            std::printf("%.6f", prepared->best(duration));
        } else if (request == "memory") {
            std::printf("%zu", buffer_bytes);
        } else if (request == "digest" && prepared) {
            prepared->data.result.digest([&] { prepared->run(1); });
        } else {
            return std::fprintf(stderr, "cannot answer \"%s\"\n", request.c_str()), 2;
        }
    }
}
