//! Host, value, event, child and empty nodes, and the calls that take any type of node.

use std::mem::offset_of;
use std::sync::Arc;

use anyhip_runtime::Event;
use anyhip_runtime::graph::Executable;
use anyhip_runtime::memory::free_node;
use anyhip_runtime::stream::ValueBatch;

use super::kernel::kernel_work;
use super::*;
use crate::calls::stream::host_function;
use crate::calls::values::{self, POLLED};

// `hipGraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD: u32 = 4;
const EMPTY: u32 = 5;
const WAIT: u32 = 6;
const RECORD: u32 = 7;
const ALLOCATE: u32 = 10;
const FREE: u32 = 11;
const VALUES: u32 = 14;

fn host(given: In<hipHostNodeParams>) -> Result<anyhip_runtime::work::HostFunction> {
    let given = given.get()?;
    host_function(given.r#fn, given.userData)
}

fn value_batch(given: In<hipBatchMemOpNodeParams>) -> Result<Work<'static>> {
    let given = given.get()?;
    values::batch(given.ctx, given.paramArray, given.count, given.flags)
}

fn event_of_node(event: Handle<Event>) -> Result<Arc<Event>> {
    event.get().map_err(|error| error.with_status(Status::InvalidValue))
}

/// The type of a node, and where the parameters for that type are.
fn split(any: In<hipGraphNodeParams>) -> Result<(u32, In<()>)> {
    Ok((any.cast().get()?, (any.address() + offset_of!(hipGraphNodeParams, reserved1) as u64).into()))
}

fn any_work(
    call: Call,
    any: In<hipGraphNodeParams>,
    graph: impl FnOnce() -> Result<Arc<Graph>>,
) -> Result<Work<'static>> {
    let (kind, given) = split(any)?;
    Ok(match kind {
        KERNEL => kernel_work(call, given.cast())?,
        COPY => given.cast::<hipMemcpyNodeParams>().get()?.copyParams.to_copy()?.into(),
        FILL => given.cast::<hipMemsetParams>().get()?.to_fill()?.into(),
        HOST => Work::Host(host(given.cast())?),
        CHILD => given.cast::<Handle<Graph>>().get()?.get()?.as_child_of(&*graph()?)?,
        EMPTY => Work::Empty,
        WAIT | RECORD => {
            let event = given.cast().get()?;
            (if kind == WAIT { Work::Wait } else { Work::Record })(event, event_of_node(event)?)
        }
        FREE => free_node(given.cast().get()?)?,
        _ => return unknown("type of node for this call", kind),
    })
}

