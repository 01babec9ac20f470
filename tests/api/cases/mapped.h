// Virtual memory management.
#include "../process.h"

hipMemAllocationProp memory_of(int device, hipMemAllocationHandleType export_as = hipMemHandleTypeNone) {
    return {hipMemAllocationTypePinned, export_as, {hipMemLocationTypeDevice, device}};
}

size_t page_of(int device = 0) {
    auto properties = memory_of(device);
    return get(hipMemGetAllocationGranularity, &properties, hipMemAllocationGranularityMinimum);
}

auto new_pages(size_t bytes, hipMemAllocationProp properties = memory_of(0)) {
    return get(hipMemCreate, bytes, &properties, 0);
}

char* new_addresses(size_t bytes) { return (char*)get(hipMemAddressReserve, bytes, 0, nullptr, 0); }

hipError_t allow(void* at, size_t bytes, hipMemAccessFlags flags = hipMemAccessFlagsProtReadWrite, int device = 0) {
    hipMemAccessDesc access{{hipMemLocationTypeDevice, device}, flags};
    return hipMemSetAccess(at, bytes, &access, 1);
}

int* mapped_anywhere(hipMemGenericAllocationHandle_t pages, size_t bytes, int device = 0) {
    char* at = new_addresses(bytes);
    OK(hipMemMap(at, bytes, 0, pages, 0));
    OK(allow(at, bytes, hipMemAccessFlagsProtReadWrite, device));
    return (int*)at;
}

// quiet
CASE(a_reservation_grows_in_place_and_copies_cross_its_mappings) {
    EQUAL(attribute(hipDeviceAttributeVirtualMemoryManagementSupported), 1);
    size_t page = page_of();
    char* base = (char*)get(hipMemAddressReserve, 8 * page, 16 * page, nullptr, 0);
    EQUAL(size_t(base) % (16 * page), 0);
    auto data = pattern(3 * page);
    for (size_t i = 0; i < 3; i++) {
        auto pages = new_pages(page);
        OK(hipMemMap(base + i * page, page, 0, pages, 0));
        OK(hipMemRelease(pages));
        OK(allow(base, (i + 1) * page));
        OK(hipMemcpy(base + i * page, &data[i * page], page, hipMemcpyHostToDevice));
    }
    OK(hipMemset(base + page - 3, 0, 11));
    append<<<1, 1>>>((int*)(base + page), 7);
    std::memset(&data[page - 3], 0, 11), data[page] = 7;
    TRUE(fetch((unsigned char*)base, 3 * page) == data);
    EQUAL(get(hipPointerGetAttributes, base + page + 5).type, hipMemoryTypeDevice);
    OK(hipMemUnmap(base, 3 * page));
    OK(hipMemAddressFree(base, 8 * page));
}

// quiet
CASE(pages_keep_their_contents_wherever_they_are_mapped) {
    size_t page = page_of();
    auto pages = new_pages(2 * page);
    int *one = mapped_anywhere(pages, 2 * page), *other = mapped_anywhere(pages, 2 * page);
    OK(hipMemset(one, 0, 4));
    append<<<1, 1>>>(one, 1);
    append<<<1, 1>>>(other, 2);
    OK(hipMemUnmap(one, 2 * page));
    OK(hipMemUnmap(other, 2 * page));
    EQUAL(fetch(mapped_anywhere(pages, 2 * page)), 12);
}

CASE(an_allocation_handle_lasts_while_it_is_held_or_mapped) {
    size_t page = page_of();
    auto pages = new_pages(page);
    int* memory = mapped_anywhere(pages, page);
    OK(hipMemRelease(pages));
    FAILS(hipMemRelease(pages), InvalidValue);
    EQUAL(get(hipMemRetainAllocationHandle, memory + 9), pages);
    OK(hipMemUnmap(memory, page));
    EQUAL(get(hipMemGetAllocationPropertiesFromHandle, pages).location.type, hipMemLocationTypeDevice);
    OK(hipMemRelease(pages));
    FAILS(hipMemMap(memory, page, 0, pages, 0), InvalidValue);
}

// devices: cpu
CASE(pages_count_as_used_memory_until_they_are_released) {
    size_t before, during, after, total;
    OK(hipMemGetInfo(&before, &total));
    auto pages = new_pages(64 << 20);
    OK(hipMemGetInfo(&during, &total));
    OK(hipMemRelease(pages));
    OK(hipMemGetInfo(&after, &total));
    EQUAL(before - during, 64 << 20), EQUAL(after, before);
    auto properties = memory_of(0);
    FAILS(hipMemCreate(&pages, size_t(1) << 50, &properties, 0), OutOfMemory);
}

