//! The fences in what the compiler emits for each family.

use anyhip_code_object::CodeObject;
use anyhip_ir::{Op, Scope, Space};
use anyhip_toolchain::Build;

const SOURCE: &str = r#"
#define KERNEL(name) extern "C" __attribute__((global)) void name(int *data, int *flag, int n)
#define MINE data[__builtin_amdgcn_workitem_id_x()]
#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define SYNC __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); __builtin_amdgcn_s_barrier(); \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
KERNEL(release_store) { MINE = 1; __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, AGENT); }
KERNEL(release_add) { MINE = 1; __hip_atomic_fetch_add(flag + (&MINE - data), 1, __ATOMIC_RELEASE, AGENT); }
KERNEL(count_and_release) {
    __hip_atomic_fetch_add(&MINE, 1, __ATOMIC_RELAXED, AGENT);
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, AGENT);
}
KERNEL(copy_and_release) {
    int first = MINE, second = (&MINE)[n];
    (&MINE)[2 * n] = first;
    (&MINE)[3 * n] = second;
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, AGENT);
}
KERNEL(acquire) { int seen = __hip_atomic_load(flag, __ATOMIC_ACQUIRE, AGENT); MINE += seen; }
KERNEL(pass_on) { MINE = 1; __hip_atomic_store(flag, __hip_atomic_load(flag + n, __ATOMIC_RELAXED, AGENT) + 1, __ATOMIC_RELEASE, AGENT); }
KERNEL(barrier) { MINE = 1; SYNC; flag[&MINE - data] = 2; }
KERNEL(copy) { for (int i = &MINE - data; i < n; i += 256) data[i] = flag[i]; }
KERNEL(histogram) {
    for (int i = &MINE - data; i < n; i += 256) __hip_atomic_fetch_add(flag + data[i], 1, __ATOMIC_RELAXED, AGENT);
}
"#;

/// A letter for each of a kernel's vector accesses to global memory, barriers and fences.
fn effects(code: &CodeObject, name: &str) -> String {
    let function = anyhip_lift::lift(code, &code.kernel(name).unwrap()).unwrap();
    let letters = function.values().filter_map(|value| match function[value].op {
        Op::Load(access) if access.coherent => Some('C'),
        Op::Load(_) if function.constant(function[value].args[0]).is_none() => Some('l'),
        Op::Store(_) => Some('s'),
        Op::Atomic(Space::Global, _) => Some('a'),
        Op::Barrier => Some('B'),
        Op::Fence(scope) => Some(if scope == Scope::Workgroup { 'f' } else { 'F' }),
        _ => None,
    });
    letters.collect()
}

#[test]
fn releases_and_acquires_are_fenced_and_nothing_else_is() {
    for target in ["gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let path = Build::text(SOURCE).targets(&[target]).code_object().unwrap();
        let code = CodeObject::parse(std::fs::read(path).unwrap()).unwrap();
        let expected = [
            ("release_store", "sFs"),
            ("release_add", "sFa"),
            ("count_and_release", "aFs"),
            ("copy_and_release", "llssFs"),
            ("acquire", "CFls"),
            ("pass_on", "sCFs"),
            ("barrier", "sBs"),
            ("copy", "ls"),
            ("histogram", "la"),
        ];
        for (name, letters) in expected {
            assert_eq!(effects(&code, name), letters, "{name} for {target}");
        }
    }
}
