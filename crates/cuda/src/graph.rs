//! A recording is one of the driver's graphs.

use std::{
    ptr::{null, null_mut},
    sync::Arc,
};

use anyhip_device::{Command, Error, Launch, Recording, Result, Step};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{
    context::Context,
    copy,
    device::ours,
    driver::{CuGraph, CuGraphExec, CuNode, CuStream, Driver, KernelNode, Outcome, PROGRAMMATIC_EDGE, output, status},
    fault::REMEMBERED,
    kernel::{Grid, Translated},
};

type Nodes = SmallVec<[CuNode; 1]>;

pub struct Graph {
    context: Arc<Context>,
    built: Mutex<Option<Built>>,
}

struct Built {
    context: Arc<Context>,
    /// It lasts as long as the executable, whose nodes are named by this one's.
    graph: CuGraph,
    executable: CuGraphExec,
    steps: Vec<Recorded>,
    /// The first few different kernels, to name after a fault.
    kernels: Vec<Arc<str>>,
}

struct Recorded {
    command: Option<Command<'static>>,
    after: Vec<usize>,
    /// A chain: the driver may need several nodes for one command.
    nodes: Nodes,
    end: Option<End>,
}

/// The node after which a step is complete.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    node: CuNode,
    overlaps: bool,
}

impl Graph {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, built: Mutex::default() }
    }

    /// Starts the graph, and gives `launched` the names of its kernels.
    ///
    /// # Safety
    /// The stream is alive and on this graph's GPU.
    pub unsafe fn replay<T>(&self, stream: CuStream, launched: impl FnOnce(&[Arc<str>]) -> T) -> Result<T> {
        let built = self.built.lock();
        let built = built.as_ref().ok_or_else(|| Error::Unsupported("the graph holds no recording".into()))?;
        // SAFETY: by the caller's word, and the lock keeps other threads from the executable.
        self.context.enter(|driver| unsafe { driver.cuGraphLaunch(built.executable, stream) })?;
        Ok(launched(&built.kernels))
    }
}

impl Recording for Graph {
    fn set(&self, steps: Vec<Step<'_>>) -> Result<bool> {
        let mut slot = self.built.lock();
        let mut old = slot.take();
        // Whatever stops an update, starting afresh either works or fails with the cause.
        let updated = old.take_if(|built| built.update(&steps).unwrap_or(false));
        *slot = if updated.is_some() { updated } else { Built::new(&self.context, steps)? };
        Ok(slot.as_mut().map(Built::name_kernels).is_some())
    }
}

fn translated<'a>(launch: &'a Launch<'_>) -> Result<&'a Translated> {
    ours(&*launch.kernel)
}

fn kernel_node(grid: &Grid, parameter: &mut *mut u8) -> KernelNode {
    let &Grid { function, blocks, threads, shared_bytes } = grid;
    KernelNode { function, blocks, threads, shared_bytes, parameters: parameter, extra: null_mut() }
}

impl Built {
    fn new(context: &Arc<Context>, steps: Vec<Step<'_>>) -> Result<Option<Self>> {
        // SAFETY: the driver writes one handle.
        let graph = context.enter(|driver| output(|graph| unsafe { driver.cuGraphCreate(graph, 0) }))?;
        let executable = CuGraphExec::default();
        let mut built = Self { context: context.clone(), graph, executable, steps: Vec::new(), kernels: Vec::new() };
        for step in steps {
            if !built.add(step)? {
                return Ok(None);
            }
        }
        // SAFETY: the graph is alive, and the driver writes one handle.
        built.executable =
            context.enter(|driver| output(|it| unsafe { driver.cuGraphInstantiateWithFlags(it, graph, 0) }))?;
        Ok(Some(built))
    }

