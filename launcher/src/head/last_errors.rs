//! The error that each rank has printed last, in the form that a Rust `main` returns one.

use std::collections::HashMap;

const PREFIX: &[u8] = b"Error: ";
/// The most bytes of a line that are kept.
const LONGEST: usize = 400;

#[derive(Default)]
pub struct LastErrors(HashMap<u32, Lines>);

#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
    error: Option<String>,
}

impl LastErrors {
    /// Takes a piece of a rank's standard error.
    pub fn push(&mut self, rank: u32, bytes: &[u8]) {
        let Lines { unfinished, error } = self.0.entry(rank).or_default();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            unfinished.extend(piece.iter().take(LONGEST - unfinished.len()));
            if piece.ends_with(b"\n") {
                if let Some(text) = unfinished.strip_prefix(PREFIX) {
                    *error = Some(String::from_utf8_lossy(text).trim_end().into());
                }
                unfinished.clear();
            }
        }
    }

    pub fn of(&self, rank: u32) -> Option<&str> {
        self.0.get(&rank)?.error.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_found_however_its_line_is_cut() {
        let mut errors = LastErrors::default();
        for piece in ["Error: first\nErr", "or: ", "no such file", "\n\nCaused by: an Error: x\n"] {
            errors.push(3, piece.as_bytes());
        }
        assert_eq!([errors.of(3), errors.of(2)], [Some("no such file"), None]);
    }
}
