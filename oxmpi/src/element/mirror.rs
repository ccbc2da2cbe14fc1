//! Another crate's structs as elements.

use std::slice;

use super::Element;

/// An element with the layout of another crate's struct, for which this crate's traits cannot be derived.
///
/// Declare the same fields, and name the original. Slices then convert without a copy.
///
/// ```
/// use oxmpi::Mirror;
/// # mod geometry {
/// #     #[derive(Clone, Copy, Debug, PartialEq)]
/// #     #[repr(C)]
/// #     pub struct Point { pub x: f64, pub label: u8 }
/// # }
///
/// #[derive(Clone, Copy, oxmpi::Element)]
/// #[element(mirrors = geometry::Point)]
/// #[repr(C)]
/// struct Point {
///     x: f64,
///     label: u8,
/// }
///
/// # let universe = oxmpi::init()?;
/// let mut points = vec![geometry::Point { x: 0.5, label: 1 }; 8];
/// universe.world().broadcast(Point::from_mut_slice(&mut points), 0)?;
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// The compiler checks that the two have the same fields, of the same types, in the same places. All of the
/// original's must be visible, so no invariant of its is broken.
///
/// ```compile_fail,E0308
/// #[derive(Clone, Copy)]
/// struct Theirs { is_set: bool }
///
/// #[derive(Clone, Copy, oxmpi::Element)]
/// #[element(mirrors = Theirs)]
/// struct Ours { is_set: u8 }
/// ```
///
/// ```compile_fail,E0080
/// #[derive(Clone, Copy)]
/// #[repr(C)]
/// struct Theirs { x: f32, y: f32 }
///
/// #[derive(Clone, Copy, oxmpi::Element)]
/// #[element(mirrors = Theirs)]
/// #[repr(C)]
/// struct Ours { y: f32, x: f32 }
/// ```
///
/// ```compile_fail,E0063
/// #[derive(Clone, Copy)]
/// #[repr(C)]
/// struct Theirs { x: u16, y: u8, is_set: bool }
///
/// #[derive(Clone, Copy, oxmpi::Element)]
/// #[element(mirrors = Theirs)]
/// #[repr(C)]
/// struct Ours { x: u16, y: u8 }
/// ```
///
/// # Safety
/// Only the derive implements this trait.
pub unsafe trait Mirror: Element {
    /// The other crate's struct.
    type Original: Copy;

    /// The same values as elements.
    fn from_slice(values: &[Self::Original]) -> &[Self] {
        // SAFETY: the two have one layout.
        unsafe { slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
    }

    /// The same values as elements, to receive into.
    fn from_mut_slice(values: &mut [Self::Original]) -> &mut [Self] {
        // SAFETY: the two have one layout, and any value of either is one of the other.
        unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
    }

    /// Elements as the other crate's values.
    fn to_slice(elements: &[Self]) -> &[Self::Original] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts(elements.as_ptr().cast(), elements.len()) }
    }
}
