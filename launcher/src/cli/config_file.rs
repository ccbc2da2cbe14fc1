//! The files of `-configfile` and `--app`, in which each line is a part of a command line.

use std::ffi::OsString;
use std::path::Path;

use crate::error::Result;
use crate::text_file::{self, at_line};

const MAX_MIB: u64 = 4;

/// The number and the words of each line that has any. An error reads on from the name of the file.
///
/// Words are quoted, and lines continued, as in a shell. Nothing is expanded.
pub fn read(path: &Path) -> Result<Vec<(usize, Vec<OsString>)>> {
    split(&text_file::read(path, MAX_MIB)?)
}

fn split(text: &str) -> Result<Vec<(usize, Vec<OsString>)>> {
    let mut lines = text.lines().zip(1..);
    let mut commands = Vec::new();
    while let Some((first, number)) = lines.next() {
        let (mut command, mut line) = (String::new(), first);
        while let Some(start) = continued(line) {
            command.push_str(start);
            line = lines.next().map_or("", |(line, _)| line);
        }
        command.push_str(line);
        let words = shlex::split(&command);
        let words = words.ok_or_else(|| at_line(number, "a quote is not closed".into()))?;
        if words.iter().any(|word| word.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
            return Err(at_line(number, "it is not UTF-8 text".into()));
        }
        // The end of a line is a `:` already.
        let words = words.strip_prefix(&[":".to_owned()]).unwrap_or(&words);
        let words = words.strip_suffix(&[":".to_owned()]).unwrap_or(words);
        if !words.is_empty() {
            commands.push((number, words.iter().map(Into::into).collect()));
        }
    }
    Ok(commands)
}

/// What precedes the last backslash of `line`, if that is neither escaped nor in a comment.
fn continued(line: &str) -> Option<&str> {
    let line = line.trim_end();
    line.strip_suffix('\\').filter(|_| shlex::split(line).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_quoted_and_lines_continued_as_in_a_shell() {
        let text = "# it's one \\\n-n 2 \\ \n  a 'b c' \"d\\\"$e\" f\\ g '' h#i # note\n\nj \\\\\nk :\nl \\";
        let lines = split(text).unwrap();
        let shown = lines.iter().map(|(at, words)| {
            format!("{at} {}", words.join("|".as_ref() as &std::ffi::OsStr).display())
        });
        assert_eq!(Vec::from_iter(shown), ["2 -n|2|a|b c|d\"$e|f g||h#i", "5 j|\\", "6 k", "7 l"]);
    }
}
