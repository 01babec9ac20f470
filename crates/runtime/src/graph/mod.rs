//! Graphs: nodes that hold checked work, and the edges between them.

mod dot;
mod executable;
mod node;
mod schedule;
mod user_object;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhip_device::Address;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

pub use executable::{Executable, Mismatch};
pub use node::{Node, NodeAttributes};
pub use user_object::UserObject;

use crate::handle::{Owned, object};
use crate::memory::{Reservation, sizes_that_suit};
use crate::work::{AllocationRequest, Work};
use crate::{Device, Handle, Result, Status, limits, require};
use user_object::Reference;

/// How many of a new allocation's ancestors are searched for memory that it can take over.
const REUSE_SEARCH: usize = 1024;

/// A node's number in its graph. Numbers rise and are not used twice, and a clone keeps them.
type Id = u64;

/// A number that no other graph or executable graph ever has.
fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

pub struct Graph {
    pub id: u64,
    /// The graph that this is a clone of, and the first number that it had not used by then.
    original: Option<(u64, Id)>,
    /// How many graphs enclose this one.
    depth: u32,
    /// A graph's lock is taken before those of the graphs inside it.
    state: Mutex<State>,
}

object!(Graph, "graph", InvalidValue);

#[derive(Default)]
struct State {
    vertices: BTreeMap<Id, Vertex>,
    next_id: Id,
    user_objects: Vec<Reference>,
    has_memory_nodes: bool,
    /// The executable that uses the memory of those nodes.
    memory_holder: Weak<Executable>,
    /// The last node to allocate or free each address.
    last_use: FxHashMap<Address, Id>,
}

struct Vertex {
    node: Owned<Node>,
    work: Work<'static>,
    attributes: NodeAttributes,
    /// For a kernel, the array of pointers to its arguments that the program may ask for.
    argument_pointers: Vec<Address>,
    dependencies: Vec<Id>,
    dependents: Vec<Id>,
}

impl Graph {
    fn new(original: Option<(u64, Id)>, depth: u32) -> Arc<Self> {
        Arc::new(Self { id: new_id(), original, depth, state: Mutex::default() })
    }

