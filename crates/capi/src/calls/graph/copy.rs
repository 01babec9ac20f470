//! Nodes that copy.

use anyhip_runtime::graph::Executable;
use anyhip_runtime::memory::Copy as Checked;

use super::*;
use crate::calls::copy::{from_symbol, linear, to_symbol};

fn read_copy<T: Copy>(node: Handle<Node>, result: Out<T>, convert: impl FnOnce(&Checked) -> T) -> Result<()> {
    read(node, result, |work| if let Work::Copy(copy) = work { Some(convert(copy)) } else { None })
}

/// A node may be made to copy memory onto itself, but not changed to.
fn new_ends(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Checked> {
    require!(to != from, InvalidValue, "the source is the destination");
    linear(to, from, bytes, kind)?.for_node()
}

/// These calls have one status for whatever is wrong with the copy, but for its symbol.
fn update(executable: Handle<Executable>, node: Handle<Node>, copy: Result<Checked>) -> Result<()> {
    let copy = copy.map_err(|error| match error.status {
        Status::InvalidSymbol => error,
        _ => error.with_status(Status::InvalidValue),
    });
    executable.get()?.set_alike(node, copy?.into())
}

exports!(
    #[export(hipGraphAddMemcpyNode, 4.3)]
    fn add_box(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        copy: In<hipMemcpy3DParms>,
    ) -> Result<()> {
        add(node, graph, after, count, copy.get()?.to_copy()?)
    }

    #[export(hipGraphMemcpyNodeSetParams, 4.4)]
    fn set_box(_: Call, node: Handle<Node>, copy: In<hipMemcpy3DParms>) -> Result<()> {
        node.get()?.set(copy.get()?.to_copy()?.into())
    }

    #[export(hipGraphExecMemcpyNodeSetParams, 4.5)]
    fn update_box(
        _: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        copy: In<hipMemcpy3DParms>,
    ) -> Result<()> {
        update(executable, node, copy.get()?.to_copy())
    }

    #[export(hipGraphMemcpyNodeGetParams, 4.4)]
    fn get_box(_: Call, node: Handle<Node>, copy: Out<hipMemcpy3DParms>) -> Result<()> {
        read_copy(node, copy, hipMemcpy3DParms::of)
    }

    #[export(hipDrvGraphAddMemcpyNode, 5.6, [6, 7])]
    fn add_driver_box(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        copy: In<HIP_MEMCPY3D>,
    ) -> Result<()> {
        add(node, graph, after, count, HIP_MEMCPY3D::read(call, copy)?)
    }

    #[export(hipDrvGraphMemcpyNodeSetParams, 6.0)]
    fn set_driver_box(call: Call, node: Handle<Node>, copy: In<HIP_MEMCPY3D>) -> Result<()> {
        node.get()?.set(HIP_MEMCPY3D::read(call, copy)?.into())
    }

    #[export(hipDrvGraphExecMemcpyNodeSetParams, 6.2)]
    fn update_driver_box(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        copy: In<HIP_MEMCPY3D>,
    ) -> Result<()> {
        executable.get()?.set(node, HIP_MEMCPY3D::read(call, copy)?.into())
    }

    #[export(hipDrvGraphMemcpyNodeGetParams, 6.0)]
    fn get_driver_box(call: Call, node: Handle<Node>, copy: Out<HIP_MEMCPY3D>) -> Result<()> {
        read_copy(node, copy, |copy| HIP_MEMCPY3D::of(copy, call.abi))
    }

    #[export(hipGraphAddMemcpyNode1D, 4.3)]
    fn add_linear(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        to: Address,
        from: Address,
        bytes: u64,
        kind: u32,
    ) -> Result<()> {
        add(node, graph, after, count, linear(to, from, bytes, kind)?.for_node()?)
    }

    #[export(hipGraphMemcpyNodeSetParams1D, 4.5)]
    fn set_linear(_: Call, node: Handle<Node>, to: Address, from: Address, bytes: u64, kind: u32) -> Result<()> {
        node.get()?.set(new_ends(to, from, bytes, kind)?.into())
    }

    #[export(hipGraphExecMemcpyNodeSetParams1D, 4.5)]
    fn update_linear(
        _: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        to: Address,
        from: Address,
        bytes: u64,
        kind: u32,
    ) -> Result<()> {
        update(executable, node, new_ends(to, from, bytes, kind))
    }

    #[export(hipGraphAddMemcpyNodeToSymbol, 4.5)]
    fn add_to_symbol(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        symbol: Address,
        from: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        add(node, graph, after, count, to_symbol(call, symbol, from, bytes, offset, kind)?.for_node()?)
    }

    #[export(hipGraphMemcpyNodeSetParamsToSymbol, 4.5)]
    fn set_to_symbol(
        call: Call,
        node: Handle<Node>,
        symbol: Address,
        from: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        node.get()?.set(to_symbol(call, symbol, from, bytes, offset, kind)?.for_node()?.into())
    }

    #[export(hipGraphExecMemcpyNodeSetParamsToSymbol, 4.5)]
    fn update_to_symbol(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        symbol: Address,
        from: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        update(executable, node, to_symbol(call, symbol, from, bytes, offset, kind).and_then(Checked::for_node))
    }

    #[export(hipGraphAddMemcpyNodeFromSymbol, 4.5)]
    fn add_from_symbol(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        to: Address,
        symbol: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        add(node, graph, after, count, from_symbol(call, to, symbol, bytes, offset, kind)?.for_node()?)
    }

    #[export(hipGraphMemcpyNodeSetParamsFromSymbol, 4.5)]
    fn set_from_symbol(
        call: Call,
        node: Handle<Node>,
        to: Address,
        symbol: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        node.get()?.set(from_symbol(call, to, symbol, bytes, offset, kind)?.for_node()?.into())
    }

    #[export(hipGraphExecMemcpyNodeSetParamsFromSymbol, 4.5)]
    fn update_from_symbol(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        to: Address,
        symbol: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<()> {
        update(executable, node, from_symbol(call, to, symbol, bytes, offset, kind).and_then(Checked::for_node))
    }
);
