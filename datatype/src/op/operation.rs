//! What each predefined reduction does to two elements.

use crate::number::{Arithmetic, Located, Ordered, Truth};

/// Combines two values of a type for which all bits are valid.
pub(super) trait Operation<T: Copy> {
    fn combine(left: T, right: T) -> T;
}

macro_rules! operations {
    ($($name:ident<T: $bound:path> = $combine:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: Copy + $bound> Operation<T> for $name {
            #[inline(always)]
            fn combine(left: T, right: T) -> T {
                let combine: fn(T, T) -> T = $combine;
                combine(left, right)
            }
        }
    )*};
}

operations! {
    Sum<T: Arithmetic> = T::add;
    Prod<T: Arithmetic> = T::mul;
    Min<T: Ordered> = T::min;
    Max<T: Ordered> = T::max;
    Land<T: Truth> = |left, right| T::from(left.is_true() & right.is_true());
    Lor<T: Truth> = |left, right| T::from(left.is_true() | right.is_true());
    Lxor<T: Truth> = |left, right| T::from(left.is_true() ^ right.is_true());
    Band<T: std::ops::BitAnd<Output = T>> = T::bitand;
    Bor<T: std::ops::BitOr<Output = T>> = T::bitor;
    Bxor<T: std::ops::BitXor<Output = T>> = T::bitxor;
}

/// The operation on a pair's value, keeping track of its index.
pub(super) struct Loc<O>(O);

impl<V: Ordered, I: Ordered, O: Operation<V>> Operation<Located<V, I>> for Loc<O> {
    #[inline(always)]
    fn combine(left: Located<V, I>, right: Located<V, I>) -> Located<V, I> {
        left.best(right, O::combine)
    }
}
