//! Files that people type, in whatever form their editor saved them.

use std::io::Read;
use std::path::Path;

use crate::{Result, sys};

const LARGEST: u64 = 64 << 20;

/// The text, [decoded](decode). An error reads on from the name of the file.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {}", sys::cause(error)))?;
    if bytes.len() as u64 > LARGEST {
        return Err(format!("is over the limit of {} MiB", LARGEST >> 20));
    }
    Ok(decode(&bytes))
}

/// Reads UTF-8 or UTF-16, with any line ends.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Joining files leaves byte order marks inside, and DOS editors a Ctrl-Z at the end.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], " ")
}
