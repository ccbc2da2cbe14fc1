//! From an argument as C passes it to the type that a function's body takes.

use super::Result;

/// What a parameter of C type `Raw` can be taken as. A function's signature chooses.
pub trait Argument<Raw>: Sized {
    /// Checks the argument of the parameter `name`.
    fn accept(raw: Raw, name: &'static str) -> Result<Self>;
}

/// Anything can be taken as it is, for where MPI ignores an argument on some ranks.
impl<Raw> Argument<Raw> for Raw {
    #[inline(always)]
    fn accept(raw: Raw, _: &'static str) -> Result<Self> {
        Ok(raw)
    }
}

#[inline(always)]
pub fn accept<Raw, Checked: Argument<Raw>>(raw: Raw, name: &'static str) -> Result<Checked> {
    Checked::accept(raw, name)
}
