//! The place in the module's image where `mpirun` writes the path of its library.

/// What the place starts with until then.
pub const MARK: &[u8] = b"<the path of oxmpi's libmpi>";
/// Its size, which is Linux's `PATH_MAX`.
pub const ROOM: usize = 4096;
