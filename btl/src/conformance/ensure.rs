//! How a check fails.

/// Returns a fault with this message, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::Fault::new(format!($($message)+)).into());
        }
    };
}

pub(super) use ensure;
