//! The libraries that a 64-bit program is linked with. The offsets are those of elf(5).

use std::fs::File;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

const MAGIC: &[u8] = b"\x7fELF\x02";
const SEGMENT: usize = 56;
const ENTRY: usize = 16;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
/// How much is read of the segment table, the dynamic section and a name. Real ones are smaller.
const TABLE: usize = 4096;
const NAME: usize = 64;

/// The starts of their names. Anything but such a program has none.
pub fn needed(path: &Path) -> Vec<String> {
    // Opening a pipe or a device might disturb it.
    let is_program =
        path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    let Some(Ok(file)) = is_program.then(|| File::open(path)) else { return Vec::new() };
    let read = |offset, len| {
        let mut bytes = vec![0; len];
        file.read_at(&mut bytes, offset).ok().map(|_| bytes)
    };
    parse(read).unwrap_or_default()
}

/// `read` gives as many bytes as are asked for, with zeroes past the end.
fn parse(read: impl Fn(u64, usize) -> Option<Vec<u8>>) -> Option<Vec<String>> {
    let word = |bytes: &[u8], at: usize| u64::from_ne_bytes(std::array::from_fn(|n| bytes[at + n]));
    let header = read(0, 64).filter(|header| header.starts_with(MAGIC))?;
    let table = read(word(&header, 32), TABLE)?;
    let count = u16::from_ne_bytes([header[56], header[57]]).into();
    // Each is its offset in the file, its address, and its size in the file.
    let segments = |kind: u32| {
        let all = table.chunks_exact(SEGMENT).take(count);
        let wanted = all.filter(move |segment| segment.starts_with(&kind.to_ne_bytes()));
        wanted.map(|segment| [8, 16, 32].map(|at| word(segment, at)))
    };
    let dynamic = read(segments(libc::PT_DYNAMIC).next()?[0], TABLE)?;
    let values = |tag| {
        let entries = dynamic.chunks_exact(ENTRY).take_while(|entry| word(entry, 0) != 0);
        entries.filter(move |entry| word(entry, 0) == tag).map(|entry| word(entry, 8))
    };
    let strings = values(DT_STRTAB).next()?;
    let strings = segments(libc::PT_LOAD).find_map(|[offset, address, size]| {
        strings.checked_sub(address).filter(|&within| within < size)?.checked_add(offset)
    })?;
    let name = |at| {
        let bytes = read(strings.checked_add(at)?, NAME)?;
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    };
    values(DT_NEEDED).map(name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    #[test]
    fn this_program_needs_hwloc_and_a_text_needs_nothing() {
        let names = needed(&std::env::current_exe().unwrap());
        assert!(names.iter().any(|name| name.starts_with("libhwloc.so")), "{names:?}");
        assert!(needed(Path::new("Cargo.toml")).is_empty());
    }

    #[test]
    fn a_damaged_program_gives_few_names_or_none() {
        let program = std::fs::read("/bin/sh").unwrap();
        proptest!(fuzz::config(), |(damage in prop::collection::vec((0..800usize, any::<u8>()), 0..8))| {
            let byte = |at: usize| match damage.iter().find(|&&(damaged, _)| damaged == at) {
                Some(&(_, byte)) => byte,
                None => program.get(at).copied().unwrap_or(0),
            };
            let read = |offset: u64, len: usize| {
                Some((0..len).map(|n| byte(n.saturating_add(offset as usize))).collect())
            };
            prop_assert!(parse(read).is_none_or(|names| names.len() <= TABLE / ENTRY));
        });
    }
}
