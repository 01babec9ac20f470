// What only a back end for AMD GPUs can get wrong. `rules.rs` checks the record of each.

const size_t KIB = 1 << 10, MIB = 1 << 20;

// A pinned source, a pinned destination, and memory on each of two devices.
struct Ends {
    static const size_t BYTES = 10 * MIB;
    unsigned char *source = pinned<unsigned char>(BYTES), *result = pinned<unsigned char>(BYTES), *on[2];
    hipStream_t streams[2];

    Ends() {
        std::memcpy(source, pattern(BYTES).data(), BYTES);
        for (int device : {1, 0}) {
            OK(hipSetDevice(device));
            OK(hipMalloc(&on[device], BYTES));
            streams[device] = new_stream();
        }
    }

    // Through each place in turn, in the stream of one device.
    void pass(std::vector<unsigned char*> places, size_t bytes, int device = 0) {
        source[0]++, source[bytes - 1]++;
        places.insert(places.begin(), source), places.push_back(result);
        for (size_t to = 1; to < places.size(); to++)
            OK(hipMemcpyAsync(places[to], places[to - 1], bytes, hipMemcpyDefault, streams[device]));
        OK(hipStreamSynchronize(streams[device]));
        EQUAL(std::memcmp(source, result, bytes), 0);
    }
};

CASE(copies_of_each_size) {
    Ends ends;
    ends.pass({ends.on[0]}, 16 * KIB);
    ends.pass({ends.on[0], ends.on[0] + 5 * MIB}, 16 * KIB + 1);
    ends.pass({ends.on[0], ends.on[1]}, MIB);
    ends.pass({ends.on[0], ends.on[1]}, MIB + 1, 1);
}

CASE(copies_in_both_directions) {
    Ends ends;
    ends.pass({ends.on[0], ends.result, ends.on[0], ends.result, ends.on[0]}, 64 * KIB);
}

CASE(copy_with_no_link) {
    Ends ends;
    ends.pass({ends.on[0], ends.on[1]}, 9 * MIB + 1);
}

CASE(copy_beside_a_copy_that_waits) {
    Ends ends;
    hipStream_t held = new_stream();
    Gate gate(held);
    OK(hipMemcpyAsync(ends.on[0] + 5 * MIB, ends.source, 64 * KIB, hipMemcpyDefault, held));
    ends.pass({ends.on[0]}, 64 * KIB);
    gate.open();
    OK(hipDeviceSynchronize());
}

__global__ void add_one(int* count) { atomicAdd(count, 1); }

CASE(long_graph) {
    hipStream_t stream = new_stream();
    int* count = on_device();
    hipGraphExec_t chain = captured(stream, [&] {
        for (int node = 0; node < 1100; node++) add_one<<<1, 1, 0, stream>>>(count);
    });
    OK(hipGraphLaunch(chain, stream));
    OK(hipStreamSynchronize(stream));
}

CASE(graph_of_a_diamond) {
    hipGraph_t graph = get(hipGraphCreate, 0);
    int* count = on_device();
    void* arguments[] = {&count};
    auto node = [&](std::vector<hipGraphNode_t> after) {
        hipKernelNodeParams kernel{{1, 1, 1}, nullptr, (void*)add_one, {1, 1, 1}, arguments, 0};
        return get(hipGraphAddKernelNode, graph, after.data(), after.size(), &kernel);
    };
    hipGraphNode_t top = node({});
    node({node({top}), node({top})});
    OK(hipGraphLaunch(get(hipGraphInstantiateWithFlags, graph, 0), nullptr));
    EQUAL(fetch(count), 4);
}

CASE(streams_in_turn) {
    int* count = on_device();
    for (int turn = 0; turn < 40; turn++) {
        hipStream_t stream = new_stream();
        add_one<<<1, 1, 0, stream>>>(count);
        OK(hipStreamSynchronize(stream));
    }
    EQUAL(fetch(count), 40);
}

CASE(more_held_streams_than_queues) {
    std::vector<Gate> gates;
    int* count = on_device();
    for (int held = 0; held < 4; held++) gates.emplace_back(new_stream(hipStreamNonBlocking));
    add_one<<<1, 1>>>(count);
    EQUAL(fetch(count), 1);
    for (Gate& gate : gates) gate.open();
    OK(hipDeviceSynchronize());
}

// More packets than the ring has and more arguments than a block has, while another thread asks after the stream.
CASE(full_ring) {
    hipStream_t stream = new_stream();
    hipEvent_t event = new_event();
    double* out = on_device<double>(200);
    Gate gate(stream);
    Large large{};
    for (int launch = 0; launch < 200; launch++) {
        large.values[0] = launch;
        sum_arguments<<<1, 1, 0, stream>>>(0, 0, 0, large, 0, out + launch);
    }
    std::atomic<int> records(0);
    std::thread asker([&] {
        for (int seen = -1; seen != records; usleep(20000)) seen = records;
        FAILS(hipStreamQuery(stream), NotReady);
        gate.open();
    });
    while (records++ < 20000) OK(hipEventRecord(event, stream));
    asker.join();
    std::vector<double> found = fetch(out, 200);
    for (int launch = 0; launch < 200; launch++) EQUAL(found[launch], launch);
}
