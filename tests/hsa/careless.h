// A client of HSA that makes one mistake in each case, which the simulator must refuse.

#define HSA(function) ((decltype(&function))dlsym(dlopen("libhsa-runtime64.so.1", RTLD_NOW), #function))

struct Client {
    std::vector<hsa_agent_t> agents;
    hsa_queue_t* queue;
    hsa_signal_t done;

    // It ends the process well when the simulator stops the queue or raises a fault.
    Client() {
        OK(HSA(hsa_init)());
        OK(HSA(hsa_iterate_agents)([](hsa_agent_t agent, void* all) { return ((decltype(agents)*)all)->push_back(agent), HSA_STATUS_SUCCESS; }, &agents));
        OK(HSA(hsa_amd_register_system_event_handler)([](const hsa_amd_event_t*, void*) -> hsa_status_t { _exit(0); }, nullptr));
        OK(HSA(hsa_queue_create)(agents[1], 64, HSA_QUEUE_TYPE_MULTI, [](hsa_status_t, hsa_queue_t*, void*) { _exit(0); }, nullptr, 0, 0, &queue));
        OK(HSA(hsa_signal_create)(1, 0, nullptr, &done));
    }

    // In the first pool of an agent, which is 0 for the host.
    char* allocate(int owner, bool granted) {
        hsa_amd_memory_pool_t pool;
        void* memory;
        HSA(hsa_amd_agent_iterate_memory_pools)(agents[owner], [](hsa_amd_memory_pool_t it, void* first) { return *(hsa_amd_memory_pool_t*)first = it, HSA_STATUS_INFO_BREAK; }, &pool);
        OK(HSA(hsa_amd_memory_pool_allocate)(pool, 4096, 0, &memory));
        if (granted) OK(HSA(hsa_amd_agents_allow_access)(1, &agents[1], nullptr, memory));
        return (char*)memory;
    }

    template <class Packet>
    Packet* next_slot() {
        return (Packet*)queue->base_address + HSA(hsa_queue_add_write_index_relaxed)(queue, 1);
    }

    void ring() { HSA(hsa_signal_store_screlease)(queue->doorbell_signal, 0); }

    // The kernel takes a pointer, and reads the size of its workgroup from its hidden arguments.
    void dispatch(char* arguments) {
        std::ifstream file(std::getenv("CODE"));
        std::string code(std::istreambuf_iterator<char>(file), {});
        hsa_code_object_reader_t reader;
        hsa_executable_t executable;
        hsa_executable_symbol_t symbol;
        hsa_kernel_dispatch_packet_t packet{HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, arguments, 0, done};
        OK(HSA(hsa_code_object_reader_create_from_memory)(code.data(), code.size(), &reader));
        OK(HSA(hsa_executable_create_alt)(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
        OK(HSA(hsa_executable_load_agent_code_object)(executable, agents[1], reader, nullptr, nullptr));
        OK(HSA(hsa_executable_freeze)(executable, nullptr));
        OK(HSA(hsa_executable_get_symbol_by_name)(executable, "size.kd", &agents[1], &symbol));
        OK(HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object));
        *next_slot<hsa_kernel_dispatch_packet_t>() = packet;
        ring();
        must_not_complete();
    }

    void must_not_complete() {
        HSA(hsa_signal_wait_scacquire)(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
        _exit(1);
    }
};

CASE(half_written_packet) {
    Client client;
    auto* packet = client.next_slot<hsa_barrier_and_packet_t>();
    packet->completion_signal = client.done, packet->header = HSA_PACKET_TYPE_BARRIER_AND;
    client.ring();
    client.must_not_complete();
}

CASE(early_doorbell) {
    Client client;
    client.next_slot<hsa_barrier_and_packet_t>();
    client.ring();
}

CASE(misaligned_arguments) {
    Client client;
    client.dispatch(client.allocate(0, true) + 8);
}

CASE(arguments_not_granted) {
    Client client;
    client.dispatch(client.allocate(0, false));
}

CASE(pointer_not_granted) {
    Client client;
    char* arguments = client.allocate(0, true);
    *(char**)arguments = client.allocate(2, false);
    client.dispatch(arguments);
}

CASE(wrong_hidden_arguments) {
    Client client;
    client.dispatch(client.allocate(0, true));
}

CASE(copy_not_granted) {
    Client client;
    TRUE(HSA(hsa_amd_memory_async_copy)(client.allocate(1, false), client.agents[1], client.allocate(0, false), client.agents[0], 64, 0, nullptr, client.done));
}

CASE(wrong_engine) {
    Client client;
    TRUE(HSA(hsa_amd_memory_async_copy_on_engine)(client.allocate(1, false), client.agents[1], client.allocate(0, true), client.agents[0], 64, 0, nullptr, client.done, HSA_AMD_SDMA_ENGINE_1, false));
}

CASE(destroyed_signal) {
    Client client;
    OK(HSA(hsa_signal_destroy)(client.done));
    HSA(hsa_signal_load_relaxed)(client.done);
}
