//! Files that the ranks of a communicator read and write together.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;

use oxmpi_io::{Access, Direction, Displacement};
pub use oxmpi_io::{AccessMode, Position, Whence};

use crate::element::datatype_of;
use crate::instance::{Instance, UniverseBorrow};
use crate::request::{ActiveRequest, Cancellation, Held, Request, Value};
use crate::{
    Buffer, BufferMut, Communicator, Datatype, Element, Error, ErrorKind, Info, Result, Stable,
    Status, raw,
};

/// How elements are stored in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// As they are in memory.
    Native,
    /// In MPI's portable format: big-endian, and without padding.
    External32,
}

/// An open file of elements of type `T`, from [`Communicator::open`].
///
/// ```
/// use oxmpi::AccessMode;
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// # let path = std::env::temp_dir().join(format!("oxmpi-doc-{}", std::process::id()));
/// let mode = AccessMode::CREATE | AccessMode::READ_WRITE | AccessMode::DELETE_ON_CLOSE;
/// let mut file = world.open::<f64>(&path, mode)?;
/// // Each rank has two columns of a matrix of three rows.
/// let (shape, left) = ([3, 2 * world.size()], 2 * world.rank());
/// file.write_block(0, &shape, &[0..3, left..left + 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// file.sync()?;
///
/// let mut pair = [0.0; 2];
/// assert_eq!(file.read(shape[1] as u64, &mut pair)?, 2);
/// assert_eq!(pair, [3.0, 4.0]);
/// file.close()?;
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// A position is an offset in elements of the [view](Self::view), or one of the two file pointers.
/// Methods that take `&mut self` are collective: all ranks call them, in the same order.
///
/// [`close`](Self::close) reports errors that come late. A file that is just dropped is closed on this
/// rank alone, and such an error is only printed. Either must happen before `finalize`:
///
/// ```compile_fail,E0505
/// let universe = oxmpi::init()?;
/// let file = universe.world().open::<u8>("input", oxmpi::AccessMode::READ_ONLY)?;
/// universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct File<'u, T> {
    open: Open<'u>,
    elements: PhantomData<T>,
}

struct Open<'u> {
    raw: oxmpi_io::File,
    instance: &'static Instance,
    universe: UniverseBorrow<'u>,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.raw.abandon() {
            self.instance.runtime.warn(&format!("a file was dropped, not closed, and {error}"));
        }
    }
}

/// # Files
impl<'u> Communicator<'u> {
    /// Opens one file on all ranks, or fails on all. Its view is every element from the start.
    pub fn open<T: Element>(
        &self,
        path: impl AsRef<Path>,
        mode: AccessMode,
    ) -> Result<File<'u, T>> {
        self.open_with(path, mode, &Info::new())
    }

    /// As [`open`](Self::open), with rank 0's hints.
    pub fn open_with<T: Element>(
        &self,
        path: impl AsRef<Path>,
        mode: AccessMode,
        hints: &Info,
    ) -> Result<File<'u, T>> {
        let (_guard, instance) = (self.call("open", || self.lock_collectives())?, self.instance());
        let opening = oxmpi_io::File::open(&instance.files, self.raw(), path.as_ref(), mode, hints);
        let raw = self.raw().block_on("MPI_File_open", opening)?;
        let bytes = File::<u8> {
            open: Open { raw, instance, universe: PhantomData },
            elements: PhantomData,
        };
        let mut file = bytes.view(0, &Datatype::element(), Representation::Native)?;
        // A sequential file's view starts at its end already.
        if mode.contains(AccessMode::APPEND) && !mode.contains(AccessMode::SEQUENTIAL) {
            file.seek(0, Whence::End)?;
            file.seek_shared(0, Whence::End)?;
        }
        Ok(file)
    }
}