// stderr: are not whole mappings
// stderr: hipMemSetAccess has not allowed this use
CASE(mappings_refuse_what_would_crash) {
    size_t page = page_of();
    char *base = new_addresses(4 * page), bytes[2] = {};
    auto pages = new_pages(2 * page);
    hipMemLocation device{hipMemLocationTypeDevice, 0};
    FAILS(hipMemcpy(base, bytes, 1, hipMemcpyDefault), InvalidValue);
    FAILS(hipMemMap(base + 3 * page, 2 * page, 0, pages, 0), InvalidValue);
    FAILS(hipMemMap(base, 4 * page, 0, pages, 0), InvalidValue);
    FAILS(hipMemMap(base + 256, 2 * page, 0, pages, 0), InvalidValue);
    OK(hipMemMap(base, 2 * page, 0, pages, 0));
    FAILS(hipMemMap(base + page, 2 * page, 0, pages, 0), InvalidValue);
    EQUAL(get(hipMemGetAccess, &device, base), hipMemAccessFlagsProtNone);
    FAILS(hipMemcpy(bytes, base, 1, hipMemcpyDefault), InvalidValue);
    FAILS(allow(base, page), InvalidValue);
    OK(allow(base, 2 * page, hipMemAccessFlagsProtRead));
    EQUAL(get(hipMemGetAccess, &device, base + page), hipMemAccessFlagsProtRead);
    OK(hipMemcpy(bytes, base, 1, hipMemcpyDefault));
    FAILS(hipMemset(base, 0, 1), InvalidValue);
    FAILS(hipMemcpy(bytes, base + 2 * page - 1, 2, hipMemcpyDefault), InvalidValue);
    FAILS(hipFree(base), InvalidValue);
    FAILS(hipMemUnmap(base, page), InvalidValue);
    FAILS(hipMemAddressFree(base, 4 * page), InvalidValue);
    append<<<1, 1>>>((int*)base, 1);
    FAILS(hipDeviceSynchronize(), IllegalAddress);
}

// devices: 2
// quiet
CASE(a_reservation_takes_the_memory_of_any_device) {
    size_t page = page_of(0);
    char* base = new_addresses(2 * page);
    for (int device : {0, 1}) {
        OK(hipSetDevice(device));
        OK(hipMemMap(base + device * page, page, 0, new_pages(page, memory_of(device)), 0));
        OK(allow(base + device * page, page, hipMemAccessFlagsProtReadWrite, device));
        OK(device == 0 ? hipMemset(base, 0, 4) : hipMemcpy(base + page, base, 4, hipMemcpyDefault));
        append<<<1, 1>>>((int*)(base + device * page), device + 1);
        OK(hipDeviceSynchronize());
    }
    EQUAL(fetch((int*)(base + page)), 12);
    OK(hipMemUnmap(base, 2 * page));
    OK(hipMemAddressFree(base, 2 * page));
}

// devices: cpu:2+1
CASE(each_device_has_its_own_access_to_a_mapping) {
    size_t page = page_of();
    int* memory = mapped_anywhere(new_pages(page), page, 1);
    FAILS(allow(memory, page, hipMemAccessFlagsProtRead, 2), InvalidValue);
    OK(allow(memory, page, hipMemAccessFlagsProtRead, 0));
    OK(hipSetDevice(1));
    append<<<1, 1>>>(memory, 5);
    EQUAL(fetch(memory), 5);
}

CASE(pages_go_to_another_process_as_a_descriptor) {
    constexpr auto DESCRIPTOR = hipMemHandleTypePosixFileDescriptor;
    Partner child([](Partner& parent) {
        int descriptor = parent.receive_descriptor();
        for (void* form : {(void*)intptr_t(descriptor), (void*)&descriptor}) {
            append<<<1, 1>>>(mapped_anywhere(get(hipMemImportFromShareableHandle, form, DESCRIPTOR), page_of()), 2);
        }
        hipMemGenericAllocationHandle_t pages;
        FAILS(hipMemImportFromShareableHandle(&pages, (void*)STDERR_FILENO, DESCRIPTOR), InvalidValue);
        OK(hipDeviceSynchronize());
        parent.send();
    });
    auto pages = new_pages(page_of(), memory_of(0, DESCRIPTOR));
    int *memory = mapped_anywhere(pages, page_of()), descriptor, one = 1;
    OK(hipMemcpy(memory, &one, sizeof one, hipMemcpyDefault));
    FAILS(hipMemExportToShareableHandle(&descriptor, new_pages(page_of()), DESCRIPTOR, 0), InvalidValue);
    OK(hipMemExportToShareableHandle(&descriptor, pages, DESCRIPTOR, 0));
    child.send_descriptor(descriptor), child.receive();
    EQUAL(fetch(memory), 122);
}
