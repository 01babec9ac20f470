//! The definition of each mnemonic.

use std::sync::{Arc, LazyLock};

use anyhip_ir::Trap;
use rustc_hash::FxHashMap;

use crate::{error::Result, kind::Kind, memory, scalar, step::Step, texture, vector};

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// To the next, and the instruction affects only timing or power, whatever its operands.
    Hint,
    /// By the distance in its operand.
    Jump,
    /// As `Jump` if the condition that it steers by holds, else to the next.
    Branch,
    /// To the address that it steers by.
    ComputedJump,
    /// As `Jump`, leaving the return address in its first operand.
    Call,
    /// As `ComputedJump`, leaving the return address in its first operand.
    ComputedCall,
    End,
    Trap(Trap),
    /// Aborts, unless its operand is this.
    AbortUnless(u32),
}

type Meaning = Arc<dyn Fn(&Step) -> Result<()> + Send + Sync>;

pub struct Definition {
    pub name: &'static str,
    /// The last type in the name.
    pub kind: Kind,
    pub control: Control,
    pub meaning: Meaning,
}

#[derive(Default)]
pub struct Table(FxHashMap<&'static str, Definition>);

impl Table {
    /// `names` are separated by spaces, and `{a,b}` in one stands for both alternatives, as in a shell.
    pub fn define(&mut self, names: &str, meaning: impl Fn(&Step) -> Result<()> + Send + Sync + 'static) {
        self.define_control(names, Control::Next, meaning);
    }

    pub fn define_control(
        &mut self,
        names: &str,
        control: Control,
        meaning: impl Fn(&Step) -> Result<()> + Send + Sync + 'static,
    ) {
        self.insert(names, control, &(Arc::new(meaning) as Meaning));
    }

    /// Gives `names` the meaning that `original` has.
    pub fn alias(&mut self, names: &str, original: &str) {
        self.insert(names, Control::Next, &self.0[original].meaning.clone());
    }

    fn insert(&mut self, names: &str, control: Control, meaning: &Meaning) {
        let mut name = String::with_capacity(64);
        for pattern in names.split_ascii_whitespace() {
            name.clear();
            expand(&mut name, pattern, &mut |name| {
                let (kind, name) = (Kind::of_mnemonic(name), &*String::from(name).leak());
                let definition = Definition { name, kind, control, meaning: meaning.clone() };
                let earlier = self.0.insert(name, definition);
                debug_assert!(earlier.is_none(), "{name} is defined twice");
            });
        }
    }
}

fn expand(name: &mut String, pattern: &str, found: &mut dyn FnMut(&str)) {
    let start = name.len();
    match pattern.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
        Some((before, (alternatives, after))) => {
            for alternative in alternatives.split(',') {
                name.extend([before, alternative]);
                expand(name, after, found);
                name.truncate(start);
            }
        }
        None => {
            name.push_str(pattern);
            found(name);
        }
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    scalar::define(&mut table);
    vector::define(&mut table);
    memory::define(&mut table);
    texture::define(&mut table);
    table
});

pub fn find(mnemonic: &str) -> Option<&'static Definition> {
    TABLE.0.get(mnemonic)
}

pub fn mnemonics() -> Vec<&'static str> {
    let mut names: Vec<_> = TABLE.0.keys().copied().collect();
    names.sort_unstable();
    names
}
