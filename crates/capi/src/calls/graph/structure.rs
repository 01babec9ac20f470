//! Graphs, their nodes and edges, and user objects.

use std::sync::Arc;

use anyhip_runtime::graph::{Executable, UserObject};

use super::*;
use crate::calls::stream::host_function;

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE_REFERENCES: u32 = 1;

/// With no array this gives the count. Otherwise it fills the array, with nulls after the last, and lowers the count.
fn list(nodes: &[Handle<Node>], to: NewNode, count: Out<u64>) -> Result<()> {
    if to.is_null() {
        return count.set(nodes.len() as u64);
    }
    let room = count.get()? as usize;
    to.set_all(nodes.iter().copied().chain(std::iter::repeat(Handle::NULL)).take(room))?;
    count.set(room.min(nodes.len()) as u64)
}

/// AMD's runtime lets a program count references to an object that is gone, and its own tests rely on that.
fn with_object(object: Handle<UserObject>, action: impl FnOnce(Arc<UserObject>) -> Result<()>) -> Result<()> {
    object.get().map_or_else(|error| if object.is_stale() { Ok(()) } else { Err(error) }, action)
}

exports!(
    #[export(hipGraphCreate, 4.3)]
    fn create(_: Call, graph: Out<Handle<Graph>>, flags: u32) -> Result<()> {
        check_flags(flags, 0)?;
        graph.set_with(|| Ok(Graph::create()))
    }

    #[export(hipGraphDestroy, 4.3)]
    fn destroy(_: Call, graph: Handle<Graph>) -> Result<()> {
        Graph::destroy(graph)
    }

    #[export(hipGraphClone, 4.5)]
    fn duplicate(_: Call, copy: Out<Handle<Graph>>, graph: Handle<Graph>) -> Result<()> {
        copy.set_with(|| graph.get()?.duplicate())
    }

    #[export(hipGraphNodeFindInClone, 4.5)]
    fn find_in_clone(_: Call, copy: NewNode, original: Handle<Node>, clone: Handle<Graph>) -> Result<()> {
        copy.set(clone.get()?.find_copy_of(&*original.get()?)?)
    }

    #[export(hipGraphDestroyNode, 4.5)]
    fn destroy_node(_: Call, node: Handle<Node>) -> Result<()> {
        node.get()?.destroy()
    }

    #[export(hipGraphAddDependencies, 4.4)]
    fn add_edges(_: Call, graph: Handle<Graph>, from: Nodes, to: Nodes, count: u64) -> Result<()> {
        graph.get()?.add_edges(from.slice(count)?, to.slice(count)?)
    }

    #[export(hipGraphRemoveDependencies, 4.5)]
    fn remove_edges(_: Call, graph: Handle<Graph>, from: Nodes, to: Nodes, count: u64) -> Result<()> {
        graph.get()?.remove_edges(from.slice(count)?, to.slice(count)?)
    }

    #[export(hipGraphGetNodes, 4.4)]
    fn nodes(_: Call, graph: Handle<Graph>, nodes: NewNode, count: Out<u64>) -> Result<()> {
        list(&graph.get()?.nodes(), nodes, count)
    }

    #[export(hipGraphGetRootNodes, 4.4)]
    fn roots(_: Call, graph: Handle<Graph>, nodes: NewNode, count: Out<u64>) -> Result<()> {
        list(&graph.get()?.roots(), nodes, count)
    }

    #[export(hipGraphGetEdges, 4.5)]
    fn edges(_: Call, graph: Handle<Graph>, from: NewNode, to: NewNode, count: Out<u64>) -> Result<()> {
        require!(from.is_null() == to.is_null(), InvalidValue, "only one of the two arrays is null");
        let ((sources, destinations), room) = (graph.get()?.edges(), count.get()?);
        list(&sources, from, count)?;
        count.set(room)?;
        list(&destinations, to, count)
    }

    #[export(hipGraphNodeGetDependencies, 4.5)]
    fn dependencies(_: Call, node: Handle<Node>, nodes: NewNode, count: Out<u64>) -> Result<()> {
        list(&node.get()?.dependencies()?, nodes, count)
    }

    #[export(hipGraphNodeGetDependentNodes, 4.5)]
    fn dependents(_: Call, node: Handle<Node>, nodes: NewNode, count: Out<u64>) -> Result<()> {
        list(&node.get()?.dependents()?, nodes, count)
    }

    #[export(hipGraphGetId, 7.18)]
    fn id(_: Call, graph: Handle<Graph>, id: Out<u32>) -> Result<()> {
        id.set(graph.get()?.id as u32)
    }

    #[export(hipGraphExecGetId, 7.18)]
    fn executable_id(_: Call, executable: Handle<Executable>, id: Out<u32>) -> Result<()> {
        id.set(executable.get()?.id as u32)
    }

    #[export(hipGraphNodeGetLocalId, 7.18)]
    fn node_id(_: Call, node: Handle<Node>, id: Out<u32>) -> Result<()> {
        id.set(node.get()?.id as u32)
    }

    #[export(hipGraphNodeGetToolsId, 7.18)]
    fn graph_and_node_id(_: Call, node: Handle<Node>, id: Out<[u32; 2]>) -> Result<()> {
        let node = node.get()?;
        id.set([node.id as u32, node.graph()?.id as u32])
    }

    #[export(hipGraphDebugDotPrint, 5.3)]
    fn write_dot(_: Call, graph: Handle<Graph>, path: Text, flags: u32) -> Result<()> {
        let (text, path) = (graph.get()?.to_dot(flags != 0), path.path()?);
        std::fs::write(path, text)
            .map_err(|error| Status::OperatingSystem.because(format_args!("cannot write {path:?}: {error}")))
    }

    #[export(hipUserObjectCreate, 5.3)]
    fn create_object(
        _: Call,
        object: Out<Handle<UserObject>>,
        resource: Address,
        destructor: Option<HostFn>,
        count: u32,
        flags: u32,
    ) -> Result<()> {
        require!(flags == NO_DESTRUCTOR_SYNC, InvalidValue, "the flags must be hipUserObjectNoDestructorSync");
        object.set_with(|| UserObject::create(host_function(destructor, resource)?, count))
    }

    #[export(hipUserObjectRetain, 5.3)]
    fn retain_object(_: Call, object: Handle<UserObject>, count: u32) -> Result<()> {
        with_object(object, |object| object.retain(count))
    }

    #[export(hipUserObjectRelease, 5.3)]
    fn release_object(_: Call, object: Handle<UserObject>, count: u32) -> Result<()> {
        with_object(object, |object| object.release(count))
    }

    #[export(hipGraphRetainUserObject, 5.3)]
    fn retain_in_graph(
        _: Call,
        graph: Handle<Graph>,
        object: Handle<UserObject>,
        count: u32,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, MOVE_REFERENCES.into())?;
        let graph = graph.get()?;
        with_object(object, |object| graph.retain(object, count, flags == MOVE_REFERENCES))
    }

    #[export(hipGraphReleaseUserObject, 5.3)]
    fn release_in_graph(_: Call, graph: Handle<Graph>, object: Handle<UserObject>, count: u32) -> Result<()> {
        let graph = graph.get()?;
        with_object(object, |object| graph.release(&object, count))
    }
);
