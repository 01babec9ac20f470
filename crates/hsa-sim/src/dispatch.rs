//! Kernel dispatch packets: checking one, and running it as a launch on the CPU device.
//!
//! The CPU device writes an argument block of its own, and compiles kernels for the hidden arguments that follow from
//! the launch. So the client's hidden arguments must be those, and only its pointers to services are passed on.

use std::borrow::Cow;

use anyhip_code_object::{ArgumentKind, Hidden, Kernel};
use anyhip_device::{Address, Apertures, Command, Error, Fault, FaultKind, Geometry, HostPages, Launch, Services};
use anyhip_hsa_abi::{DispatchPacket, Queue, Signal, Status};
use serde_json::{Map, json};

use crate::{
    agent::{HOST, MAX_WORKGROUP},
    export::{Result, mistake},
    probe::PROBE,
    processor::{Halt, Processor},
};

const LEAST_ALIGNMENT: u32 = 16;
const MOST_SCRATCH_BYTES: u32 = 262_128;
const GRID_RECORD_BYTES: usize = 48;

/// A copy of a kernel's argument block.
struct Block<'a> {
    kernel: &'a Kernel,
    bytes: Vec<u8>,
}

impl Block<'_> {
    fn read(&self, offset: u32, size: u32) -> u64 {
        let field = &self.bytes[offset as usize..][..size.min(8) as usize];
        field.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn hidden(&self) -> impl Iterator<Item = (Hidden, u64)> {
        self.kernel.arguments.iter().filter_map(|argument| match argument.kind {
            ArgumentKind::Hidden(Hidden::None) => None,
            ArgumentKind::Hidden(hidden) => Some((hidden, self.read(argument.offset, argument.size))),
            _ => None,
        })
    }

    fn service(&self, wanted: Hidden) -> Address {
        Address(self.hidden().find(|&(hidden, _)| hidden == wanted).map_or(0, |(_, value)| value))
    }

    fn pointers(&self) -> impl Iterator<Item = Address> {
        let pointers = self.kernel.arguments.iter().filter(|argument| argument.kind == ArgumentKind::Pointer);
        pointers.map(|argument| Address(self.read(argument.offset, argument.size)))
    }
}

impl Processor {
    /// Gives the signal to complete.
    pub fn dispatch(&self, packet: &DispatchPacket) -> std::result::Result<Signal, Halt> {
        let gpu = self.queue.gpu;
        let (kernel, loaded) = self.system.loader.kernel_at(gpu, packet.descriptor)?;
        self.check_sizes(packet, &kernel)?;
        let block = self.read_arguments(packet, &kernel)?;
        PROBE.note(|| self.describe(packet, &block));

        let mut services = Services {
            hostcall: block.service(Hidden::HostcallBuffer),
            printf: block.service(Hidden::PrintfBuffer),
            heap: block.service(Hidden::Heap),
            grid_sync: block.service(Hidden::GridSync),
        };
        for service in [services.hostcall, services.printf, services.heap, services.grid_sync] {
            self.check_granted(&kernel, service, u64::from(!service.is_null()))?;
        }
        // An argument that HSA does not know may be a pointer that the kernel never follows.
        for pointer in block.pointers().filter(|&pointer| self.system.memory.owner(pointer).is_some()) {
            self.check_granted(&kernel, pointer, 1)?;
        }
        let mut launch = Launch {
            kernel: loaded,
            geometry: Geometry { grid: packet.grid, workgroup: packet.workgroup },
            arguments: Cow::Borrowed(&block.bytes),
            lds_bytes: packet.lds_bytes,
            dynamic_lds_bytes: packet.lds_bytes - kernel.descriptor.lds_bytes,
            scratch_bytes: packet.scratch_bytes,
            cooperative: self.queue.cooperative,
            services,
        };
        self.check_hidden(packet, &block, &launch)?;

        // The translator keeps the hardware's barrier between workgroups in the launch's record.
        let record =
            (launch.cooperative && services.grid_sync.is_null()).then(|| HostPages::zeroed(GRID_RECORD_BYTES, 1));
        services.grid_sync = record.as_ref().map_or(services.grid_sync, HostPages::address);
        launch.cooperative &= self.all_fit(&launch);
        launch.services = services;
        gpu.device.statistics().count_launch();
        self.engine.run(&Command::Launch(launch)).map_err(halt)?;

        if self.read_arguments(packet, &kernel)?.bytes != block.bytes {
            let cause = format!("the arguments of kernel {:?} changed while it ran", kernel.name);
            return Err(mistake(Status::INVALID_PACKET_FORMAT, cause).into());
        }
        Ok(packet.completion)
    }

    /// The cooperative queue takes ordinary launches too, of any size.
    fn all_fit(&self, launch: &Launch) -> bool {
        const MOST_PER_THREAD: u64 = 128;
        let groups = launch.geometry.workgroups().into_iter().map(u64::from).fold(1, u64::saturating_mul);
        groups <= MOST_PER_THREAD * u64::from(self.queue.gpu.device.description().compute_units)
    }

