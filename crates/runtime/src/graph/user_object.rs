//! User objects: the program's own resources, whose lives it ties to graphs.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Graph;
use crate::handle::object;
use crate::work::HostFunction;
use crate::{Handle, Result, require};

pub struct UserObject {
    handle: OnceLock<Handle<Self>>,
    destructor: HostFunction,
    /// The program's references and the graphs' together.
    count: Mutex<u64>,
}

object!(UserObject, "user object", InvalidValue);

fn check_count(count: u32) -> Result<u64> {
    require!((1..=i32::MAX as u32).contains(&count), InvalidValue, "{count} is not a number of references");
    Ok(count.into())
}

impl UserObject {
    pub fn create(destructor: HostFunction, count: u32) -> Result<Handle<Self>> {
        let object = Arc::new(Self { handle: OnceLock::new(), destructor, count: Mutex::new(check_count(count)?) });
        Ok(*object.handle.get_or_init(|| Handle::new(object.clone())))
    }

    pub fn retain(&self, count: u32) -> Result<()> {
        *self.count.lock() += check_count(count)?;
        Ok(())
    }

    /// As in AMD's runtime, releasing more references than there are does nothing.
    pub fn release(&self, count: u32) -> Result<()> {
        self.subtract(check_count(count)?);
        Ok(())
    }

    fn subtract(&self, count: u64) {
        let mut own = self.count.lock();
        let Some(left) = own.checked_sub(count) else { return };
        *own = left;
        drop(own);
        if left == 0 && self.handle.get().is_some_and(|handle| handle.remove().is_ok()) {
            (self.destructor.call)();
        }
    }
}

/// Some references to a user object, which a graph holds.
pub struct Reference {
    object: Arc<UserObject>,
    count: u64,
}

impl Clone for Reference {
    fn clone(&self) -> Self {
        *self.object.count.lock() += self.count;
        Self { object: self.object.clone(), count: self.count }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        self.object.subtract(self.count);
    }
}

impl Graph {
    /// Gives the graph references, which are new unless they are `moved` from the program.
    pub fn retain(&self, object: Arc<UserObject>, count: u32, moved: bool) -> Result<()> {
        if !moved {
            object.retain(count)?;
        }
        let (count, references) = (check_count(count)?, &mut self.state.lock().user_objects);
        match references.iter_mut().find(|reference| Arc::ptr_eq(&reference.object, &object)) {
            Some(reference) => reference.count += count,
            None => references.push(Reference { object, count }),
        }
        Ok(())
    }

    /// Releases up to `count` of the graph's references.
    pub fn release(&self, object: &Arc<UserObject>, count: u32) -> Result<()> {
        let (mut count, mut state) = (check_count(count)?, self.state.lock());
        let references = &mut state.user_objects;
        let Some(position) = references.iter().position(|held| Arc::ptr_eq(&held.object, object)) else {
            return Ok(());
        };
        count = count.min(references[position].count);
        references[position].count -= count;
        let _emptied = (references[position].count == 0).then(|| references.swap_remove(position));
        drop(state);
        object.subtract(count);
        Ok(())
    }
}
