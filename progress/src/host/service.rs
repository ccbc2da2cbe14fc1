//! Calls between host and guest that are too rare to need a function each.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::boxed::{Boxed, Bytes};

/// A closure from a question to its answer, which either side can call from any thread.
#[repr(C)]
pub struct Service {
    closure: Boxed,
    call: unsafe extern "C" fn(*mut (), Bytes) -> Bytes,
}

// SAFETY: so is the closure.
unsafe impl Send for Service {}
// SAFETY: as above.
unsafe impl Sync for Service {}

impl Service {
    /// `answer` gives what [`encode`] makes of the type that the asker expects.
    pub fn new<Q: DeserializeOwned, F: Fn(Q) -> Vec<u8> + Send + Sync + 'static>(
        answer: F,
    ) -> Self {
        unsafe extern "C" fn call<Q: DeserializeOwned, F: Fn(Q) -> Vec<u8>>(
            closure: *mut (),
            question: Bytes,
        ) -> Bytes {
            // SAFETY: the service owns an `F`.
            (unsafe { &*closure.cast::<F>() })(decode(&question)).into()
        }
        Self { closure: Boxed::new(answer), call: call::<Q, F> }
    }

    /// Calls the closure.
    pub fn ask<A: DeserializeOwned>(&self, question: impl Serialize) -> A {
        // SAFETY: the two were made together.
        decode(&unsafe { (self.call)(self.closure.address(), encode(question).into()) })
    }
}

/// A value as it crosses.
pub fn encode(value: impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(&value).expect("postcard encodes every derived type")
}

/// The inverse of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("host and guest have one fingerprint")
}
