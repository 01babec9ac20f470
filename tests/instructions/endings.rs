//! Instructions that end a wave or its launch. A fault lasts as long as the process, so each runs by itself.

use anyhip_tests::{
    Engine, Result, ensure,
    module::{Kernel, Module, Target},
};

/// Each with whether the launch fails.
pub const ENDINGS: [(&str, bool); 6] = [
    ("s_endpgm", false),
    ("s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)\ns_endpgm", false),
    ("s_trap 2", true),
    ("s_sethalt 1", true),
    ("s_code_end", true),
    ("v_illegal", true),
];

pub fn check(engine: Engine) -> Result<()> {
    for (ending, fails) in ENDINGS {
        let store = |value: u8| format!("v_mov_b32 v1, {value}\nglobal_store_b8 v0, v1, s[6:7]\n");
        let body = format!("{}{ending}\n{}", store(1), store(2));
        let kernel =
            Kernel { name: "ending".into(), body, groups: 1, threads: 4, memory: vec![0; 4], ..Kernel::default() };
        match Module::assemble(Target::new("gfx1100", 32), vec![kernel])?.run(engine)?.remove(0) {
            Ok(memory) => ensure!(!fails && memory == [1; 4], "`{ending}` left {memory:?}"),
            Err(error) => ensure!(fails && error.to_string().contains("hipErrorLaunchFailure"), "`{ending}`: {error}"),
        }
    }
    Ok(())
}