impl<'u, T: Element> File<'u, T> {
    /// Makes this rank see the elements that `pattern` selects, repeated from byte `displacement` on,
    /// and sets both file pointers to 0. Collective.
    ///
    /// A sequential file's view starts at its shared pointer, and `displacement` must be 0.
    pub fn view<U: Element>(
        self,
        displacement: u64,
        pattern: &Datatype<U>,
        representation: Representation,
    ) -> Result<File<'u, U>> {
        let displacement = match displacement {
            0 if self.raw().mode().contains(AccessMode::SEQUENTIAL) => Displacement::Current,
            bytes => Displacement::Bytes(saturated(bytes)),
        };
        let name: &[u8] = match representation {
            Representation::Native => b"native",
            Representation::External32 => b"external32",
        };
        let (types, hints) = ((datatype_of::<U>(), pattern.raw()), Info::new());
        self.running()?.block_on(
            "MPI_File_set_view",
            self.raw().set_view(displacement, types, name, &hints),
        )?;
        Ok(File { open: self.open, elements: PhantomData })
    }

    /// Writes this rank's `block` of a row-major array with dimensions `shape`, which starts at byte
    /// `displacement`. `data` has the block's elements. The view gives only the representation.
    pub fn write_block<B: Buffer<Item = T> + ?Sized>(
        &mut self,
        displacement: u64,
        shape: &[usize],
        block: &[Range<usize>],
        data: &B,
    ) -> Result<()> {
        // SAFETY: the data is borrowed.
        unsafe { self.block(Direction::Write, displacement, shape, block, data.region().whole()) }
    }

    /// The reverse of [`write_block`](Self::write_block). It is an error if the file ends too soon.
    pub fn read_block<B: BufferMut<Item = T> + ?Sized>(
        &mut self,
        displacement: u64,
        shape: &[usize],
        block: &[Range<usize>],
        buffer: &mut B,
    ) -> Result<()> {
        // SAFETY: the buffer is borrowed exclusively, and any bytes make its elements.
        unsafe {
            self.block(Direction::Read, displacement, shape, block, buffer.region_mut().whole())
        }
    }

    /// Writes all of `data`.
    pub fn write<B: Buffer<Item = T> + ?Sized>(
        &self,
        at: impl Into<Position>,
        data: &B,
    ) -> Result<()> {
        // SAFETY: the data is borrowed.
        unsafe { self.run(WRITE, at.into(), data.region().whole()) }.map(drop)
    }

    /// Fills `buffer` unless the file ends first, and says how many elements it has read.
    pub fn read<B: BufferMut<Item = T> + ?Sized>(
        &self,
        at: impl Into<Position>,
        buffer: &mut B,
    ) -> Result<usize> {
        // SAFETY: the buffer is borrowed exclusively, and any bytes make its elements.
        unsafe { self.run(READ, at.into(), buffer.region_mut().whole()) }
    }

    /// The collective [`write`](Self::write). At the shared pointer, ranks' data follows in their order.
    pub fn write_all<B: Buffer<Item = T> + ?Sized>(
        &mut self,
        at: impl Into<Position>,
        data: &B,
    ) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { self.run(WRITE_ALL, at.into(), data.region().whole()) }.map(drop)
    }

    /// The collective [`read`](Self::read).
    pub fn read_all<B: BufferMut<Item = T> + ?Sized>(
        &mut self,
        at: impl Into<Position>,
        buffer: &mut B,
    ) -> Result<usize> {
        // SAFETY: as in `read`.
        unsafe { self.run(READ_ALL, at.into(), buffer.region_mut().whole()) }
    }

    /// Starts a [`write`](Self::write), whose request hands `data` back.
    pub fn start_write<B: Stable<Item = T> + 'static>(
        &self,
        at: impl Into<Position>,
        data: B,
    ) -> Result<Request<'u, B>> {
        Ok(self.start(WRITE, at.into(), data, |data| B::region(data))?.map(|(data, _)| data))
    }

    /// Starts a [`read`](Self::read), whose request hands `buffer` back with the count.
    pub fn start_read<B: Stable<Item = T> + BufferMut + 'static>(
        &self,
        at: impl Into<Position>,
        buffer: B,
    ) -> Result<Request<'u, (B, usize)>> {
        self.start(READ, at.into(), buffer, B::region_mut)
    }

    /// Starts a [`write_all`](Self::write_all). At the shared pointer it waits until all ranks have.
    pub fn start_write_all<B: Stable<Item = T> + 'static>(
        &mut self,
        at: impl Into<Position>,
        data: B,
    ) -> Result<Request<'u, B>> {
        Ok(self.start(WRITE_ALL, at.into(), data, |data| B::region(data))?.map(|(data, _)| data))
    }

    /// Starts a [`read_all`](Self::read_all). At the shared pointer it waits until all ranks have.
    pub fn start_read_all<B: Stable<Item = T> + BufferMut + 'static>(
        &mut self,
        at: impl Into<Position>,
        buffer: B,
    ) -> Result<Request<'u, (B, usize)>> {
        self.start(READ_ALL, at.into(), buffer, B::region_mut)
    }

    /// This rank's file pointer.
    pub fn position(&self) -> Result<u64> {
        self.raw().position()
    }

    /// Moves this rank's file pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.raw().seek(offset, whence)
    }

    /// The shared file pointer.
    pub fn shared_position(&self) -> Result<u64> {
        self.running()?.block_on("MPI_File_get_position_shared", self.raw().shared_position())
    }

    /// Moves the shared file pointer.
    pub fn seek_shared(&mut self, offset: i64, whence: Whence) -> Result<()> {
        self.running()?.block_on("MPI_File_seek_shared", self.raw().seek_shared(offset, whence))
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.raw().size()
    }

    /// Cuts it to so many bytes, or extends it with zeros.
    pub fn set_size(&mut self, bytes: u64) -> Result<()> {
        self.running()?.block_on("MPI_File_set_size", self.raw().set_size(saturated(bytes)))
    }

    /// Reserves space for its first `bytes`.
    pub fn preallocate(&mut self, bytes: u64) -> Result<()> {
        self.running()?.block_on("MPI_File_preallocate", self.raw().preallocate(saturated(bytes)))
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        self.raw().info()
    }

    /// Adds rank 0's hints.
    pub fn set_info(&mut self, hints: &Info) -> Result<()> {
        self.running()?.block_on("MPI_File_set_info", self.raw().set_info(hints))
    }

    /// In atomic mode, accesses that overlap take effect one after the other, each as a whole.
    pub fn set_atomic(&mut self, is_atomic: bool) -> Result<()> {
        self.running()?.block_on("MPI_File_set_atomicity", self.raw().set_atomic(is_atomic))
    }

    /// Waits until all that any rank has written is on the device, and every rank can read it.
    pub fn sync(&mut self) -> Result<()> {
        self.running()?.block_on("MPI_File_sync", self.raw().sync())
    }

    /// Closes it. If any rank's data may have been lost, it fails on all. Collective.
    pub fn close(self) -> Result<()> {
        self.running()?.block_on("MPI_File_close", self.raw().close())
    }

    fn running(&self) -> Result<&oxmpi_io::File> {
        self.open.instance.check_running().map(|()| self.raw())
    }

    fn raw(&self) -> &oxmpi_io::File {
        &self.open.raw
    }

    /// # Safety
    /// The data is valid for the direction.
    unsafe fn run(&self, form: Form, at: Position, data: Result<raw::Buffer<'_>>) -> Result<usize> {
        // SAFETY: the caller's promise, and the future is run to its end.
        let ended = self
            .running()?
            .block_on(form.blocking, unsafe { self.raw().access(form.access(at, &data)?) });
        Ok(elements_in::<T>(data.and(ended.into_result())?.bytes))
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn block(
        &self,
        direction: Direction,
        displacement: u64,
        shape: &[usize],
        block: &[Range<usize>],
        data: Result<raw::Buffer<'_>>,
    ) -> Result<()> {
        let form = if direction == Direction::Read { READ_ALL } else { WRITE_ALL };
        let len = data.as_ref().map_or(0, raw::Buffer::len);
        let view = data.clone().and_then(|_| {
            let pattern = Datatype::<T>::element().subarray(shape, block)?;
            if pattern.raw().size() != len {
                let (given, wanted) = (elements_in::<T>(len), pattern.size());
                let cause = format!("the buffer has {given} elements, and the block {wanted}");
                return Err(Error::new(ErrorKind::Count, cause));
            }
            self.raw().view().moved(displacement, (datatype_of::<T>(), pattern.raw()))
        });
        // SAFETY: the caller's promise, and the future is run to its end.
        let access = unsafe { self.raw().access_in(view, form.access(Position::At(0), &data)?) };
        if self.running()?.block_on(form.blocking, access).into_result()?.bytes < len {
            let cause = Error::new(ErrorKind::Io, "it ends within this rank's block");
            return Err(self.raw().failure("read", cause));
        }
        Ok(())
    }

    /// `region` gives memory that is valid for the direction.
    fn start<B: Stable + 'static>(
        &self,
        form: Form,
        at: Position,
        buffer: B,
        region: fn(&mut B) -> crate::buffer::Region<'_>,
    ) -> Result<Request<'u, (B, usize)>> {
        let mut held = Held::new((buffer, 0), |(_, count): &mut (B, usize), status: Status| {
            *count = elements_in::<T>(status.count());
        });
        let region = region(&mut held.get_mut().0);
        let data = region.whole();
        // SAFETY: the request holds the buffer, and any bytes make its elements.
        let starting = unsafe { self.raw().start(form.nonblocking, form.access(at, &data)?) };
        let request = self.running()?.block_on(form.nonblocking, starting)?;
        if let Err(error) = data {
            return self.open.instance.runtime.free(request).and(Err(error));
        }
        drop(region);
        let active = ActiveRequest {
            request,
            expects: Some(u8::SHAPE),
            cancellation: Cancellation::Impossible,
        };
        // SAFETY: the buffer is `'static`.
        Ok(unsafe { Request::new(self.open.instance, active, Value::Held(held)) })
    }
}

