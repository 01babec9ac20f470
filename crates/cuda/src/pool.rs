//! Driver objects that are slow to make or to destroy, kept for use again.

use std::{ops::Deref, sync::Arc};

use parking_lot::Mutex;

pub struct Pool<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Copy> Pool<T> {
    /// Lends an idle item, or one from `make`.
    pub fn lend<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Lease<T>, E> {
        let idle = self.0.lock().pop();
        Ok(Lease { item: idle.map_or_else(make, Ok)?, pool: Self(self.0.clone()) })
    }

    pub fn stock(&self, items: impl IntoIterator<Item = T>) {
        self.0.lock().extend(items);
    }
}

/// Dropping it gives the item back.
pub struct Lease<T: Copy> {
    item: T,
    pool: Pool<T>,
}

impl<T: Copy> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: Copy> Drop for Lease<T> {
    fn drop(&mut self) {
        self.pool.stock([self.item]);
    }
}
