//! A code object at its place in a device's memory.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use crate::{CodeObject, Result};

#[derive(Clone, Debug)]
pub struct Placed {
    pub code: Arc<CodeObject>,
    pub base: u64,
}

impl PartialEq for Placed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.code, &other.code) && self.base == other.base
    }
}

impl Eq for Placed {}

impl Hash for Placed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.code.digest(), self.base).hash(state);
    }
}

impl CodeObject {
    /// The code that its variables and tables point to, which is how a function's address reaches the host.
    pub fn function_pointers(&self) -> Result<impl Iterator<Item = u64>> {
        let pointers = self.relocations()?.iter().filter(|it| it.relative).map(|it| it.value);
        Ok(pointers.filter(|&address| self.code_at(address).is_some()))
    }
}
