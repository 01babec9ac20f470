//! Instantiating, launching and updating graphs.

use anyhip_runtime::graph::{Executable, Mismatch};

use super::*;

const FREE_ON_LAUNCH: u64 = 0x1;
const UPLOAD: u64 = 0x2;
const DEVICE_LAUNCH: u64 = 0x4;
const NODE_PRIORITIES: u64 = 0x8;

fn instantiate_with(executable: Out<Handle<Executable>>, graph: Handle<Graph>, flags: u64, known: u64) -> Result<()> {
    check_flags(flags, known)?;
    executable.set_with(|| Executable::instantiate(&*graph.get()?, flags, flags & FREE_ON_LAUNCH != 0))
}

exports!(
    #[export(hipGraphInstantiate, 4.3)]
    fn instantiate(_: Call, executable: Out<Handle<Executable>>, graph: Handle<Graph>) -> Result<()> {
        instantiate_with(executable, graph, 0, 0)
    }

    #[export(hipGraphInstantiateWithFlags, 4.5)]
    fn instantiate_with_flags(
        _: Call,
        executable: Out<Handle<Executable>>,
        graph: Handle<Graph>,
        flags: u64,
    ) -> Result<()> {
        instantiate_with(executable, graph, flags, FREE_ON_LAUNCH | NODE_PRIORITIES)
    }

    #[export(hipGraphInstantiateWithParams, 6.1)]
    fn instantiate_with_parameters(
        _: Call,
        executable: Out<Handle<Executable>>,
        graph: Handle<Graph>,
        parameters: Out<hipGraphInstantiateParams>,
    ) -> Result<()> {
        let given = parameters.get()?;
        let outcome = match given.flags.count_ones() {
            0 | 1 => instantiate_with(
                executable,
                graph,
                given.flags,
                FREE_ON_LAUNCH | UPLOAD | DEVICE_LAUNCH | NODE_PRIORITIES,
            ),
            _ => Err(Status::InvalidValue.because("this call takes one flag at a time")),
        };
        parameters.set(hipGraphInstantiateParams {
            errNode_out: Handle::NULL,
            result_out: outcome.is_err().into(),
            ..given
        })?;
        outcome
    }

    #[export(hipGraphExecDestroy, 4.3)]
    fn destroy(_: Call, executable: Handle<Executable>) -> Result<()> {
        Executable::destroy(executable)
    }

    #[export(hipGraphLaunch, 4.3, limited("branches run one after another"))]
    #[export(hipGraphLaunch_spt, 5.3, per_thread, limited("branches run one after another"))]
    fn launch(call: Call, executable: Handle<Executable>, stream: Handle<Stream>) -> Result<()> {
        executable.get()?.launch(&call.stream(stream)?)
    }

    /// There is nothing to upload: a launch submits the graph's commands one by one.
    #[export(hipGraphUpload, 5.3)]
    fn upload(call: Call, executable: Handle<Executable>, stream: Handle<Stream>) -> Result<()> {
        executable.get().and(call.stream(stream)).map(drop)
    }

    #[export(hipGraphExecGetFlags, 6.2)]
    fn flags(_: Call, executable: Handle<Executable>, flags: Out<u64>) -> Result<()> {
        flags.set(executable.get()?.flags)
    }

    /// Programs try this first and instantiate again if it fails, so failing is not reported.
    #[export(hipGraphExecUpdate, 4.5)]
    fn update(
        _: Call,
        executable: Handle<Executable>,
        graph: Handle<Graph>,
        culprit: NewNode,
        result: Out<u32>,
    ) -> Result<()> {
        culprit.check().and(result.check())?;
        let (code, node) = match executable.get()?.update(&*graph.get()?)? {
            Ok(()) => (0, Handle::NULL),
            Err(Mismatch::Topology(node)) => (2, node),
            Err(Mismatch::NodeType(node)) => (3, node),
            Err(Mismatch::Parameters(node)) => (5, node),
            Err(Mismatch::Unsupported(node)) => (6, node),
            Err(Mismatch::Function(node)) => (7, node),
        };
        culprit.set(node).and(result.set(code))?;
        anyhip_runtime::ensure(code == 0, Status::GraphExecUpdateFailure)
    }

    #[export(hipGraphNodeGetEnabled, 5.3)]
    fn is_enabled(_: Call, executable: Handle<Executable>, node: Handle<Node>, enabled: Out<u32>) -> Result<()> {
        enabled.set(executable.get()?.is_enabled(node)?.into())
    }

    #[export(hipGraphNodeSetEnabled, 5.3)]
    fn set_enabled(_: Call, executable: Handle<Executable>, node: Handle<Node>, enabled: u32) -> Result<()> {
        executable.get()?.set_enabled(node, enabled != 0)
    }
);
