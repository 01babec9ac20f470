//! Gives every handle parameter of every export handles that are null, stale and invented, among valid arguments.

use std::any::type_name;
use std::fs::File;
use std::os::fd::AsRawFd;

use anyhip_device::{Address, MemoryKind, Priority};
use anyhip_runtime::graph::{Executable, Graph};
use anyhip_runtime::memory::{Pool, mapped::Physical};
use anyhip_runtime::stream::Stream;
use anyhip_runtime::work::Work;
use anyhip_runtime::{Device, Event, Handle, Runtime, Status, memory};

use crate::boundary::LAST_STATUS;
use crate::calls;
use crate::process::Process;

/// More than the largest structure that is passed by value.
type Words = [u64; 8];
pub type Arguments<'a> = dyn FnMut(&'static str) -> Words + 'a;

pub fn argument<T>(arguments: &mut Arguments<'_>) -> T {
    // SAFETY: parameters are integers, pointers and structures of them, and `valid` gives each what its type needs.
    unsafe { std::mem::transmute_copy(&arguments(type_name::<T>())) }
}

/// A handle of some kinds, each with the name of its type.
fn create(device: &'static Device) -> Vec<(&'static str, u64)> {
    fn named<T>(handle: Handle<T>) -> (&'static str, u64) {
        (type_name::<Handle<T>>(), handle.bits())
    }
    let graph = Graph::create();
    vec![
        named(graph),
        named(graph.get().unwrap().add(Work::Empty, &[]).unwrap()),
        named(Executable::instantiate(&graph.get().unwrap(), 0, false).unwrap()),
        named(Stream::create(device, true, Priority::Normal).unwrap()),
        named(Event::create(device, true)),
        named(Pool::create(device, 0, true)),
        named(Physical::create(device, 2 << 20, true, [1, 0]).unwrap()),
        named(device.context()),
        named(device.whole_partition()),
    ]
}

fn is_handle(kind: &str) -> bool {
    type_name::<Handle<()>>().strip_suffix("()>").is_some_and(|start| kind.starts_with(start))
}

#[test]
fn every_export_refuses_stale_and_invented_handles() {
    extern "C" fn do_nothing() {}
    let device = Runtime::start(&Process).unwrap().current_device();
    let [live, stale] = [(); 2].map(|()| create(device));
    Graph::destroy(Handle::from_bits(stale[0].1)).unwrap();
    Executable::destroy(Handle::from_bits(stale[2].1)).unwrap();
    Stream::destroy(Handle::from_bits(stale[3].1)).unwrap();
    Event::destroy(Handle::from_bits(stale[4].1)).unwrap();
    Pool::destroy(Handle::from_bits(stale[5].1)).unwrap();
    Physical::release(Handle::from_bits(stale[6].1)).unwrap();
    let memory = memory::allocate(device, MemoryKind::Pinned, 4096, 0).unwrap();
    // Each kind of handle with a generation that is yet to come, then things that are no handles at all.
    let invented = (0x41..0x58).map(|kind| kind << 56 | 0xfffff << 32).chain([memory.0, 0xdead_beef, u64::MAX]);
    let bad: Vec<_> = stale[..7].iter().map(|&(_, bits)| bits).chain(invented).collect();

    // Each refusal prints its cause. The test harness has its own way to report, on stdout.
    let sink = File::create("/dev/null").unwrap();
    // SAFETY: both descriptors are open.
    unsafe { libc::dup2(sink.as_raw_fd(), libc::STDERR_FILENO) };

    let mut accepted = Vec::new();
    for export in calls::all() {
        let abi = export.entries[export.entries.len() - 1].0;
        // A panic gives `Unknown`.
        let call = |position: usize, handle: u64| {
            let (mut buffers, mut handles) = (Vec::new(), 0..);
            let mut valid = |kind: &'static str| match kind {
                _ if is_handle(kind) && handles.next() == Some(position) => [handle; 8],
                _ if is_handle(kind) => [live.iter().find(|(own, _)| *own == kind).map_or(0, |&(_, bits)| bits); 8],
                _ if kind.contains("Option<") => [do_nothing as *const () as u64; 8],
                _ if kind.contains("pointer::") => [Address::of(buffers.push_mut(vec![0u64; 512]).as_mut_ptr()).0; 8],
                _ if kind == type_name::<Address>() => [memory.0; 8],
                _ if kind == type_name::<u64>() => [1; 8],
                _ => [0; 8],
            };
            (export.call_with)(&mut valid, abi);
            LAST_STATUS.replace(Status::NotReady)
        };
        for position in 0..export.parameters.iter().filter(|name| is_handle(name())).count() {
            assert_ne!(call(position, 0), Status::Unknown, "{}", export.rules.name);
            let statuses = Vec::from_iter(bad.iter().map(|&handle| call(position, handle)));
            if statuses.contains(&Status::Success) || statuses.contains(&Status::Unknown) {
                accepted.push((export.rules.name, position));
            }
        }
    }
    // These only keep the stream for the launch that follows, which checks it.
    assert_eq!(accepted, [("__hipPushCallConfiguration", 0), ("hipConfigureCall", 0)]);
}
