//! How large a kernel may be. The largest in AMD's libraries has under 100,000 instructions.

/// Machine instructions in a kernel and the functions that it calls, counting each copy of an inlined one.
pub const INSTRUCTIONS: usize = 500_000;

/// Operations in a kernel's IR. Most instructions need about 8, and a matrix instruction several hundred.
pub const OPERATIONS: usize = 8_000_000;

/// The instructions that inlining may add to a kernel. Further calls share one copy of their function.
pub const INLINED_INSTRUCTIONS: usize = 20_000;

/// The bits of the float mode that one instruction may set to a computed value. What follows is translated for each value.
pub const COMPUTED_MODE_BITS: u32 = 4;