    pub fn create() -> Handle<Self> {
        Handle::new(Self::new(None, 0))
    }

    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        require!(!handle.is_null(), InvalidValue, "the graph is null");
        let graph = handle.get().map_err(|error| error.with_status(Status::IllegalState))?;
        require!(graph.depth == 0, InvalidValue, "a child graph belongs to its node");
        handle.remove().map(drop)
    }

    pub fn duplicate(&self) -> Result<Handle<Self>> {
        self.copy_at(0).map(Handle::new)
    }

    /// The work of a node of `parent` that runs a copy of this graph.
    pub fn as_child_of(&self, parent: &Self) -> Result<Work<'static>> {
        Ok(Work::Child(Arc::new(Owned::new(self.copy_at(parent.depth + 1)?))))
    }

    fn copy_at(&self, depth: u32) -> Result<Arc<Self>> {
        require!(depth <= limits::GRAPH_DEPTH, InvalidValue, "graphs nest at most {} deep", limits::GRAPH_DEPTH);
        let state = self.state.lock();
        require!(!state.has_memory_nodes, NotSupported, "a graph that allocates or frees memory cannot be copied");
        let copy = Self::new(Some((self.id, state.next_id)), depth);
        let mut vertices = BTreeMap::new();
        for (&id, vertex) in &state.vertices {
            let work = match &vertex.work {
                Work::Child(child) => child.as_child_of(&copy)?,
                work => work.clone(),
            };
            let (dependencies, dependents) = (vertex.dependencies.clone(), vertex.dependents.clone());
            vertices.insert(
                id,
                Vertex { attributes: vertex.attributes, dependents, ..copy.vertex(id, work, dependencies) },
            );
        }
        let (next_id, user_objects) = (state.next_id, state.user_objects.clone());
        *copy.state.lock() = State { vertices, next_id, user_objects, ..State::default() };
        Ok(copy)
    }

    fn vertex(self: &Arc<Self>, id: Id, work: Work<'static>, dependencies: Vec<Id>) -> Vertex {
        Vertex {
            node: Owned::new(Arc::new(Node { graph: Arc::downgrade(self), id })),
            work,
            attributes: NodeAttributes::default(),
            argument_pointers: Vec::new(),
            dependencies,
            dependents: Vec::new(),
        }
    }

    pub fn add(self: &Arc<Self>, work: Work<'static>, after: &[Handle<Node>]) -> Result<Handle<Node>> {
        let mut state = self.state.lock();
        let dependencies = state.ids(after)?;
        self.insert(&mut state, work, dependencies)
    }

    fn insert(self: &Arc<Self>, state: &mut State, work: Work<'static>, dependencies: Vec<Id>) -> Result<Handle<Node>> {
        let distinct =
            dependencies.len() < 2 || dependencies.iter().collect::<FxHashSet<_>>().len() == dependencies.len();
        require!(distinct, InvalidValue, "a dependency is listed twice");
        let id = state.next_id;
        if let Work::Allocate(memory, _) | Work::Free(memory) = &work {
            require!(self.depth == 0, NotSupported, "a child graph cannot allocate or free memory");
            let last = state.last_use.get(&memory.address()).map(|last| &state.vertices[last].work);
            let twice = matches!((last, &work), (Some(Work::Free(_)), Work::Free(_)));
            require!(!twice, InvalidValue, "the graph frees {} already", memory.address());
            state.last_use.insert(memory.address(), id);
            state.has_memory_nodes = true;
        }
        state.next_id += 1;
        dependencies.iter().for_each(|&dependency| state.vertex_mut(dependency).dependents.push(id));
        Ok(state.vertices.entry(id).or_insert(self.vertex(id, work, dependencies)).node.handle())
    }

    /// Adds a node that allocates. It takes over memory that is freed before it where there is some of a good size.
    pub fn add_allocation(
        self: &Arc<Self>,
        device: &'static Device,
        request: AllocationRequest,
        after: &[Handle<Node>],
    ) -> Result<(Handle<Node>, Address)> {
        let bytes = request.bytes;
        require!(bytes != 0, InvalidValue, "the allocation is empty");
        crate::ensure(bytes < limits::ALLOCATION_BYTES, Status::OutOfMemory)?;
        let mut state = self.state.lock();
        let dependencies = state.ids(after)?;
        let suits = |memory: &Reservation| {
            memory.device() == device && (bytes..=*sizes_that_suit(bytes).end()).contains(&memory.bytes())
        };
        let freed = state.ancestors(&dependencies).take(REUSE_SEARCH).find_map(|id| match &state.vertices[&id].work {
            Work::Free(memory) if suits(memory) && state.last_use[&memory.address()] == id => Some(memory.clone()),
            _ => None,
        });
        let memory = freed.map_or_else(|| Reservation::new(device, bytes), Ok)?;
        let address = memory.address();
        Ok((self.insert(&mut state, Work::Allocate(memory, request), dependencies)?, address))
    }

    /// Adds all the edges, or none.
    pub fn add_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result<()> {
        let mut state = self.state.lock();
        let edges = state.edges_to_change(from, to, false)?;
        for (from, to) in edges {
            state.vertex_mut(from).dependents.push(to);
            state.vertex_mut(to).dependencies.push(from);
        }
        Ok(())
    }

    /// Removes all the edges, or none.
    pub fn remove_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result<()> {
        let mut state = self.state.lock();
        let edges = state.edges_to_change(from, to, true)?;
        require!(
            edges.is_empty() || !state.has_memory_nodes,
            NotSupported,
            "a graph with memory nodes keeps its edges"
        );
        edges.into_iter().for_each(|(from, to)| state.disconnect(from, to));
        Ok(())
    }

    pub fn nodes(&self) -> Vec<Handle<Node>> {
        self.state.lock().vertices.values().map(|vertex| vertex.node.handle()).collect()
    }

    pub fn roots(&self) -> Vec<Handle<Node>> {
        let state = self.state.lock();
        state.vertices.values().filter(|vertex| vertex.dependencies.is_empty()).map(|root| root.node.handle()).collect()
    }

    /// The nodes that the edges leave, and those that they enter.
    pub fn edges(&self) -> (Vec<Handle<Node>>, Vec<Handle<Node>>) {
        let state = self.state.lock();
        let leaving =
            |(&from, vertex): (&Id, &Vertex)| Vec::from_iter(vertex.dependents.iter().map(move |&to| (from, to)));
        state.vertices.iter().flat_map(leaving).map(|(from, to)| (state.handle(from), state.handle(to))).unzip()
    }

    /// This graph's copy of a node of the graph that it was cloned from.
    pub fn find_copy_of(&self, original: &Node) -> Result<Handle<Node>> {
        let source = original.graph()?.id;
        let was_copied = self.original.is_some_and(|(graph, next_id)| graph == source && original.id < next_id);
        let copy =
            self.state.lock().vertices.get(&original.id).filter(|_| was_copied).map(|vertex| vertex.node.handle());
        copy.ok_or_else(|| Status::InvalidValue.because("the graph has no copy of that node"))
    }

    pub(crate) fn check_members(&self, nodes: &[Handle<Node>]) -> Result<()> {
        self.state.lock().ids(nodes).map(drop)
    }

    /// Whether each of `nodes` is one of `ends` or comes before one. Nodes that have been destroyed do not count.
    pub(crate) fn all_lead_to(&self, nodes: &[Handle<Node>], ends: &[Handle<Node>]) -> bool {
        let state = self.state.lock();
        let ids = |handles: &[Handle<Node>]| Vec::from_iter(handles.iter().flat_map(|&handle| state.id(handle)));
        let mut missing = FxHashSet::from_iter(ids(nodes));
        missing.is_empty() || state.ancestors(&ids(ends)).any(|id| missing.remove(&id) && missing.is_empty())
    }
}

