//! Reading and changing one node of a graph.

use std::sync::{Arc, Weak};

use anyhip_device::Address;

use super::{Graph, Id, State, Vertex};
use crate::handle::object;
use crate::launch::KernelCall;
use crate::work::Work;
use crate::{Error, Handle, Result, Status, require};

pub struct Node {
    pub(super) graph: Weak<Graph>,
    pub id: Id,
}

object!(Node, "graph node", InvalidValue);

/// Hints about a kernel node, which are only kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeAttributes {
    pub priority: i32,
    /// The value that made it cooperative, or not.
    pub cooperative: i32,
    pub access_policy_window: [u64; 4],
}

fn destroyed() -> Error {
    Status::InvalidValue.because("the node has been destroyed")
}

impl Node {
    pub fn graph(&self) -> Result<Arc<Graph>> {
        self.graph.upgrade().ok_or_else(destroyed)
    }

    fn with_graph<T>(&self, action: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let graph = self.graph()?;
        let mut state = graph.state.lock();
        if state.vertices.contains_key(&self.id) { action(&mut state) } else { Err(destroyed()) }
    }

    fn with<T>(&self, action: impl FnOnce(&mut Vertex) -> Result<T>) -> Result<T> {
        self.with_graph(|state| action(state.vertex_mut(self.id)))
    }

    pub fn read<T>(&self, action: impl FnOnce(&Work<'static>) -> Result<T>) -> Result<T> {
        self.with(|vertex| action(&vertex.work))
    }

    /// Replaces the node's work with more of the same kind.
    pub fn set(&self, work: Work<'static>) -> Result<()> {
        // The old work may hold a child graph, whose user objects' destructors must not run under the lock.
        self.with(|vertex| vertex.work.replace(work)).map(drop)
    }

    pub fn with_kernel<T>(
        &self,
        action: impl FnOnce(&mut KernelCall<'static>, &mut NodeAttributes) -> Result<T>,
    ) -> Result<T> {
        self.with(|vertex| match &mut vertex.work {
            Work::Kernel(call) => action(call, &mut vertex.attributes),
            _ => Err(Status::InvalidValue.because("the node is not a kernel node")),
        })
    }

    /// The address of an array of pointers to a kernel node's arguments, valid until the node changes. The program may
    /// write through them.
    pub fn argument_pointers(&self) -> Result<Address> {
        self.with(|vertex| {
            vertex.argument_pointers.clear();
            if let Work::Kernel(call) = &mut vertex.work {
                let base = Address::of(call.arguments.to_mut().as_mut_ptr());
                vertex.argument_pointers.extend(call.function.parameters().iter().map(|at| base + at.start as u64));
            }
            Ok(if vertex.argument_pointers.is_empty() {
                Address::NULL
            } else {
                Address::of(vertex.argument_pointers.as_mut_ptr())
            })
        })
    }

    pub fn dependencies(&self) -> Result<Vec<Handle<Self>>> {
        self.with_graph(|state| Ok(state.vertices[&self.id].dependencies.iter().map(|&id| state.handle(id)).collect()))
    }

    pub fn dependents(&self) -> Result<Vec<Handle<Self>>> {
        self.with_graph(|state| Ok(state.vertices[&self.id].dependents.iter().map(|&id| state.handle(id)).collect()))
    }

    pub fn destroy(&self) -> Result<()> {
        let removed = self.with_graph(|state| {
            require!(!state.has_memory_nodes, NotSupported, "a graph with memory nodes keeps its nodes");
            let vertex = state.vertex_mut(self.id);
            let (before, after) = (std::mem::take(&mut vertex.dependencies), std::mem::take(&mut vertex.dependents));
            before.into_iter().for_each(|from| state.disconnect(from, self.id));
            after.into_iter().for_each(|to| state.disconnect(self.id, to));
            Ok(state.vertices.remove(&self.id))
        });
        removed.map(drop)
    }
}

impl Work<'static> {
    /// Changes a node's parameters, and gives the old ones. A kernel node stays cooperative.
    pub(super) fn replace(&mut self, mut new: Self) -> Result<Self> {
        require!(self.is_same_kind(&new), InvalidValue, "the node is of another type");
        require!(!matches!(new, Self::Allocate(..) | Self::Free(_)), NotSupported, "a memory node cannot be changed");
        if let (Self::Kernel(old), Self::Kernel(new)) = (&*self, &mut new) {
            new.set_cooperative(old.is_cooperative())?;
        }
        Ok(std::mem::replace(self, new))
    }
}
