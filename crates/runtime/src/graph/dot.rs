//! A graph in Graphviz's DOT language.

use std::fmt::{self, Write};

use super::Graph;
use crate::memory::Direction;
use crate::work::Work;

impl Graph {
    /// With `details`, nodes show their parameters.
    pub fn to_dot(&self, details: bool) -> String {
        let body = fmt::from_fn(|f| self.write_dot(f, details));
        format!("digraph dot {{\n{body}}}\n")
    }

    fn write_dot(&self, f: &mut fmt::Formatter<'_>, details: bool) -> fmt::Result {
        let (state, graph) = (self.state.lock(), self.id);
        writeln!(f, "subgraph cluster_{graph} {{\nlabel=\"graph_{graph}\"")?;
        for (id, vertex) in &state.vertices {
            let (kind, parameters) = describe(&vertex.work);
            let mut label = format!("{id}\n{kind}");
            if details && !parameters.is_empty() {
                write!(label, "\n{parameters}")?;
            }
            let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            writeln!(f, "\"graph_{graph}_node_{id}\" [shape=\"rectangle\" label=\"{label}\"];")?;
            for dependent in &vertex.dependents {
                writeln!(f, "\"graph_{graph}_node_{id}\" -> \"graph_{graph}_node_{dependent}\";")?;
            }
            if let Work::Child(child) = &vertex.work {
                child.write_dot(f, details)?;
            }
        }
        writeln!(f, "}}")
    }
}

fn describe(work: &Work<'_>) -> (String, String) {
    let (kind, parameters) = match work {
        Work::Kernel(call) => {
            let (grid, block) = (call.geometry.workgroups(), call.geometry.workgroup);
            let parameters = format!("grid {grid:?}, block {block:?}, {} bytes shared", call.dynamic_lds_bytes);
            return (format!("KERNEL\n{}", call.function.name()), parameters);
        }
        Work::Child(child) => return (format!("graph_{}", child.id), String::new()),
        Work::Copy(copy) => {
            let kind = match copy.direction {
                Direction::HostToDevice if !copy.to.array.is_null() => "MEMCPY\nHtoA",
                Direction::DeviceToHost if !copy.from.array.is_null() => "MEMCPY\nAtoH",
                _ if !copy.extent.is_linear() => "MEMCPY",
                Direction::HostToHost => "MEMCPY\nHtoH",
                Direction::HostToDevice => "MEMCPY\nHtoD",
                Direction::DeviceToHost => "MEMCPY\nDtoH",
                Direction::DeviceToDevice | Direction::DeviceToDeviceByEngine => "MEMCPY\nDtoD",
                Direction::Inferred => "MEMCPY",
            };
            (kind, format!("{} to {}, {:?}", copy.from.base, copy.to.base, copy.extent))
        }
        Work::Fill(fill) => ("MEMSET", format!("{:?} to {}, {:?}", fill.pattern, fill.to.base, fill.extent)),
        Work::Host(function) => ("HOST", format!("{}({})", function.given.0, function.given.1)),
        Work::Record(event, _) => ("EVENT_RECORD", format!("{event:?}")),
        Work::Wait(event, _) => ("EVENT_WAIT", format!("{event:?}")),
        Work::Allocate(memory, request) => ("MEM_ALLOC", format!("{} bytes at {}", request.bytes, memory.address())),
        Work::Free(memory) => ("MEM_FREE", memory.address().to_string()),
        Work::Values(_) => ("BATCH_MEM_OP", String::new()),
        Work::Empty => ("EMPTY", String::new()),
    };
    (kind.into(), parameters)
}
