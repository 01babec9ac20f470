//! Host calls. ROCr runs all its handlers on one thread, where a call that blocked would stop every stream's, so each
//! ring has a thread of its own for them.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread,
};

use anyhip_device::{Error, HostCall, Result};

use crate::{device::Gpu, signal::Signal};

/// As for a thread that the program makes.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Caller(Option<Sender<Job>>);

struct Job {
    call: HostCall,
    before: Option<Arc<Signal>>,
    done: Arc<Signal>,
}

impl Caller {
    pub fn call(
        &mut self,
        gpu: &'static Gpu,
        call: &HostCall,
        before: Option<&Arc<Signal>>,
        done: &Arc<Signal>,
    ) -> Result<()> {
        let jobs = match &mut self.0 {
            Some(jobs) => jobs,
            none => {
                let (sender, receiver) = mpsc::channel::<Job>();
                let builder = thread::Builder::new().name("anyhip-callback".into()).stack_size(STACK_BYTES);
                builder.spawn(move || receiver.into_iter().for_each(|job| job.run(gpu)))?;
                none.insert(sender)
            }
        };
        let job = Job { call: call.clone(), before: before.cloned(), done: done.clone() };
        jobs.send(job).map_err(|_| Error::System("the thread for host calls has ended".into()))
    }
}

impl Job {
    fn run(self, gpu: &Gpu) {
        let Self { call, before, done } = self;
        before.inspect(|before| before.wait());
        // The stream goes on whatever becomes of the call.
        _ = catch_unwind(AssertUnwindSafe(move || gpu.check_fault().map(|()| call())));
        done.set();
    }
}
