//! Buffers that are kept between calls, since fresh pages cost more than filling them.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use oxmpi_core::{ErrorKind, Result};

use crate::error::refuse;
use crate::lock;

/// The most buffers that are kept, and the longest.
const KEPT: usize = 2;
const LONGEST_KEPT: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Vec<MaybeUninit<u8>>>>);

/// A buffer that takes no memory until it is used.
pub(crate) struct Scratch<'a> {
    pool: &'a Pool,
    bytes: Vec<MaybeUninit<u8>>,
}

impl Pool {
    pub fn scratch(&self) -> Scratch<'_> {
        Scratch { pool: self, bytes: Vec::new() }
    }
}

impl Scratch<'_> {
    /// Its first `len` bytes. They keep their values unless it has to grow.
    pub fn get(&mut self, len: usize) -> &mut [MaybeUninit<u8>] {
        if self.bytes.is_empty() {
            self.bytes = lock(&self.pool.0).pop().unwrap_or_default();
        }
        if self.bytes.len() < len {
            self.bytes = Box::new_uninit_slice(len).into();
        }
        &mut self.bytes[..len]
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if (1..=LONGEST_KEPT).contains(&self.bytes.len()) {
            let mut kept = lock(&self.pool.0);
            if kept.len() < KEPT {
                kept.push(std::mem::take(&mut self.bytes));
            }
        }
    }
}

/// A buffer whose length the program chose.
pub(crate) fn zeros(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(len).is_err() {
        let cause = format!("there is no memory to convert {len} bytes: access fewer in one call");
        return refuse(ErrorKind::NoMemory, cause);
    }
    bytes.resize(len, 0);
    Ok(bytes)
}
