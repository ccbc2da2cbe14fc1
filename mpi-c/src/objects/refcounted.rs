//! Reference-counted handles, which stay valid after the program frees them for as long as the
//! library uses them.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::{Table, lock};
use crate::abi::Handle;
use crate::boundary::{Failure, Result};

/// The error handlers, or the attribute keys.
pub struct CountedTable<H, T>(Table<H, Entry<T>>);

struct Entry<T> {
    object: T,
    users: Mutex<Users>,
}

struct Users {
    /// How many times the program must still free the handle.
    program: usize,
    /// How many [`Reference`]s the library holds.
    references: usize,
}

/// Keeps a handle valid.
pub struct Reference<H: Handle, T: 'static> {
    table: &'static CountedTable<H, T>,
    handle: H,
    entry: Arc<Entry<T>>,
}

impl<H: Handle, T> CountedTable<H, T> {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    pub fn insert(&self, object: T) -> Result<H> {
        self.0.insert(Entry { object, users: Mutex::new(Users { program: 1, references: 0 }) })
    }

    pub fn reference(&'static self, handle: H) -> Result<Reference<H, T>> {
        Ok(Reference::new(self, handle, self.0.share(handle)?))
    }
}

impl<H: Handle, T> Reference<H, T> {
    fn new(table: &'static CountedTable<H, T>, handle: H, entry: Arc<Entry<T>>) -> Self {
        lock(&entry.users).references += 1;
        Self { table, handle, entry }
    }

    pub fn handle(&self) -> H {
        self.handle
    }

    /// The handle, which the program must free once more.
    pub fn new_handle(&self) -> H {
        lock(&self.entry.users).program += 1;
        self.handle
    }

    /// The program frees the handle.
    pub fn free(self) -> Result {
        let mut users = lock(&self.entry.users);
        let fewer = users.program.checked_sub(1);
        users.program = fewer.ok_or_else(|| Failure::bad_handle(self.handle))?;
        Ok(())
    }
}

impl<H: Handle, T> Clone for Reference<H, T> {
    fn clone(&self) -> Self {
        Self::new(self.table, self.handle, self.entry.clone())
    }
}

impl<H: Handle, T> Deref for Reference<H, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.entry.object
    }
}

impl<H: Handle, T> Drop for Reference<H, T> {
    fn drop(&mut self) {
        let mut users = lock(&self.entry.users);
        users.references -= 1;
        if users.references + users.program == 0 {
            drop(self.table.0.remove(self.handle));
        }
    }
}