    fn check_sizes(&self, packet: &DispatchPacket, kernel: &Kernel) -> Result {
        let &DispatchPacket { dimensions, grid, workgroup, lds_bytes, scratch_bytes, .. } = packet;
        let (name, descriptor) = (&kernel.name, &kernel.descriptor);
        let axis_suits = |axis: usize| match axis < usize::from(dimensions) {
            true => grid[axis] != 0 && workgroup[axis] != 0,
            false => grid[axis] == 1 && workgroup[axis] == 1,
        };
        require!(
            (1..=3).contains(&dimensions) && (0..3).all(axis_suits),
            INCOMPATIBLE_ARGUMENTS,
            "kernel {name:?} has grid {grid:?} and workgroup {workgroup:?} in {dimensions} dimensions"
        );
        // The hardware does not know a kernel's launch bound, and AMD's runtime exceeds that of its own kernels.
        let most = MAX_WORKGROUP;
        let fits = workgroup.map(u64::from).iter().product::<u64>() <= u64::from(most);
        require!(
            fits,
            INVALID_ARGUMENT,
            "kernel {name:?} has workgroup {workgroup:?}, and the GPU allows {most} work-items"
        );
        let lds = descriptor.lds_bytes..=self.queue.gpu.device.description().max_lds_bytes;
        require!(
            lds.contains(&lds_bytes),
            INVALID_ALLOCATION,
            "kernel {name:?} is given {lds_bytes} bytes of LDS, and needs {lds:?}"
        );
        let scratch = descriptor.scratch_bytes..=MOST_SCRATCH_BYTES;
        require!(
            scratch.contains(&scratch_bytes),
            OUT_OF_RESOURCES,
            "kernel {name:?} is given {scratch_bytes} bytes of scratch, and needs {scratch:?}"
        );
        let (address, alignment) = (packet.arguments, kernel.argument_alignment.max(LEAST_ALIGNMENT));
        require!(
            address.0.is_multiple_of(alignment.into()),
            INVALID_PACKET_FORMAT,
            "the arguments of kernel {name:?} are at {address}, which is not aligned to {alignment}"
        );
        Ok(())
    }

    fn check_granted(&self, kernel: &Kernel, address: Address, bytes: u64) -> std::result::Result<(), Halt> {
        let gpu = self.queue.gpu;
        self.system.memory.first_denied(gpu.agent(), address, bytes).map_or(Ok(()), |denied| {
            PROBE.report(format_args!(
                "kernel {:?} is given {denied}, which is not granted to GPU {}",
                kernel.name,
                gpu.node - 1
            ));
            Err(Halt::MemoryFault(denied))
        })
    }

    fn read_arguments<'a>(&self, packet: &DispatchPacket, kernel: &'a Kernel) -> std::result::Result<Block<'a>, Halt> {
        let mut bytes = vec![0; kernel.argument_bytes as usize];
        self.check_granted(kernel, packet.arguments, bytes.len() as u64)?;
        // SAFETY: the block is memory that the GPU has been granted.
        unsafe { bytes.as_mut_ptr().copy_from(packet.arguments.as_ptr(), bytes.len()) };
        Ok(Block { kernel, bytes })
    }

    fn check_hidden(&self, packet: &DispatchPacket, block: &Block, launch: &Launch) -> Result {
        let mut expected = Block { kernel: block.kernel, bytes: block.bytes.clone() };
        launch.kernel.arguments().write(&mut expected.bytes, launch, &Apertures::translated(Address::NULL));
        for ((hidden, found), (_, expected)) in block.hidden().zip(expected.hidden()) {
            let suits = match hidden {
                Hidden::GridDimensions => found == u64::from(packet.dimensions),
                Hidden::Queue => self.system.queues.find(Queue(found)).is_ok(),
                // Kernels ask whether these are null only to use them, and nothing here enqueues kernels from kernels.
                Hidden::DefaultQueue | Hidden::CompletionAction => true,
                _ => found == expected,
            };
            let name = &block.kernel.name;
            require!(
                suits,
                INVALID_PACKET_FORMAT,
                "kernel {name:?} has the hidden argument {hidden:?} = {found:#x}, which does not suit its packet"
            );
        }
        Ok(())
    }

    fn describe(&self, packet: &DispatchPacket, block: &Block) -> serde_json::Value {
        let hidden = Map::from_iter(block.hidden().map(|(hidden, value)| (format!("{hidden:?}"), value.into())));
        let first = block.kernel.explicit_arguments().next().map(|argument| block.read(argument.offset, argument.size));
        let place =
            self.system.memory.owner(packet.arguments).map(|owner| if owner == HOST { "host" } else { "device" });
        let mut entry = self.entry("dispatch", packet.header, packet.completion);
        for (key, value) in [
            ("kernel", json!(block.kernel.name)),
            ("dimensions", json!(packet.dimensions)),
            ("grid", json!(packet.grid)),
            ("workgroup", json!(packet.workgroup)),
            ("lds", json!(packet.lds_bytes)),
            ("scratch", json!(packet.scratch_bytes)),
            ("arguments_at", json!(packet.arguments.0)),
            ("arguments_in", json!(place)),
            ("first_argument", json!(first)),
            ("hidden", hidden.into()),
        ] {
            entry[key] = value;
        }
        entry
    }
}

/// A kernel's own fault is the program's doing, and not the client's.
fn halt(error: Error) -> Halt {
    match error {
        Error::Fault(Fault { kind: FaultKind::IllegalAddress(address), .. }) => {
            Halt::MemoryFault(address.unwrap_or_default())
        }
        Error::Fault(Fault { kind: FaultKind::Trap, .. }) => Halt::Error(Status::EXCEPTION.into()),
        Error::Fault(_) => Halt::Error(Status::ILLEGAL_INSTRUCTION.into()),
        Error::Untranslatable(why) => mistake(Status::ILLEGAL_INSTRUCTION, why).into(),
        other => Halt::Error(other.into()),
    }
}
