//! An `LD_AUDIT` module (see rtld-audit(7)) that turns every request for MPICH's library into one
//! for ours, before the loader searches any path.

#![no_std]

mod slot;

use core::ffi::c_uint;

/// The flag for a name as the program gave it.
const LA_SER_ORIG: c_uint = 1;

static LIBRARY: [u8; slot::ROOM] = {
    let mut room = [0; slot::ROOM];
    room.split_at_mut(slot::MARK.len()).0.copy_from_slice(slot::MARK);
    room
};

#[unsafe(no_mangle)]
extern "C" fn la_version(offered: c_uint) -> c_uint {
    // `la_objsearch` is the same in every version.
    offered
}

/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const u8, _cookie: *mut usize, flag: c_uint) -> *const u8 {
    // SAFETY: `name` is a C string, and so is each tail of it.
    let is_mpi = unsafe {
        let file = file_name(name);
        equals(file, c"libmpi.so.12".as_ptr().cast())
            || equals(file, c"libmpich.so.12".as_ptr().cast())
            // Intel MPI links this to C programs too, and it loads only beside its own libmpi.
            || equals(file, c"libmpifort.so.12".as_ptr().cast())
            || equals(name, c"libmpi.so".as_ptr().cast())
    };
    if flag == LA_SER_ORIG && is_mpi { LIBRARY.as_ptr() } else { name }
}

/// # Safety
/// `path` must be a C string.
unsafe fn file_name(mut path: *const u8) -> *const u8 {
    let mut file = path;
    loop {
        // SAFETY: the terminator has not been passed.
        let byte = unsafe { path.read() };
        path = path.wrapping_add(1);
        match byte {
            0 => return file,
            b'/' => file = path,
            _ => {}
        }
    }
}

/// # Safety
/// Both must be C strings.
unsafe fn equals(mut left: *const u8, mut right: *const u8) -> bool {
    loop {
        // SAFETY: neither terminator has been passed.
        match unsafe { (left.read(), right.read()) } {
            (0, 0) => return true,
            (a, b) if a != b => return false,
            _ => (left, right) = (left.wrapping_add(1), right.wrapping_add(1)),
        }
    }
}

/// Nothing above can panic, but the compiler wants a handler.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
