//! An instantiated graph: its nodes, and those of its child graphs, flattened into one order that keeps every edge.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::Schedule;
use super::user_object::Reference;
use super::{Graph, Node};
use crate::handle::{Owned, object};
use crate::memory::Reservation;
use crate::stream::{Point, Stream};
use crate::work::Work;
use crate::{Handle, Result, Status, require};

pub struct Executable {
    pub id: u64,
    /// As the program gave them.
    pub flags: u64,
    /// Whether a launch frees what the one before it left allocated.
    frees_on_launch: bool,
    state: Mutex<State>,
}

object!(Executable, "executable graph", InvalidValue);

struct State {
    plan: Plan,
    positions: FxHashMap<u64, usize>,
    schedule: Schedule,
    last_launch: Option<Point>,
}

#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    user_objects: Vec<Reference>,
    /// The memory that it allocates.
    memory: Vec<Arc<Reservation>>,
    has_memory_nodes: bool,
}

pub(super) struct Step {
    node: Handle<Node>,
    /// A child graph's node becomes empty, and the child's steps follow it.
    work: Work<'static>,
    /// For a child graph's node, how many steps those are.
    children: Option<usize>,
    /// How far back each step is that this one depends on.
    dependencies: Vec<usize>,
    /// The same across the bounds of child graphs, as positions in the whole plan.
    pub follows: Vec<usize>,
    enabled: bool,
}

impl Step {
    pub fn active_work(&self) -> &Work<'static> {
        if self.enabled { &self.work } else { &Work::Empty }
    }
}

/// Why an executable graph cannot take another graph's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Mismatch {
    Topology(Handle<Node>),
    NodeType(Handle<Node>),
    /// A kernel has moved to another device.
    Function(Handle<Node>),
    Parameters(Handle<Node>),
    /// Memory nodes cannot change.
    Unsupported(Handle<Node>),
}

impl Plan {
    fn of(graph: &Graph) -> Result<Self> {
        let mut plan = Self::default();
        plan.append(graph, None)?;
        let mut seen = FxHashSet::default();
        plan.memory.retain(|memory| seen.insert(memory.address()));
        Ok(plan)
    }

    /// Gives the positions of the steps after which the graph is complete. Its roots follow `parent`.
    fn append(&mut self, graph: &Graph, parent: Option<usize>) -> Result<Vec<usize>> {
        let state = graph.state.lock();
        self.user_objects.extend_from_slice(&state.user_objects);
        self.has_memory_nodes |= state.has_memory_nodes;
        let (mut positions, mut ends) = (FxHashMap::default(), FxHashMap::<_, Vec<usize>>::default());
        let (count, mut last) = (state.vertices.len(), Vec::new());
        self.steps.reserve(count);
        positions.reserve(count);
        ends.reserve(count);
        for id in state.order()? {
            let (vertex, position) = (&state.vertices[&id], self.steps.len());
            let mut dependencies: Vec<_> = vertex.dependencies.iter().map(|id| position - positions[id]).collect();
            dependencies.sort_unstable();
            positions.insert(id, position);
            let mut follows: Vec<_> = vertex.dependencies.iter().flat_map(|id| &ends[id]).copied().collect();
            follows.extend(parent.filter(|_| dependencies.is_empty()));
            let (node, work) = (vertex.node.handle(), vertex.work.clone());
            self.steps.push(Step { node, work, children: None, dependencies, follows, enabled: true });
            let mut end = vec![position];
            match &vertex.work {
                Work::Child(child) => {
                    end = self.append(child, Some(position))?;
                    self.steps[position].children = Some(self.steps.len() - position - 1);
                    self.steps[position].work = Work::Empty;
                }
                Work::Allocate(memory, _) => self.memory.push(memory.clone()),
                _ => {}
            }
            last.extend(end.iter().filter(|_| vertex.dependents.is_empty()));
            ends.insert(id, end);
        }
        Ok(if last.is_empty() { parent.into_iter().collect() } else { last })
    }
}

/// Gives `steps` the work of `new`, or changes nothing.
fn update(steps: &mut [Step], new: Vec<Step>) -> Result<(), Mismatch> {
    if steps.len() != new.len() {
        return Err(Mismatch::Topology(Handle::NULL));
    }
    for (old, new) in steps.iter().zip(&new) {
        let mismatch = match (&old.work, &new.work) {
            _ if !old.work.is_same_kind(&new.work) || old.children.is_some() != new.children.is_some() => {
                Mismatch::NodeType
            }
            _ if old.dependencies != new.dependencies || old.children != new.children => Mismatch::Topology,
            (Work::Kernel(old), Work::Kernel(new)) if old.function.device() != new.function.device() => {
                Mismatch::Function
            }
            (Work::Copy(old), Work::Copy(new)) if old.direction != new.direction => Mismatch::Parameters,
            (Work::Allocate(old, _), Work::Allocate(new, _)) | (Work::Free(old), Work::Free(new))
                if !Arc::ptr_eq(old, new) =>
            {
                Mismatch::Unsupported
            }
            _ => continue,
        };
        return Err(mismatch(new.node));
    }
    steps.iter_mut().zip(new).for_each(|(old, new)| old.work = new.work);
    Ok(())
}