#[derive(Clone, Copy)]
struct Form {
    direction: Direction,
    is_collective: bool,
    blocking: &'static str,
    nonblocking: &'static str,
}

const READ: Form = Form {
    direction: Direction::Read,
    is_collective: false,
    blocking: "MPI_File_read",
    nonblocking: "MPI_File_iread",
};
const WRITE: Form = Form {
    direction: Direction::Write,
    blocking: "MPI_File_write",
    nonblocking: "MPI_File_iwrite",
    ..READ
};
const READ_ALL: Form = Form {
    is_collective: true,
    blocking: "MPI_File_read_all",
    nonblocking: "MPI_File_iread_all",
    ..READ
};
const WRITE_ALL: Form = Form {
    is_collective: true,
    blocking: "MPI_File_write_all",
    nonblocking: "MPI_File_iwrite_all",
    ..WRITE
};

impl Form {
    /// A rank with an unusable buffer takes part in a collective with no data, so that the others end.
    fn access<'a>(self, position: Position, data: &Result<raw::Buffer<'a>>) -> Result<Access<'a>> {
        let Self { direction, is_collective, .. } = self;
        let nothing =
            raw::Buffer { base: std::ptr::null_mut(), count: 0, datatype: datatype_of::<u8>() };
        let data =
            data.clone().or_else(|error| if is_collective { Ok(nothing) } else { Err(error) })?;
        Ok(Access { direction, position, is_collective, data, datatype_handle: 0 })
    }
}

fn elements_in<T: Element>(bytes: usize) -> usize {
    bytes.checked_div(T::SHAPE.packed_size()).unwrap_or(0)
}

/// A number too large for any file stays so.
fn saturated(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

impl<T> fmt::Debug for File<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("File").field("path", &self.open.raw.path()).finish_non_exhaustive()
    }
}
