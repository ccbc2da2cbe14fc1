//! Reads and writes, in every form (MPI 4.1, section 14.4).

use oxmpi_core::{Buffer, Request};
use oxmpi_datatype::Primitive;
use oxmpi_io::{Access, Direction, Position};

use crate::abi::*;
use crate::boundary::{Data, Elements, Number, Out, OutStatus, Result, fail};
use crate::functions::requests;
use crate::objects::file::File;
use crate::objects::lock;

/// What tells one function of data access from the others of its form.
#[derive(Clone, Copy)]
pub struct Kind {
    name: &'static str,
    direction: Direction,
    position: Position,
    is_collective: bool,
}

/// An independent read, at the individual pointer unless the function has an offset.
pub const fn read(name: &'static str) -> Kind {
    Kind { name, direction: Direction::Read, position: Position::Individual, is_collective: false }
}

/// The same for a write.
pub const fn write(name: &'static str) -> Kind {
    Kind { direction: Direction::Write, ..read(name) }
}

impl Kind {
    pub const fn all(self) -> Self {
        Self { is_collective: true, ..self }
    }

    pub const fn shared(self) -> Self {
        Self { position: Position::Shared, ..self }
    }

    /// A negative offset becomes one beyond every file, and is refused as that.
    const fn at(self, offset: MPI_Offset) -> Self {
        Self { position: Position::At(offset as u64), ..self }
    }

    fn access(self, data: Buffer<'_>, datatype: MPI_Datatype) -> Access<'_> {
        let Self { direction, position, is_collective, .. } = self;
        Access { direction, position, is_collective, data, datatype_handle: datatype.word() }
    }

    /// Checks the buffer. A rank with a bad one still takes its part, so that the others can end.
    fn check(self, file: &File, elements: Elements<impl Number>) -> Result<Data> {
        let checked = Data::new(elements);
        if checked.is_err() && self.is_collective {
            let nothing = Buffer {
                base: std::ptr::null_mut(),
                count: 0,
                datatype: Primitive::Byte.datatype(),
            };
            // SAFETY: there is no data.
            let started = unsafe { file.start(self.name, self.access(nothing, MPI_BYTE)) };
            file.comm().progress().free(file.block_on(self.name, started)?)?;
        }
        checked
    }

    fn start(self, file: &File, elements: Elements<impl Number>) -> Result<Request> {
        let data = self.check(file, elements)?;
        // SAFETY: MPI obliges the program to leave the buffer alone until the access has ended.
        let started = unsafe { file.start(self.name, self.access(data.buffer(), elements.2)) };
        Ok(file.block_on(self.name, started)?)
    }
}

pub fn blocking(
    file: File,
    elements: Elements<impl Number>,
    status: OutStatus,
    kind: Kind,
) -> Result {
    let data = kind.check(&file, elements)?;
    // SAFETY: MPI obliges the program to give a valid buffer.
    let access = unsafe { file.access(kind.access(data.buffer(), elements.2)) };
    requests::report(file.block_on(kind.name, access), status)
}

pub fn blocking_at(
    file: File,
    offset: MPI_Offset,
    elements: Elements<impl Number>,
    status: OutStatus,
    kind: Kind,
) -> Result {
    blocking(file, elements, status, kind.at(offset))
}

pub fn nonblocking(
    file: File,
    elements: Elements<impl Number>,
    request: Out<MPI_Request>,
    kind: Kind,
) -> Result {
    request.give(requests::handle(kind.start(&file, elements)?))
}

pub fn nonblocking_at(
    file: File,
    offset: MPI_Offset,
    elements: Elements<impl Number>,
    request: Out<MPI_Request>,
    kind: Kind,
) -> Result {
    nonblocking(file, elements, request, kind.at(offset))
}

pub fn begin(file: File, elements: Elements<impl Number>, kind: Kind) -> Result {
    let begun = lock(&file.split).as_ref().map(|(begun, _)| *begun);
    if let Some(begun) = begun {
        fail!(
            MPI_ERR_IO,
            "{begun} on {:?} has not been ended: a file has one at a time",
            file.path()
        );
    }
    let request = kind.start(&file, elements)?;
    *lock(&file.split) = Some((kind.name, request));
    Ok(())
}

pub fn begin_at(
    file: File,
    offset: MPI_Offset,
    elements: Elements<impl Number>,
    kind: Kind,
) -> Result {
    begin(file, elements, kind.at(offset))
}

/// Like MPICH, it ends whichever split collective has begun.
pub fn end(file: File, _buffer: *mut u8, status: OutStatus, name: &'static str) -> Result {
    let Some((_, request)) = lock(&file.split).take() else {
        fail!(MPI_ERR_IO, "no split collective has begun on {:?}", file.path())
    };
    requests::report(file.comm().progress().wait_in(name, request), status)
}
