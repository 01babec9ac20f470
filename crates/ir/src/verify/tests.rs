use crate::{Block, Function, Value};

const DIAMOND: &str = r#"kernel "k" wave32 arguments 4
b0:
  v0: b32 = input.lane
  v1: b32 = argument.0
  v2: bool = cmp.eq v1, 0
  branch v2, b1, b2
b1:
  v3: b32 = add v1, v1
  jump b2
b2:
  v4: b32 = phi b0: v1, b1: v3
  v5: b32 = read_lane v0, v4
  store.lds.4 true, v0, v5
  return
"#;

#[test]
fn each_broken_rule_is_named() {
    assert_eq!(DIAMOND.parse::<Function>().unwrap().verify(), Ok(()));
    for (from, to, error) in [
        ("cmp.eq v1", "cmp.eq v0", "b0 branches on v2, which is not uniform"),
        ("branch v2", "branch v1", "b0 branches on v1, which is no Bool"),
        ("add v1, v1", "add v1, v0", "v5 (read_lane from 0x0) needs v4 to be uniform"),
        ("add v1, v1", "add v1, v3", "v3 (add from 0x0) uses v3, which is not defined on every path to it"),
        ("v0, v4", "v0, v3", "v5 (read_lane from 0x0) uses v3, which is not defined on every path to it"),
        ("b0: v1", "b0: v3", "v4 (phi from 0x0) uses v3, which is not defined on every path to it"),
        ("add v1, v1", "add v1", "v3 (add from 0x0) cannot give B32 from [B32]"),
        ("add v1, v1", "shl v1, 1_b64", "v3 (shl from 0x0) cannot give B32 from [B32, B64]"),
        ("argument.0", "argument.2", "v1 (argument.2 from 0x0) cannot give B32 from []"),
        ("lds.4", "lds.8", "v6 (store.lds.8 from 0x0) cannot give Void from [Bool, B32, B32]"),
        ("lds.4", "global.4", "v6 (store.global.4 from 0x0) cannot give Void from [Bool, B32, B32]"),
        ("return", "jump b0", "b2 leads to the entry block"),
        ("return", "branch v2, b1, b1", "b2 branches to b1 both ways"),
    ] {
        assert_eq!(DIAMOND.replace(from, to).parse::<Function>().unwrap().verify().unwrap_err().to_string(), error);
    }
}

#[test]
fn damage_that_text_cannot_express_is_named() {
    let (side, join, sum, phi) = (Block::from_u32(1), Block::from_u32(2), Value::from_u32(3), Value::from_u32(4));
    let check = |damage: &dyn Fn(&mut Function), error: &str| {
        let mut function: Function = DIAMOND.parse().unwrap();
        damage(&mut function);
        assert_eq!(function.verify().unwrap_err().to_string(), error);
    };
    check(&|f| f[side].predecessors.clear(), "b1 does not list its predecessor b0");
    check(&|f| f[join].predecessors.push(side), "b2 lists the predecessor b1 without an edge for it");
    check(&|f| f[phi].args.truncate(1), "v4 (phi from 0x0) needs an operand for each of 2 edges");
    check(&|f| f[side].body.clear(), "v4 (phi from 0x0) uses v3, which is not defined on every path to it");
    check(&|f| f[join].body.push(sum), "v3 is listed twice");
    check(&|f| f[side].phis = std::mem::take(&mut f[side].body), "v3 (add from 0x0) is in the wrong list of b1");
}
