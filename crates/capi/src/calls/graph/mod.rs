//! Graphs. Each type of node is added, read, set, and set in an executable graph; all four go through its work.

mod copy;
mod executable;
mod fill;
mod kernel;
mod memory;
mod other;
mod structure;

use anyhip_runtime::graph::{Graph, Node};
use anyhip_runtime::work::Work;

use super::prelude::*;
use crate::export::Export;

pub const EXPORTS: &[&[Export]] = &[
    structure::EXPORTS,
    executable::EXPORTS,
    kernel::EXPORTS,
    copy::EXPORTS,
    fill::EXPORTS,
    memory::EXPORTS,
    other::EXPORTS,
];

type Nodes = In<Handle<Node>>;
type NewNode = Out<Handle<Node>>;

fn add(node: NewNode, graph: Handle<Graph>, after: Nodes, count: u64, work: impl Into<Work<'static>>) -> Result<()> {
    node.set_with(|| graph.get()?.add(work.into(), after.slice(count)?))
}

/// Gives the program what `extract` finds in a node, which is nothing if the node is of another type.
fn read<T: Copy>(node: Handle<Node>, result: Out<T>, extract: impl FnOnce(&Work<'static>) -> Option<T>) -> Result<()> {
    let found = node.get()?.read(|work| Ok(extract(work)))?;
    result.set(found.ok_or_else(|| Status::InvalidValue.because("the node is of another type"))?)
}