impl Executable {
    pub fn instantiate(graph: &Graph, flags: u64, frees_on_launch: bool) -> Result<Handle<Self>> {
        let plan = Plan::of(graph)?;
        let exclusive = plan.has_memory_nodes;
        let positions = plan.steps.iter().enumerate().map(|(position, step)| (step.node.bits(), position)).collect();
        let state = Mutex::new(State { plan, positions, schedule: Schedule::default(), last_launch: None });
        let executable = Arc::new(Self { id: super::new_id(), flags, frees_on_launch, state });
        if exclusive {
            let holder = &mut graph.state.lock().memory_holder;
            require!(
                holder.strong_count() == 0,
                NotSupported,
                "a graph with memory nodes has one executable at a time"
            );
            *holder = Arc::downgrade(&executable);
        }
        Ok(Handle::new(executable))
    }

    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        handle.remove()?.state.lock().outlast_launches()
    }

    /// Each launch follows the one before it, whatever their streams.
    pub fn launch(&self, stream: &Arc<Stream>) -> Result<()> {
        let mut state = self.state.lock();
        if stream.capture_with(|graph, after| Ok((graph.add(state.plan.as_child_of(graph)?, after)?, ())))?.is_some() {
            return Ok(());
        }
        let leftover = state.plan.memory.iter().find(|memory| memory.is_allocated()).filter(|_| !self.frees_on_launch);
        if let Some(memory) = leftover {
            return Err(
                Status::InvalidValue.because(format_args!("{} from the last launch is not freed", memory.address()))
            );
        }
        stream.follow_null_stream_rules()?;
        state.last_launch.iter().try_for_each(|last| stream.wait_for(last))?;
        let State { plan, schedule, .. } = &mut *state;
        let submitted = schedule.submit(&plan.steps, stream);
        state.last_launch = Some(stream.end());
        submitted
    }

    /// Launches that are queued keep their old parameters.
    pub fn set(&self, node: Handle<Node>, work: Work<'static>) -> Result<()> {
        let mut state = self.to_change();
        let position = state.position(node)?;
        state.plan.steps[position].work.replace(work).map(drop)
    }

    /// As [`Self::set`], for the calls that let a copy or a fill change only so much.
    pub fn set_alike(&self, node: Handle<Node>, new: Work<'static>) -> Result<()> {
        let mut state = self.to_change();
        let position = state.position(node)?;
        let work = &mut state.plan.steps[position].work;
        match (&*work, &new) {
            (Work::Copy(old), Work::Copy(new)) => {
                require!(
                    old.direction == new.direction,
                    InvalidValue,
                    "a copy in an executable graph keeps its direction"
                );
            }
            (Work::Fill(old), Work::Fill(new)) => {
                let alike = old.owner() == new.owner() && (new.extent.is_linear() || old.extent == new.extent);
                require!(alike, InvalidValue, "a fill in an executable graph keeps its device and, in 2D, its size");
            }
            _ => {}
        }
        work.replace(new).map(drop)
    }

    pub fn set_child(&self, node: Handle<Node>, graph: &Graph) -> Result<()> {
        let new = Plan::of(graph)?;
        let mut state = self.to_change();
        let position = state.position(node)?;
        let children = state.plan.steps[position].children;
        let children = children.ok_or_else(|| Status::InvalidValue.because("the node is not a child graph"))?;
        update(&mut state.plan.steps[position + 1..][..children], new.steps)
            .map_err(|mismatch| Status::InvalidValue.because(format_args!("the graphs differ: {mismatch:?}")))
    }

    /// Takes the parameters of a graph with the same shape. Nodes are still named by the first graph's handles.
    pub fn update(&self, graph: &Graph) -> Result<Result<(), Mismatch>> {
        let Plan { steps, mut user_objects, .. } = Plan::of(graph)?;
        let mut state = self.to_change();
        let outcome = update(&mut state.plan.steps, steps);
        if outcome.is_ok() {
            if !state.plan.user_objects.is_empty() {
                state.outlast_launches()?;
            }
            std::mem::swap(&mut state.plan.user_objects, &mut user_objects);
        }
        Ok(outcome)
    }

    pub fn is_enabled(&self, node: Handle<Node>) -> Result<bool> {
        self.state.lock().switchable(node).map(|step| step.enabled)
    }

    pub fn set_enabled(&self, node: Handle<Node>, enabled: bool) -> Result<()> {
        self.to_change().switchable(node).map(|step| step.enabled = enabled)
    }

    fn to_change(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.schedule.outdate();
        state
    }
}

impl Plan {
    /// A launch during a capture becomes a child graph: a chain of the steps.
    fn as_child_of(&self, parent: &Graph) -> Result<Work<'static>> {
        let chain = Graph::new(None, parent.depth + 1);
        chain.state.lock().user_objects.clone_from(&self.user_objects);
        let mut last = None;
        for step in self.steps.iter().filter(|step| step.enabled) {
            last = Some(chain.add(step.work.clone(), last.as_slice())?);
        }
        Ok(Work::Child(Arc::new(Owned::new(chain))))
    }
}

impl State {
    fn position(&self, node: Handle<Node>) -> Result<usize> {
        node.get()?;
        let position = self.positions.get(&node.bits()).copied();
        position.ok_or_else(|| Status::InvalidValue.because(format_args!("the node {node:?} was not in the graph")))
    }

    fn switchable(&mut self, node: Handle<Node>) -> Result<&mut Step> {
        let position = self.position(node)?;
        let step = &mut self.plan.steps[position];
        let switchable = matches!(step.work, Work::Kernel(_) | Work::Copy(_) | Work::Fill(_));
        require!(switchable, InvalidValue, "only kernel, copy and fill nodes can be switched off");
        Ok(step)
    }

    /// Queues keep their own copies of commands, but not of the memory and user objects that those use.
    fn outlast_launches(&self) -> Result<()> {
        let lends = self.plan.has_memory_nodes || !self.plan.user_objects.is_empty();
        self.last_launch.iter().filter(|_| lends).try_for_each(Point::wait)
    }
}
