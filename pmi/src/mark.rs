//! The marks by which other processes know an oxmpi program and an oxmpi rank.
//!
//! A rank holds an empty in-memory file whose name gives its rank and process id. A variable would
//! be simpler, but a library cannot safely set one in a process with threads.

use std::fs;
use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

/// The ELF section that every program and library with oxmpi inside has.
pub const SECTION: &str = ".note.oxmpi";

/// The section of a program that wants the C library as well.
pub const GUEST_SECTION: &str = ".note.oxmpi.guest";

/// A note with no description, laid out as in elf(5). Stripping a program keeps its notes.
#[repr(C)]
struct Note {
    name_size: u32,
    description_size: u32,
    kind: u32,
    name: [u8; 8],
}

#[used]
#[unsafe(link_section = ".note.oxmpi")]
static NOTE: Note = Note { name_size: 6, description_size: 0, kind: 0, name: *b"oxmpi\0\0\0" };

#[cfg(feature = "guest")]
#[used]
#[unsafe(link_section = ".note.oxmpi.guest")]
static GUEST_NOTE: Note = Note { kind: 1, ..NOTE };

const NAME: &str = "oxmpi-rank";

/// Marks this process, and the programs that it starts, for as long as they run.
///
/// With `place`, the mark takes that descriptor's number, so that no child gets it for a socket.
pub(crate) fn set(rank: u32, place: Option<OwnedFd>) -> io::Result<()> {
    let name = format!("{NAME} {rank} {}", std::process::id());
    let mut mark = memfd_create(name, MemfdFlags::empty())?;
    if let Some(mut place) = place {
        rustix::io::dup2(&mark, &mut place)?;
        mark = place;
    }
    let _ = mark.into_raw_fd();
    Ok(())
}

/// Whether process `pid` has the mark of a rank. An error means that it cannot be inspected.
pub fn is_held_by(pid: u32) -> io::Result<bool> {
    Ok(!marks(&pid.to_string())?.is_empty())
}

/// Whether descriptor `number` of process `pid` is a mark.
pub(crate) fn is_at(pid: u32, number: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/fd/{number}")).is_ok_and(|link| suffix(&link).is_some())
}

/// Whether a process that has joined a job as `rank` started this one, however indirectly.
///
/// The mark is inherited unless descriptors were closed. Then an ancestor has it, or, if this
/// process was left in the background, a member of its process group.
pub(crate) fn is_started_by(rank: u32) -> bool {
    let (rank, own) = (rank.to_string(), std::process::id().to_string());
    let is_wanted = |mark: &String| {
        let mut words = mark.split_whitespace();
        // A rank that has replaced its program is not its own child.
        words.next() == Some(&rank) && words.next() != Some(&own)
    };
    let ancestors = std::iter::successors(Some("self".to_owned()), |pid| status(pid, "PPid:"));
    let group = status("self", "NSpgid:");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let members = (processes.filter_map(|entry| entry.file_name().into_string().ok()))
        .filter(|pid| group.is_some() && status(pid, "NSpgid:") == group);
    ancestors.chain(members).any(|pid| marks(&pid).is_ok_and(|marks| marks.iter().any(is_wanted)))
}

fn marks(pid: &str) -> io::Result<Vec<String>> {
    let mut marks = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        match fs::read_link(entry?.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            link => marks.extend(suffix(&link?)),
        }
    }
    Ok(marks)
}

/// What follows [`NAME`], if `link` leads to a mark.
fn suffix(link: &Path) -> Option<String> {
    Some(link.to_str()?.strip_prefix("/memfd:")?.strip_prefix(NAME)?.to_owned())
}

fn status(pid: &str, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    value.split_whitespace().next().map(str::to_owned)
}
