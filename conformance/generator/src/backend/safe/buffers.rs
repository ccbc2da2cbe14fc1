//! Buffers: vectors where the layout is plain, and otherwise views of them.

use oxmpi::{BufferMut, Datatype, Distribution, InPlace, Result, Stable, View};

use crate::call::Observed;
use crate::layout::{Data, Layout};

/// Evaluates `$body` with `$data` bound to its buffer, of whichever type that is.
macro_rules! with_buffer {
    ($data:ident => $body:expr) => {
        if $data.layout == $crate::layout::Layout::Element {
            let $data = $data.memory();
            $body
        } else {
            let $data = $crate::backend::safe::buffers::view($data);
            $body
        }
    };
}
pub(super) use with_buffer;

pub trait Integers: BufferMut<Item = i32> + Stable + 'static {
    fn memory(&self) -> &[i32];
}

impl Integers for Vec<i32> {
    fn memory(&self) -> &[i32] {
        self
    }
}

impl Integers for View<Vec<i32>> {
    fn memory(&self) -> &[i32] {
        self.as_slice()
    }
}

impl Integers for &'static mut InPlace<i32> {
    fn memory(&self) -> &[i32] {
        &[]
    }
}

pub fn contents(buffer: &impl Integers) -> Observed {
    Observed::new(buffer.memory(), None)
}

pub fn view(data: &Data) -> View<Vec<i32>> {
    datatype(&data.layout).and_then(|it| it.view_many(data.memory(), data.count)).unwrap()
}

fn datatype(layout: &Layout) -> Result<Datatype<i32>> {
    match layout {
        Layout::Element => Ok(Datatype::element()),
        Layout::Contiguous(count, old) => datatype(old)?.contiguous(*count),
        Layout::Vector { count, len, stride, old } => datatype(old)?.vector(*count, *len, *stride),
        Layout::Indexed(blocks, old) => datatype(old)?.indexed(blocks.iter().cloned()),
        Layout::Subarray { shape, ranges, old } => datatype(old)?.subarray(shape, ranges),
        Layout::Darray { shape, cycle, rank, old } => {
            let distributions = [Distribution::Block, Distribution::Cyclic(*cycle)];
            datatype(old)?.darray(shape, &distributions, &[2, 2], *rank)
        }
        Layout::Struct { parts, extent } => {
            let parts = parts.iter().map(|(at, part)| Ok((*at, datatype(part)?)));
            Datatype::join(parts.collect::<Result<Vec<_>>>()?)?.resized(*extent)
        }
    }
}
