//! The predefined operations (MPI 4.1, 6.9.2 and 6.9.4).

/// Calls a macro with the table of operations: documentation, constant and variant.
macro_rules! with_builtins {
    ($receiver:ident) => {
        $receiver! {
            /// The greater of two integers or reals.
            MAX = Max;
            /// The lesser of two integers or reals.
            MIN = Min;
            /// The sum of two numbers.
            SUM = Sum;
            /// The product of two numbers.
            PROD = Prod;
            /// Logical and, of integers or truth values.
            LAND = Land;
            /// Bitwise and, of integers or bytes.
            BAND = Band;
            /// Logical or, of integers or truth values.
            LOR = Lor;
            /// Bitwise or, of integers or bytes.
            BOR = Bor;
            /// Logical exclusive or, of integers, truth values or reals.
            LXOR = Lxor;
            /// Bitwise exclusive or, of integers or bytes.
            BXOR = Bxor;
            /// Of two pairs, the lesser value, with the lowest index at which it is found.
            MINLOC = Minloc;
            /// Of two pairs, the greater value, with the lowest index at which it is found.
            MAXLOC = Maxloc;
            /// Only for one-sided communication: no reduction accepts it.
            REPLACE = Replace;
            /// Only for one-sided communication: no reduction accepts it.
            NO_OP = NoOp;
        }
    };
}
pub(super) use with_builtins;

macro_rules! variants {
    ($($(#[$doc:meta])* $constant:ident = $variant:ident;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Builtin {
            $($variant,)*
        }

        impl Builtin {
            pub(super) const ALL: &[Self] = &[$(Self::$variant),*];
            pub(super) const NAMES: &[&str] = &[$(concat!("MPI_", stringify!($constant))),*];
        }
    };
}

with_builtins!(variants);
