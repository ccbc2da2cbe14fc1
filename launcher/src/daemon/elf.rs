//! How a program or library is linked.

use std::fs::File;
use std::path::Path;

use object::elf::{DT_NEEDED, DT_RPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{NativeEndian, ReadCache, ReadRef};
use oxmpi_pmi::mark;

#[derive(Debug, Default, PartialEq)]
pub struct Linkage {
    /// The names of the libraries that it asks for itself.
    pub needed: Vec<String>,
    /// Whether it has a `DT_RPATH`, which the loader searches before `LD_LIBRARY_PATH`.
    pub has_rpath: bool,
    pub contains_oxmpi: bool,
    /// Whether that copy of oxmpi shares its engine with the C library, if there is one.
    pub is_guest: bool,
}

impl Linkage {
    /// Nothing is known of a file that is not 64-bit ELF, such as a script.
    pub fn of(path: &Path) -> Self {
        // Opening a pipe or a device might disturb it.
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        file.and_then(|file| Self::parse(&ReadCache::new(file)).ok()).unwrap_or_default()
    }

    fn parse<'a>(data: impl ReadRef<'a>) -> object::Result<Self> {
        let header = FileHeader64::<NativeEndian>::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let has = |name: &str| sections.section_by_name(endian, name.as_bytes()).is_some();
        let (contains_oxmpi, is_guest) = (has(mark::SECTION), has(mark::GUEST_SECTION));
        let mut linkage = Self { contains_oxmpi, is_guest, ..Self::default() };
        if let Some((entries, strings)) = sections.dynamic(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            for entry in entries {
                linkage.has_rpath |= entry.tag32(endian) == Some(DT_RPATH);
                if entry.tag32(endian) == Some(DT_NEEDED) {
                    let name = entry.val32(endian).and_then(|offset| strings.get(offset).ok());
                    linkage.needed.extend(name.map(|name| String::from_utf8_lossy(name).into()));
                }
            }
        }
        Ok(linkage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_program_has_oxmpi_and_needs_libc_and_a_text_has_nothing() {
        let own = Linkage::of(&std::env::current_exe().unwrap());
        assert!(own.contains_oxmpi && own.needed.contains(&"libc.so.6".into()), "{own:?}");
        assert!(!Linkage::of(Path::new("/bin/sh")).contains_oxmpi);
        assert_eq!(Linkage::of(Path::new("Cargo.toml")), Linkage::default());
    }
}
