//! Nodes that allocate and free.

use anyhip_runtime::memory::free_node;
use anyhip_runtime::work::AllocationRequest;

use super::*;
use crate::calls::pool::{ON_DEVICE, PINNED, check_reset, device_of};

pub(super) fn add_allocation(
    call: Call,
    node: NewNode,
    graph: Handle<Graph>,
    after: &[Handle<Node>],
    allocation: Out<hipMemAllocNodeParams>,
) -> Result<()> {
    let given = node.check().and(allocation.get())?;
    let device = device_of(call, &given.poolProps)?;
    for grant in given.accessDescs.slice(given.accessDescCount)? {
        device.lend_memory_to(call.device(grant.location.id)?)?;
    }
    let request =
        AllocationRequest { bytes: given.bytesize, access: (given.accessDescs.address(), given.accessDescCount) };
    let (added, dptr) = graph.get()?.add_allocation(device, request, after)?;
    node.set(added).and(allocation.set(hipMemAllocNodeParams { dptr, ..given }))
}

exports!(
    #[export(hipGraphAddMemAllocNode, 5.5, limited("the memory is held from when the node is made"))]
    fn add_allocate(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        allocation: Out<hipMemAllocNodeParams>,
    ) -> Result<()> {
        add_allocation(call, node, graph, after.slice(count)?, allocation)
    }

    #[export(hipGraphMemAllocNodeGetParams, 5.5)]
    fn get_allocate(_: Call, node: Handle<Node>, allocation: Out<hipMemAllocNodeParams>) -> Result<()> {
        read(node, allocation, |work| {
            let Work::Allocate(memory, request) = work else { return None };
            Some(hipMemAllocNodeParams {
                poolProps: hipMemPoolProps {
                    allocType: PINNED,
                    handleTypes: 0,
                    location: hipMemLocation { r#type: ON_DEVICE, id: memory.device().ordinal() },
                    win32SecurityAttributes: Address::NULL,
                    maxSize: 0,
                    reserved: [0; _],
                },
                accessDescs: request.access.0.into(),
                accessDescCount: request.access.1,
                bytesize: request.bytes,
                dptr: memory.address(),
            })
        })
    }

    #[export(hipGraphAddMemFreeNode, 5.5)]
    #[export(hipDrvGraphAddMemFreeNode, 6.2)]
    fn add_free(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        pointer: Address,
    ) -> Result<()> {
        add(node, graph, after, count, free_node(pointer)?)
    }

    #[export(hipGraphMemFreeNodeGetParams, 5.5)]
    fn get_free(_: Call, node: Handle<Node>, pointer: Out<Address>) -> Result<()> {
        read(node, pointer, |work| if let Work::Free(memory) = work { Some(memory.address()) } else { None })
    }

    #[export(hipDeviceGetGraphMemAttribute, 4.5)]
    fn attribute(call: Call, device: i32, attribute: u32, bytes: Out<u64>) -> Result<()> {
        let usage = call.device(device)?.graph_memory.usage();
        match [usage.used, usage.most_used, usage.reserved, usage.most_reserved].get(attribute as usize) {
            Some(&value) => bytes.set(value),
            None => unknown("attribute of graph memory", attribute),
        }
    }

    #[export(hipDeviceSetGraphMemAttribute, 4.5)]
    fn set_attribute(call: Call, device: i32, attribute: u32, value: In<u64>) -> Result<()> {
        let memory = &call.device(device)?.graph_memory;
        match attribute {
            1 => check_reset(value).map(|()| memory.reset_most_used()),
            3 => check_reset(value).map(|()| memory.reset_most_reserved()),
            _ => unknown("attribute of graph memory that can be set", attribute),
        }
    }

    #[export(hipDeviceGraphMemTrim, 4.5, limited("memory goes back when its graphs are destroyed, and not before"))]
    fn trim(call: Call, device: i32) -> Result<()> {
        call.device(device).map(drop)
    }
);
