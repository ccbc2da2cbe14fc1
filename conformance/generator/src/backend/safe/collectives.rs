//! Collectives that move blocks, and reductions.

use bytemuck::{Pod, pod_collect_to_vec};
use oxmpi::{Blocks, Communicator, Element, Located, Stable, in_place, op};

use super::buffers::{Integers, contents, view, with_buffer};
use super::forms::{Start, done, in_form, pending, run_once};
use crate::call::{self, Form, Movement, Observed, Route};
use crate::layout::Layout;
use crate::reduction::{self, Kind, Op, Reduction, Scalar};

pub fn movement<'u>(comm: &Communicator<'u>, form: Form, movement: &Movement) -> Start<'u> {
    let route = &movement.kind;
    match (&movement.send, &movement.recv) {
        (None, Some(recv)) => with_buffer!(recv => moved(comm, form, route, in_place(), recv)),
        (Some(send), None) => with_buffer!(send => moved(comm, form, route, send, in_place())),
        (Some(send), Some(recv)) if [&send.layout, &recv.layout] == [&Layout::Element; 2] => {
            moved(comm, form, route, send.memory(), recv.memory())
        }
        (Some(send), Some(recv)) => moved(comm, form, route, view(send), view(recv)),
        (None, None) => unreachable!("only one side can be in place"),
    }
}

fn moved<'u>(
    comm: &Communicator<'u>,
    form: Form,
    route: &Route,
    send: impl Integers,
    recv: impl Integers,
) -> Start<'u> {
    fn second(buffers: &(impl Sized, impl Integers)) -> Observed {
        contents(&buffers.1)
    }
    let at = |blocks: &call::Blocks| Blocks::at(blocks.iter().cloned());
    macro_rules! call {
        ($name:ident($($argument:expr),*)) => {
            in_form!(comm, form, $name(send, recv; $($argument),*), second)
        };
    }
    match route {
        Route::Gather(root) => call!(gather(*root)),
        Route::Gatherv(root, blocks) => call!(gatherv(&at(blocks), *root)),
        Route::Scatter(root) => call!(scatter(*root)),
        Route::Scatterv(root, blocks) => call!(scatterv(&at(blocks), *root)),
        Route::Allgather => call!(allgather()),
        Route::Allgatherv(blocks) => call!(allgatherv(&at(blocks))),
        Route::Alltoall => call!(alltoall()),
        Route::Alltoallv(sent, received) => call!(alltoallv(&at(sent), &at(received))),
    }
}

/// An element, to and from its bytes.
trait Term: Element {
    fn decode(bytes: &[u8]) -> Vec<Self>;
    fn observe(terms: &[Self]) -> Observed;
}

trait Number: Element + Pod {}
impl Number for u8 {}
impl Number for i16 {}
impl Number for i32 {}
impl Number for i64 {}
impl Number for u64 {}
impl Number for f32 {}
impl Number for f64 {}

impl<T: Number> Term for T {
    fn decode(bytes: &[u8]) -> Vec<Self> {
        pod_collect_to_vec(bytes)
    }

    fn observe(terms: &[Self]) -> Observed {
        Observed::new(terms, None)
    }
}

impl Term for Located<i32> {
    fn decode(bytes: &[u8]) -> Vec<Self> {
        let pairs: Vec<[i32; 2]> = pod_collect_to_vec(bytes);
        pairs.into_iter().map(|[value, index]| Self { value, index }).collect()
    }

    fn observe(terms: &[Self]) -> Observed {
        Observed::new(&terms.iter().map(|it| [it.value, it.index]).collect::<Vec<_>>(), None)
    }
}

pub fn reduction<'u>(comm: &Communicator<'u>, form: Form, it: &Reduction) -> Start<'u> {
    macro_rules! of {
        ($term:ty: $($name:ident => $op:expr),*) => {
            match it.op {
                $(Op::$name => with_op::<$term>(comm, form, it, &$op),)*
                other => unreachable!("{other:?} does not apply to {:?}", it.scalar),
            }
        };
    }
    macro_rules! of_number {
        ($term:ty: $($more:tt)*) => {
            of!($term: Sum => op::Sum, Prod => op::Product, Min => op::Min, Max => op::Max $($more)*)
        };
    }
    macro_rules! of_integer {
        ($term:ty: $($more:tt)*) => {
            of_number!($term: , Land => op::LogicalAnd, Lor => op::LogicalOr, Lxor => op::LogicalXor,
                Band => op::BitAnd, Bor => op::BitOr, Bxor => op::BitXor $($more)*)
        };
    }
    match it.scalar {
        Scalar::U8 => of_integer!(u8:),
        Scalar::I16 => of_integer!(i16:),
        Scalar::I32 => of_integer!(i32:),
        Scalar::I64 => of_integer!(i64:),
        Scalar::U64 => of_integer!(u64: , Blend => op::commutative(reduction::blend),
            Compose => op::ordered(reduction::compose)),
        Scalar::F32 => of_number!(f32:),
        Scalar::F64 => of_number!(f64:),
        Scalar::Pair => of!(Located<i32>: Minloc => op::MinLoc, Maxloc => op::MaxLoc),
    }
}

fn with_op<'u, T: Term>(
    comm: &Communicator<'u>,
    form: Form,
    it: &Reduction,
    op: &dyn op::Op<T>,
) -> Start<'u> {
    let (send, recv) = it.buffers();
    match send {
        Some(send) => reduced(comm, form, &it.kind, T::decode(&send), T::decode(&recv), op),
        None => reduced(comm, form, &it.kind, in_place(), T::decode(&recv), op),
    }
}

fn reduced<'u, T: Term>(
    comm: &Communicator<'u>,
    form: Form,
    kind: &Kind,
    send: impl Stable<Item = T> + 'static,
    recv: Vec<T>,
    op: &dyn op::Op<T>,
) -> Start<'u> {
    fn second<T: Term>(buffers: &(impl Sized, Vec<T>)) -> Observed {
        T::observe(&buffers.1)
    }
    macro_rules! call {
        ($name:ident($($argument:expr),*)) => {
            in_form!(comm, form, $name(send, recv; $($argument),*), second)
        };
    }
    match kind {
        Kind::Reduce(root) => call!(reduce(op, *root)),
        Kind::Allreduce => call!(allreduce(op)),
        Kind::ScatterBlock => call!(reduce_scatter_block(op)),
        Kind::Scatter(counts) => call!(reduce_scatter(counts, op)),
        Kind::Scan => call!(scan(op)),
        Kind::Exscan { .. } => call!(exscan(op)),
    }
}
