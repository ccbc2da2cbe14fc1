//! A transport whose capabilities have been checked.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use crate::transport::{InMemory, OneSided, Registration, Transport};

/// Owns a transport, and gives only those capabilities that are the transport's own.
///
/// It asks for them once, so reaching [`InMemory`] takes no virtual call.
pub struct OwnedTransport {
    /// From a box. If there is `in_memory`, this is a copy of that, so neither outdates the other.
    transport: NonNull<dyn Transport>,
    in_memory: Option<NonNull<dyn InMemory>>,
    is_one_sided: bool,
    has_registration: bool,
    /// The pointer that the box gave, for freeing it.
    allocation: NonNull<dyn Transport>,
}

// SAFETY: it owns the transport, which is `Send`.
unsafe impl Send for OwnedTransport {}

impl OwnedTransport {
    /// Takes over `transport`.
    pub fn new(transport: Box<dyn Transport>) -> Self {
        let mut allocation = NonNull::from(Box::leak(transport));
        // SAFETY: it was just a box, and nothing else has it.
        let transport = unsafe { allocation.as_mut() };
        let kind = <dyn Any>::type_id(transport);
        let is_itself =
            |it: &dyn Any| it.type_id() == kind && ptr::addr_eq(it, allocation.as_ptr());
        let is_one_sided = transport.one_sided().is_some_and(|it| is_itself(it));
        let has_registration = transport.registration().is_some_and(|it| is_itself(it));
        let in_memory = transport.in_memory().filter(|it| is_itself(&**it)).map(NonNull::from);
        let transport = in_memory.map_or(allocation, |it| it);
        Self { transport, in_memory, is_one_sided, has_registration, allocation }
    }

    /// See [`Transport::in_memory`].
    #[inline(always)]
    pub fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        // SAFETY: it is the transport, which is borrowed with `self`.
        self.in_memory.as_mut().map(|it| unsafe { it.as_mut() })
    }

    /// See [`Transport::one_sided`].
    pub fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        if self.is_one_sided { (**self).one_sided() } else { None }
    }

    /// See [`Transport::registration`].
    pub fn registration(&mut self) -> Option<&mut dyn Registration> {
        if self.has_registration { (**self).registration() } else { None }
    }
}

impl Deref for OwnedTransport {
    type Target = dyn Transport;

    #[inline(always)]
    fn deref(&self) -> &dyn Transport {
        // SAFETY: the transport is borrowed with `self`.
        unsafe { self.transport.as_ref() }
    }
}

impl DerefMut for OwnedTransport {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut dyn Transport {
        // SAFETY: the transport is borrowed with `self`.
        unsafe { self.transport.as_mut() }
    }
}

impl Drop for OwnedTransport {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the other pointers are not used again.
        drop(unsafe { Box::from_raw(self.allocation.as_ptr()) });
    }
}
