//! Nodes that fill.

use anyhip_device::Pattern;
use anyhip_runtime::graph::Executable;
use anyhip_runtime::memory::Fill;

use super::*;
use crate::calls::fill::rows;

impl hipMemsetParams {
    pub(super) fn to_fill(self) -> Result<Fill> {
        require!(self.width != 0 && self.height != 0, InvalidValue, "the width or the height is zero");
        let pattern = match self.elementSize {
            1 => Pattern::U8(self.value as u8),
            2 => Pattern::U16(self.value as u16),
            4 => Pattern::U32(self.value),
            other => return unknown("size of element", other),
        };
        rows(self.dst, self.pitch, pattern, self.width, self.height)
    }
}

/// ABI 7 dropped the driver's own structure for the runtime's.
fn driver_fill(call: Call, fill: In<HIP_MEMSET_NODE_PARAMS>) -> Result<Fill> {
    if call.abi >= Abi::V7 {
        return fill.cast::<hipMemsetParams>().get()?.to_fill();
    }
    let HIP_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize: size, width, height } = fill.get()?;
    hipMemsetParams { dst, elementSize: size, height, pitch, value, width }.to_fill()
}

exports!(
    #[export(hipGraphAddMemsetNode, 4.3)]
    fn add_fill(
        _: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        fill: In<hipMemsetParams>,
    ) -> Result<()> {
        add(node, graph, after, count, fill.get()?.to_fill()?)
    }

    #[export(hipGraphMemsetNodeSetParams, 4.4)]
    fn set_fill(_: Call, node: Handle<Node>, fill: In<hipMemsetParams>) -> Result<()> {
        node.get()?.set(fill.get()?.to_fill()?.into())
    }

    #[export(hipGraphExecMemsetNodeSetParams, 4.5)]
    fn update_fill(
        _: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        fill: In<hipMemsetParams>,
    ) -> Result<()> {
        executable.get()?.set_alike(node, fill.get()?.to_fill()?.into())
    }

    #[export(hipDrvGraphAddMemsetNode, 5.6, [6, 7])]
    fn add_driver_fill(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        fill: In<HIP_MEMSET_NODE_PARAMS>,
    ) -> Result<()> {
        add(node, graph, after, count, driver_fill(call, fill)?)
    }

    #[export(hipDrvGraphExecMemsetNodeSetParams, 6.2)]
    fn update_driver_fill(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        fill: In<HIP_MEMSET_NODE_PARAMS>,
    ) -> Result<()> {
        executable.get()?.set_alike(node, driver_fill(call, fill)?.into())
    }

    #[export(hipGraphMemsetNodeGetParams, 4.4)]
    fn get_fill(_: Call, node: Handle<Node>, fill: Out<hipMemsetParams>) -> Result<()> {
        read(node, fill, |work| {
            let Work::Fill(Fill { to, extent, pattern, .. }) = work else { return None };
            Some(hipMemsetParams {
                dst: to.base,
                elementSize: pattern.bytes() as u32,
                height: extent.height * extent.depth,
                pitch: to.pitch,
                value: pattern.repeated() >> (32 - 8 * pattern.bytes()),
                width: extent.width / pattern.bytes(),
            })
        })
    }
);
