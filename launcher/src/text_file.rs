//! Files that people type, in whatever form their editor saved them.

use std::io::Read;
use std::path::Path;

use crate::error::Result;
use crate::sys;

/// The size limit of a file of hosts or ranks, in MiB.
pub const HOST_LIST_MIB: u64 = 32;
const MAX_LINES: usize = 1 << 20;
const MAX_LINE_KIB: usize = 64;

/// The text, [decoded](decode). An error reads on from the name of the file.
pub fn read(path: &Path, max_mib: u64) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {}", sys::cause(error)))?;
    if bytes.len() as u64 > max_mib << 20 {
        return Err(format!("is over the limit of {max_mib} MiB"));
    }
    let text = decode(&bytes);
    for (line, number) in text.lines().zip(1..) {
        if number > MAX_LINES {
            return Err(format!("is over the limit of {MAX_LINES} lines"));
        }
        if line.len() > MAX_LINE_KIB << 10 {
            return Err(at_line(number, format!("it is over the limit of {MAX_LINE_KIB} KiB")));
        }
    }
    Ok(text)
}

/// Reads UTF-8, or UTF-16 with a byte order mark, with any line ends.
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Joining files leaves byte order marks inside, pasting leaves odd spaces, and DOS editors
    // leave a Ctrl-Z at the end.
    let blanks = ['\u{feff}', '\u{200b}', '\u{a0}', '\u{1a}'];
    text.replace("\r\n", "\n").replace('\r', "\n").replace(blanks, " ")
}

/// Gives `parse` each line that is not blank once its `#` comment is cut off.
pub fn parse_lines<T>(text: &str, mut parse: impl FnMut(&str) -> Result<T>) -> Result<Vec<T>> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines = lines.zip(1..).filter(|(line, _)| !line.is_empty());
    lines.map(|(line, number)| parse(line).map_err(|why| at_line(number, why))).collect()
}

/// Words an error so that it reads on from the name of the file.
pub fn at_line(number: usize, why: String) -> String {
    format!("is wrong at line {number}: {why}")
}

/// As much of `text` as belongs in a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(60)])
}

/// Splits at spaces, but not at those around `joiners`, such as the `=` of `slots = 4`.
pub fn fields(line: &str, joiners: &[char]) -> Vec<String> {
    let mut fields: Vec<String> = Vec::new();
    for piece in line.split_whitespace() {
        // An IPv6 address may end in `::`.
        let continues = |field: &str| {
            piece.starts_with(joiners) || field.ends_with(joiners) && !field.ends_with("::")
        };
        match fields.last_mut() {
            Some(field) if continues(field) => field.push_str(piece),
            _ => fields.push(piece.to_owned()),
        }
    }
    fields
}
