//! A simulated AMD GPU: `libhsa-runtime64.so.1` over the CPU device.
//!
//! It stands in for hardware in tests, so it refuses what hardware would only sometimes punish, and says why. It models
//! ROCr's interface and the packet processor. It models no cache, and knows nothing of HIP.
//!
//! Its entry points are linked into `libanyhip.so` as `anyhiphsa.ROCR_1.<function>`, so that there is one copy of the
//! translator. `cargo xtask dist` makes the library that jumps to them. It shares no state with the HIP runtime there.

#[macro_use]
mod export;

mod absent;
mod agent;
mod copy;
mod dispatch;
mod executable;
mod handler;
mod image;
mod memory;
mod paging;
mod pool;
mod probe;
mod processor;
mod queue;
mod signal;
mod system;
