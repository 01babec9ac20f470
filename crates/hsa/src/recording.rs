//! Graphs as packets that are built once, with their arguments. A replay copies the packets and rings once.

use std::sync::Arc;

use anyhip_device::{Command, Launch, LoadedKernel, Priority, Queue, Recording, Result, Step, Tick};
use parking_lot::Mutex;

use crate::{
    arguments::Block,
    blit::Arguments,
    copy::Route,
    device::Gpu,
    queue::HsaQueue,
    ring::{Packet, Reach, Room},
};

/// Fits in a quarter of the smallest ring that a GPU has.
const MOST_PACKETS_AT_ONCE: usize = 1024;

pub struct HsaRecording {
    gpu: &'static Gpu,
    built: Mutex<Option<Arc<Built>>>,
}

/// Rings hold it until they have run it, so replays that are queued keep their arguments.
struct Built {
    parts: Vec<Part>,
    _arguments: Block,
    _kernels: Vec<Arc<dyn LoadedKernel>>,
}

enum Part {
    Packets(Vec<Packet>),
    /// A copy or a fill that is not a kernel of this GPU's.
    Command(Command<'static>),
}

impl HsaRecording {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, built: Mutex::default() }
    }

    /// Gives the command back if no kernel does it.
    fn as_launch<'a>(&self, command: Command<'a>) -> Result<std::result::Result<(Launch<'a>, Reach), Command<'a>>> {
        let room = &mut Arguments::default();
        Ok(match command {
            Command::Launch(launch) => Ok((launch, Reach::OwnMemory)),
            Command::Copy(transfer) if let Route::Kernel(reach) = self.gpu.route(&transfer)? => {
                Ok((self.gpu.blits()?.copy(&transfer, room).into_owned(), reach))
            }
            Command::Fill(fill) if let Some(reach) = self.gpu.reach_of(&fill)? => {
                Ok((self.gpu.blits()?.fill(&fill, room).into_owned(), reach))
            }
            other => Err(other),
        })
    }

    pub fn replay(&self, queue: &HsaQueue) -> Result<Tick> {
        let built = self.built.lock().clone().expect("a recording is set before it is replayed");
        let mut tick = Tick::default();
        for (index, part) in built.parts.iter().enumerate() {
            tick = match part {
                Part::Command(command) => queue.submit(command)?,
                Part::Packets(packets) => queue.write(Room { packets: packets.len(), argument_bytes: 0 }, |ring| {
                    ring.dispatch(packets);
                    ring.hold(built.clone());
                    // The graph is complete only when all its branches are.
                    if index + 1 == built.parts.len() {
                        ring.cover(ring.written);
                    }
                    Ok(())
                })?,
            };
        }
        Ok(tick.max(queue.submitted()))
    }
}

impl Recording for HsaRecording {
    fn set(&self, steps: Vec<Step<'_>>) -> Result<bool> {
        let gpu = self.gpu;
        // For each step, how many commands have been issued once it is complete; and for each command, before it starts.
        let (mut ends, mut commands) = (Vec::with_capacity(steps.len()), Vec::with_capacity(steps.len()));
        for Step { command, after } in steps {
            let follows = after.iter().map(|&earlier| ends[earlier]).max().unwrap_or(0);
            let is_command = command.is_some();
            commands.extend(command.map(|command| self.as_launch(command)).transpose()?.map(|it| (it, follows)));
            ends.push(if is_command { commands.len() } else { follows });
        }
        let launches = commands.iter().filter_map(|(it, _)| it.as_ref().ok());
        let mut arguments = Block::with_room(gpu, launches.map(|(it, _)| gpu.topology.arguments.room_for(it)).sum())?;
        // Kernels read only the apertures from their queue, which are the same in all of them.
        let apertures = gpu.choose_ring(Priority::Normal)?.apertures;

        let (mut parts, mut kernels, mut last_barrier) = (Vec::new(), Vec::<Arc<dyn LoadedKernel>>::new(), 0);
        for (index, (command, follows)) in commands.into_iter().enumerate() {
            let (launch, reach) = match command {
                Ok(launch) => launch,
                Err(command) => {
                    parts.push(Part::Command(command.into_owned()));
                    continue;
                }
            };
            // Packets start in order, so all before the last barrier are complete when this one starts.
            let barrier = follows > last_barrier;
            last_barrier = if barrier { index } else { last_barrier };
            let packet = arguments.add(&launch, &apertures).with(gpu.dispatch_header(barrier, reach));
            match parts.last_mut() {
                Some(Part::Packets(packets)) if packets.len() < MOST_PACKETS_AT_ONCE => packets.push(packet),
                _ => parts.push(Part::Packets(vec![packet])),
            }
            if kernels.last().is_none_or(|last| !Arc::ptr_eq(last, &launch.kernel)) {
                kernels.push(launch.kernel);
            }
        }
        arguments.flush();
        *self.built.lock() = Some(Arc::new(Built { parts, _arguments: arguments, _kernels: kernels }));
        Ok(true)
    }
}