impl State {
    fn id(&self, handle: Handle<Node>) -> Result<Id> {
        let id = handle.get()?.id;
        let member = self.vertices.get(&id).is_some_and(|vertex| vertex.node.handle() == handle);
        require!(member, InvalidValue, "the node {handle:?} belongs to another graph");
        Ok(id)
    }

    fn ids(&self, handles: &[Handle<Node>]) -> Result<Vec<Id>> {
        handles.iter().map(|&handle| self.id(handle)).collect()
    }

    fn handle(&self, id: Id) -> Handle<Node> {
        self.vertices[&id].node.handle()
    }

    fn vertex_mut(&mut self, id: Id) -> &mut Vertex {
        self.vertices.get_mut(&id).expect("edges join nodes of their graph")
    }

    fn has_edge(&self, from: Id, to: Id) -> bool {
        let (leaving, entering) = (&self.vertices[&from].dependents, &self.vertices[&to].dependencies);
        if leaving.len() < entering.len() { leaving.contains(&to) } else { entering.contains(&from) }
    }

    fn edges_to_change(&self, from: &[Handle<Node>], to: &[Handle<Node>], present: bool) -> Result<Vec<(Id, Id)>> {
        let edges: Vec<_> = self.ids(from)?.into_iter().zip(self.ids(to)?).collect();
        let mut seen = FxHashSet::default();
        for (position, &(from, to)) in edges.iter().enumerate() {
            require!(from != to, InvalidValue, "edge {position} joins a node to itself");
            require!(seen.insert((from, to)), InvalidValue, "edge {position} is listed twice");
            let state = if present { "not in the graph" } else { "in the graph already" };
            require!(self.has_edge(from, to) == present, InvalidValue, "edge {position} is {state}");
        }
        Ok(edges)
    }

    fn disconnect(&mut self, from: Id, to: Id) {
        self.vertex_mut(from).dependents.retain(|&id| id != to);
        self.vertex_mut(to).dependencies.retain(|&id| id != from);
    }

    /// These nodes and all that come before them, newest first.
    fn ancestors(&self, of: &[Id]) -> impl Iterator<Item = Id> + use<'_> {
        let mut seen = FxHashSet::from_iter(of.iter().copied());
        let mut next = BinaryHeap::from_iter(seen.iter().copied());
        std::iter::from_fn(move || {
            let id = next.pop()?;
            next.extend(self.vertices[&id].dependencies.iter().filter(|&&dependency| seen.insert(dependency)));
            Some(id)
        })
    }

    /// Each node after those it depends on, and otherwise in the order in which they were added.
    fn order(&self) -> Result<Vec<Id>> {
        let counts = self.vertices.iter().map(|(&id, vertex)| (id, vertex.dependencies.len()));
        let mut waiting: FxHashMap<_, _> = counts.clone().collect();
        let mut ready: BinaryHeap<_> = counts.filter(|&(_, count)| count == 0).map(|(id, _)| Reverse(id)).collect();
        let mut order = Vec::with_capacity(self.vertices.len());
        while let Some(Reverse(id)) = ready.pop() {
            order.push(id);
            for &dependent in &self.vertices[&id].dependents {
                if *waiting.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }
        require!(order.len() == self.vertices.len(), InvalidValue, "the graph has a cycle");
        Ok(order)
    }
}