    /// Gives `false` for a copy or fill whose shape the driver takes only in a stream.
    fn add(&mut self, Step { command, after }: Step<'_>) -> Result<bool> {
        let (context, graph) = (&*self.context, self.graph);
        let mut ends: SmallVec<_> = after.iter().filter_map(|&step| self.steps[step].end).collect();
        ends.sort_unstable();
        ends.dedup();
        let mut chain = Chain { driver: context.driver, graph, ends, nodes: Nodes::new() };
        let accepted = |outcome: Outcome| match outcome {
            Err(failure) if failure.status == status::INVALID_VALUE => Ok(false),
            outcome => outcome.map(|()| true),
        };
        // SAFETY: the graph is alive, each call writes one handle, and the driver copies what it is given.
        let added =
            unsafe {
                match &command {
                    Some(Command::Launch(launch)) => {
                        let kernel = translated(launch)?;
                        let overlaps = kernel.may_overlap(launch);
                        kernel.for_each_grid(launch, self.steps.len() as u64, |driver, grid, parameter| {
                            let kernel = kernel_node(grid, parameter);
                            chain.push(overlaps, |node| driver.cuGraphAddKernelNode(node, graph, null(), 0, &kernel))
                        })?;
                        true
                    }
                    Some(Command::Copy(transfer)) => context.enter(|driver| {
                        let copy = copy::describe(transfer);
                        accepted(chain.push(false, |node| {
                            driver.cuGraphAddMemcpyNode(node, graph, null(), 0, &copy, context.handle)
                        }))
                    })?,
                    Some(Command::Fill(fill)) => context.enter(|driver| {
                        accepted(copy::for_each_rectangle(fill, |rectangle| {
                            chain.push(false, |node| {
                                driver.cuGraphAddMemsetNode(node, graph, null(), 0, &rectangle.node(), context.handle)
                            })
                        }))
                    })?,
                    Some(_) => false,
                    None if chain.ends.len() < 2 => true,
                    None => context.enter(|driver| {
                        chain.push(false, |node| driver.cuGraphAddEmptyNode(node, graph, null(), 0)).map(|()| true)
                    })?,
                }
            };
        let (command, end) = (command.map(Command::into_owned), chain.ends.first().copied());
        self.steps.push(Recorded { command, after, nodes: chain.nodes, end });
        Ok(added)
    }

    /// Changes the launches that differ, in place. Gives `false` if more than that has changed.
    fn update(&mut self, steps: &[Step<'_>]) -> Result<bool> {
        if !self.steps.iter().map(|old| &old.after).eq(steps.iter().map(|new| &new.after)) {
            return Ok(false);
        }
        for (position, (recorded, step)) in (0..).zip(self.steps.iter_mut().zip(steps)) {
            let (old, new) = match (&recorded.command, &step.command) {
                (None, None) => continue,
                (Some(Command::Copy(old)), Some(Command::Copy(new))) if old == new => continue,
                (Some(Command::Fill(old)), Some(Command::Fill(new))) if old == new => continue,
                (Some(Command::Launch(old)), Some(Command::Launch(new))) if old == new => continue,
                (Some(Command::Launch(old)), Some(Command::Launch(new))) => (old, new),
                _ => return Ok(false),
            };
            let (kernel, &[node]) = (translated(new)?, &recorded.nodes[..]) else { return Ok(false) };
            if !Translated::is_one_grid(new) || kernel.may_overlap(new) != translated(old)?.may_overlap(old) {
                return Ok(false);
            }
            // SAFETY: the node is one of the executable's kernels, and the driver copies what it is given.
            kernel.for_each_grid(new, position, |driver, grid, parameter| unsafe {
                driver.cuGraphExecKernelNodeSetParams(self.executable, node, &kernel_node(grid, parameter))
            })?;
            recorded.command = step.command.clone().map(Command::into_owned);
        }
        Ok(true)
    }

    fn name_kernels(&mut self) {
        self.kernels.clear();
        for step in &self.steps {
            if let Some(Command::Launch(launch)) = &step.command
                && let Ok(kernel) = translated(launch)
                && self.kernels.len() < REMEMBERED
                && !self.kernels.iter().any(|known| Arc::ptr_eq(known, kernel.name()))
            {
                self.kernels.push(kernel.name().clone());
            }
        }
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handles. The driver lets launches finish, and refuses a null executable.
        let _ = self.context.enter(|driver| unsafe {
            driver.cuGraphExecDestroy(self.executable).and(driver.cuGraphDestroy(self.graph))
        });
    }
}

/// The nodes of one step, as they are added.
struct Chain {
    driver: &'static Driver,
    graph: CuGraph,
    /// What the next node follows.
    ends: SmallVec<[End; 4]>,
    nodes: Nodes,
}

impl Chain {
    /// Between two kernels that may overlap, the edge lets the second start early. It then waits by itself.
    fn push(&mut self, overlaps: bool, create: impl FnOnce(*mut CuNode) -> Outcome) -> Outcome {
        let (driver, graph, node) = (self.driver, self.graph, output(create)?);
        let early = overlaps && matches!(self.ends[..], [End { overlaps: true, .. }]);
        for End { node: from, .. } in self.ends.drain(..) {
            // SAFETY: both nodes are the graph's, and each array has the one element that the count says.
            unsafe {
                if !early || driver.cuGraphAddDependencies_v2(graph, &from, &node, &PROGRAMMATIC_EDGE, 1).is_err() {
                    driver.cuGraphAddDependencies(graph, &from, &node, 1)?;
                }
            }
        }
        self.ends.push(End { node, overlaps });
        self.nodes.push(node);
        Ok(())
    }
}
