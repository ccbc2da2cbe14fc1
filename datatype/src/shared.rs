//! An `Arc` or a `&'static`, so that predefined types need no reference count.

use std::ops::Deref;
use std::sync::Arc;

pub(crate) enum Shared<T: 'static> {
    Static(&'static T),
    Counted(Arc<T>),
}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self::Counted(Arc::new(value))
    }

    /// The value, if this was the last reference to it.
    pub fn into_last(self) -> Option<T> {
        match self {
            Self::Static(_) => None,
            Self::Counted(value) => Arc::into_inner(value),
        }
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Static(value) => Self::Static(value),
            Self::Counted(value) => Self::Counted(Arc::clone(value)),
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Static(value) => value,
            Self::Counted(value) => value,
        }
    }
}