exports!(
    #[export(hipGraphAddHostNode, 4.5)]
    fn add_host(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        function: In<hipHostNodeParams>,
    ) -> Result<()> {
        add(node, graph, after, count, Work::Host(host(function)?))
    }

    #[export(hipGraphHostNodeSetParams, 4.5)]
    fn set_host(_: Call, node: Handle<Node>, function: In<hipHostNodeParams>) -> Result<()> {
        node.get()?.set(Work::Host(host(function)?))
    }

    #[export(hipGraphExecHostNodeSetParams, 4.5)]
    fn update_host(
        _: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        function: In<hipHostNodeParams>,
    ) -> Result<()> {
        executable.get()?.set(node, Work::Host(host(function)?))
    }

    #[export(hipGraphHostNodeGetParams, 4.5)]
    fn get_host(_: Call, node: Handle<Node>, function: Out<[Address; 2]>) -> Result<()> {
        read(node, function, |work| if let Work::Host(function) = work { Some(function.given.into()) } else { None })
    }

    #[export(hipGraphAddEventRecordNode, 4.5)]
    fn add_record(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        event: Handle<Event>,
    ) -> Result<()> {
        add(node, graph, after, count, Work::Record(event, event_of_node(event)?))
    }

    #[export(hipGraphEventRecordNodeSetEvent, 4.5)]
    fn set_record(_: Call, node: Handle<Node>, event: Handle<Event>) -> Result<()> {
        node.get()?.set(Work::Record(event, event_of_node(event)?))
    }

    #[export(hipGraphExecEventRecordNodeSetEvent, 4.5)]
    fn update_record(_: Call, executable: Handle<Executable>, node: Handle<Node>, event: Handle<Event>) -> Result<()> {
        executable.get()?.set(node, Work::Record(event, event_of_node(event)?))
    }

    #[export(hipGraphEventRecordNodeGetEvent, 4.5)]
    fn get_record(_: Call, node: Handle<Node>, event: Out<Handle<Event>>) -> Result<()> {
        read(node, event, |work| if let Work::Record(event, _) = work { Some(*event) } else { None })
    }

    #[export(hipGraphAddEventWaitNode, 4.5)]
    fn add_wait(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        event: Handle<Event>,
    ) -> Result<()> {
        add(node, graph, after, count, Work::Wait(event, event_of_node(event)?))
    }

    #[export(hipGraphEventWaitNodeSetEvent, 4.5)]
    fn set_wait(_: Call, node: Handle<Node>, event: Handle<Event>) -> Result<()> {
        node.get()?.set(Work::Wait(event, event_of_node(event)?))
    }

    #[export(hipGraphExecEventWaitNodeSetEvent, 4.5)]
    fn update_wait(_: Call, executable: Handle<Executable>, node: Handle<Node>, event: Handle<Event>) -> Result<()> {
        executable.get()?.set(node, Work::Wait(event, event_of_node(event)?))
    }

    #[export(hipGraphEventWaitNodeGetEvent, 4.5)]
    fn get_wait(_: Call, node: Handle<Node>, event: Out<Handle<Event>>) -> Result<()> {
        read(node, event, |work| if let Work::Wait(event, _) = work { Some(*event) } else { None })
    }

    #[export(hipGraphAddBatchMemOpNode, 6.4, limited(POLLED))]
    fn add_values(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        batch: In<hipBatchMemOpNodeParams>,
    ) -> Result<()> {
        add(node, graph, after, count, value_batch(batch)?)
    }

    #[export(hipGraphBatchMemOpNodeSetParams, 6.4)]
    fn set_values(_: Call, node: Handle<Node>, batch: In<hipBatchMemOpNodeParams>) -> Result<()> {
        node.get()?.set(value_batch(batch)?)
    }

    #[export(hipGraphExecBatchMemOpNodeSetParams, 6.4)]
    fn update_values(
        _: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        batch: In<hipBatchMemOpNodeParams>,
    ) -> Result<()> {
        executable.get()?.set(node, value_batch(batch)?)
    }

    #[export(hipGraphBatchMemOpNodeGetParams, 6.4)]
    fn get_values(_: Call, node: Handle<Node>, batch: Out<hipBatchMemOpNodeParams>) -> Result<()> {
        read(node, batch, |work| {
            let Work::Values(ValueBatch { given: (context, operations), .. }) = work else { return None };
            let (start, count) = (Address::of(operations.as_ptr()), operations.len() as u32);
            Some(hipBatchMemOpNodeParams { ctx: *context, count, paramArray: start.into(), flags: 0 })
        })
    }

    #[export(hipGraphAddEmptyNode, 4.4)]
    fn add_empty(_: Call, node: NewNode, graph: Handle<Graph>, after: Nodes, count: u64) -> Result<()> {
        add(node, graph, after, count, Work::Empty)
    }

    #[export(hipGraphAddChildGraphNode, 4.5)]
    fn add_child(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        child: Handle<Graph>,
    ) -> Result<()> {
        add(node, graph, after, count, child.get()?.as_child_of(&*graph.get()?)?)
    }

    #[export(hipGraphChildGraphNodeGetGraph, 4.5)]
    fn get_child(_: Call, node: Handle<Node>, child: Out<Handle<Graph>>) -> Result<()> {
        read(node, child, |work| if let Work::Child(child) = work { Some(child.handle()) } else { None })
    }

    #[export(hipGraphExecChildGraphNodeSetParams, 4.5)]
    fn update_child(_: Call, executable: Handle<Executable>, node: Handle<Node>, child: Handle<Graph>) -> Result<()> {
        executable.get()?.set_child(node, &*child.get()?)
    }

    #[export(hipGraphNodeGetType, 4.5)]
    fn node_type(_: Call, node: Handle<Node>, kind: Out<u32>) -> Result<()> {
        read(node, kind, |work| {
            Some(match work {
                Work::Kernel(_) => KERNEL,
                Work::Copy(_) => COPY,
                Work::Fill(_) => FILL,
                Work::Host(_) => HOST,
                Work::Child(_) => CHILD,
                Work::Values(_) => VALUES,
                Work::Empty => EMPTY,
                Work::Wait(..) => WAIT,
                Work::Record(..) => RECORD,
                Work::Allocate(..) => ALLOCATE,
                Work::Free(_) => FREE,
            })
        })
    }

    #[export(hipGraphAddNode, 5.5, [6, 7])]
    fn add_any(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        any: In<hipGraphNodeParams>,
    ) -> Result<()> {
        match split(any)? {
            (ALLOCATE, given) => memory::add_allocation(call, node, graph, after.slice(count)?, given.address().into()),
            _ => add(node, graph, after, count, any_work(call, any, || graph.get())?),
        }
    }

    #[export(hipGraphNodeSetParams, 6.2)]
    fn set_any(call: Call, node: Handle<Node>, any: In<hipGraphNodeParams>) -> Result<()> {
        let node = node.get()?;
        node.set(any_work(call, any, || node.graph())?)
    }

    #[export(hipGraphExecNodeSetParams, 6.2)]
    fn update_any(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        any: In<hipGraphNodeParams>,
    ) -> Result<()> {
        match split(any)? {
            (CHILD, given) => update_child(call, executable, node, given.cast().get()?),
            _ => executable.get()?.set(node, any_work(call, any, || node.get()?.graph())?),
        }
    }
);
