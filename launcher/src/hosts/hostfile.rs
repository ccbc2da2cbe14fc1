//! Hostfiles, in Open MPI's form (`host slots=4`) and Hydra's (`host:4`).

use std::path::Path;

use super::{Host, quoted, slot_count};
use crate::{Result, text_file};

pub fn read(path: &Path) -> Result<Vec<Host>> {
    let hosts = text_file::read(path).and_then(|text| parse(&text));
    hosts.map_err(|problem| format!("the hostfile {path:?} {problem}"))
}

fn parse(text: &str) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let host = parse_line(line).map_err(|why| format!("is wrong at line {number}: {why}"))?;
        hosts.extend(host);
    }
    if hosts.is_empty() { Err("names no host".into()) } else { Ok(hosts) }
}

fn parse_line(line: &str) -> Result<Option<Host>> {
    let words = words(line.split('#').next().unwrap_or_default());
    let Some((first, fields)) = words.split_first() else { return Ok(None) };
    let mut host = Host::parse(first)?;
    for field in fields {
        let (name, value) = field.split_once('=').unwrap_or_default();
        let count = match name.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => &mut host.slots,
            "max_slots" | "max-slots" => &mut host.most,
            "user" | "username" => {
                host.name = Host::named(&format!("{value}@{}", host.name))?.name;
                continue;
            }
            _ => {
                return Err(format!(
                    "{} is not understood: write one host a line, as HOST, HOST:N or HOST slots=N",
                    quoted(field)
                ));
            }
        };
        if count.replace(slot_count(value)?).is_some() {
            return Err(format!("{} gives a count for the second time", quoted(field)));
        }
    }
    match (host.slots, host.most) {
        (Some(slots), Some(most)) if slots > most => {
            Err(format!("slots={slots} is more than max_slots={most}"))
        }
        _ => Ok(Some(Host { slots: host.slots.or(host.most), ..host })),
    }
}

/// Splits at spaces, but not at those around `=` and `:`.
fn words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for piece in line.split_whitespace() {
        let continues = |word: &str| {
            piece.starts_with(['=', ':']) || word.ends_with(['=', ':']) && !word.ends_with("::")
        };
        match words.last_mut() {
            Some(word) if continues(word) => word.push_str(piece),
            _ => words.push(piece.to_owned()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::hosts::tests::shown;

    fn parse(bytes: &[u8]) -> Result<Vec<Host>> {
        super::parse(&text_file::decode(bytes))
    }

    #[test]
    fn files_as_people_type_them_read_as_a_clean_one() {
        let clean = "a slots=4\nb:2\nc\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect()
        };
        let files: [&[u8]; _] = [
            clean.as_bytes(),
            b"\xef\xbb\xbfa slots=4\r\nb:2\r\nc\r\n\x1a",
            b"a slots=4\rb:2\rc",
            b"# caf\xe9\n\n  a\tSLOTS = 4 # big\n\t\nb : 2\nc#\n",
            "a\u{a0}max-slots=4\n\u{feff}b cpu=2 max_slots=8\nc".as_bytes(),
            &utf16(u16::to_le_bytes),
            &utf16(u16::to_be_bytes),
        ];
        for file in files {
            assert_eq!(shown(&parse(file).unwrap()), "a*4 b*2 c*1", "{file:?}");
        }
    }

    #[test]
    fn a_wrong_line_is_named() {
        for line in
            ["b 4", "b slots=x", "b:2 slots=3", "b slots=3 max_slots=2", "-b", "b:-1", "b,c"]
        {
            let problem = parse(format!("a\r\n\r\n{line}\r\n").as_bytes()).unwrap_err();
            assert!(problem.contains("line 3"), "{line}: {problem}");
        }
        assert_eq!(parse(b"# nothing\n").unwrap_err(), "names no host");
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().contains("over the limit"));
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_file_gives_safe_names_or_one_line(text in fuzz::text(&[
            "a", "-", ":", "::", "[", "]", "@", "%", " ", "\n", "\r", "#", "4", "99999999999", " slots=",
            " max_slots=", " user=", "=",
        ])) {
            match parse(text.as_bytes()) {
                Ok(hosts) => for Host { name, .. } in hosts {
                    prop_assert!(!name.starts_with('-') && !name.contains("@-"));
                    prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:%".contains(c)));
                },
                Err(problem) => prop_assert!(!problem.contains(['\n', '\r'])),
            }
        }
    }
}
