//! Capturing streams into graphs.

use anyhip_runtime::graph::{Graph, Node};
use anyhip_runtime::stream::{CaptureMode, CaptureStatus, Ordering};

use super::prelude::*;

const MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
const REPLACE_DEPENDENCIES: u32 = 1;

fn capture_mode(code: u32) -> Result<CaptureMode> {
    MODES.get(code as usize).map_or_else(|| unknown("capture mode", code), |&mode| Ok(mode))
}

exports!(
    #[export(hipStreamBeginCapture, 4.3)]
    #[export(hipStreamBeginCapture_spt, 5.3, per_thread)]
    fn begin(call: Call, stream: Handle<Stream>, mode: u32) -> Result<()> {
        let stream = call.stream(stream)?;
        // That the null stream cannot be captured comes before a bad mode.
        let mode = capture_mode(mode)
            .or_else(|error| (stream.ordering() == Ordering::Null).then_some(CaptureMode::Global).ok_or(error))?;
        stream.begin_capture(mode, None)
    }

    #[export(hipStreamBeginCaptureToGraph, 6.1)]
    fn begin_into(
        call: Call,
        stream: Handle<Stream>,
        graph: Handle<Graph>,
        after: In<Handle<Node>>,
        edge_data: Address,
        count: u64,
        mode: u32,
    ) -> Result<()> {
        require!(edge_data.is_null(), NotSupported, "edges carry no data, as in AMD's runtime");
        call.stream(stream)?.begin_capture(capture_mode(mode)?, Some((graph, after.slice(count)?)))
    }

    #[export(hipStreamEndCapture, 4.3)]
    #[export(hipStreamEndCapture_spt, 5.3, per_thread)]
    fn end(call: Call, stream: Handle<Stream>, graph: Out<Handle<Graph>>) -> Result<()> {
        graph.set(Handle::NULL)?;
        graph.set(call.stream(stream)?.end_capture()?)
    }

    #[export(hipStreamIsCapturing, 4.3)]
    #[export(hipStreamIsCapturing_spt, 5.3, per_thread)]
    fn is_capturing(call: Call, stream: Handle<Stream>, status: Out<u32>) -> Result<()> {
        status_and_id(call, stream, status, Address::NULL.into())
    }

    #[export(hipStreamGetCaptureInfo, 4.5)]
    #[export(hipStreamGetCaptureInfo_spt, 5.3, per_thread)]
    fn status_and_id(call: Call, stream: Handle<Stream>, status: Out<u32>, id: Out<u64>) -> Result<()> {
        information(call, stream, status, id, Address::NULL.into(), Address::NULL.into(), Address::NULL.into())
    }

    #[export(hipStreamGetCaptureInfo_v2, 4.5)]
    #[export(hipStreamGetCaptureInfo_v2_spt, 5.3, per_thread)]
    fn information(
        call: Call,
        stream: Handle<Stream>,
        status: Out<u32>,
        id: Out<u64>,
        graph: Out<Handle<Graph>>,
        dependencies: Out<Address>,
        count: Out<u64>,
    ) -> Result<()> {
        status.check()?;
        let (state, capture) = call.stream(stream)?.capture_info()?;
        if let Some(capture) = capture {
            id.set_if_wanted(capture.id);
            graph.set_if_wanted(capture.graph);
            dependencies.set_if_wanted(Address::of(capture.dependencies.as_ptr()));
            count.set_if_wanted(capture.dependencies.len() as u64);
        }
        status.set(match state {
            CaptureStatus::None => 0,
            CaptureStatus::Active => 1,
            CaptureStatus::Invalidated => 2,
        })
    }

    #[export(hipStreamUpdateCaptureDependencies, 4.5)]
    fn update_dependencies(
        call: Call,
        stream: Handle<Stream>,
        nodes: In<Handle<Node>>,
        count: u64,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, REPLACE_DEPENDENCIES.into())?;
        call.stream(stream)?.update_capture_dependencies(nodes.slice(count)?, flags == REPLACE_DEPENDENCIES)
    }

    #[export(hipThreadExchangeStreamCaptureMode, 5.0)]
    fn exchange_mode(_: Call, mode: Out<u32>) -> Result<()> {
        mode.set(capture_mode(mode.get()?)?.exchange() as u32)
    }
);
