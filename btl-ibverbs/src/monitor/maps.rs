//! Finds out what kind of memory is behind a buffer.

use std::io::BufRead;

use crate::cache::Span;

/// The whole mappings that hold `span`, if all are private, anonymous and writable.
///
/// `maps` reads as `/proc/self/maps` does. The pages of any other kind of mapping can be replaced
/// with no event, as when its file is truncated.
pub fn private_mappings(maps: impl BufRead, span: &Span) -> Option<Span> {
    let mut found: Option<Span> = None;
    for line in maps.split(b'\n') {
        let (mapping, is_private) = parse(&String::from_utf8_lossy(&line.ok()?))?;
        let next = found.as_ref().map_or(span.start, |found| found.end);
        if mapping.end <= next {
            continue;
        }
        if mapping.start > next || !is_private {
            return None;
        }
        let all = found.map_or(mapping.start, |found| found.start)..mapping.end;
        if all.end >= span.end {
            return Some(all);
        }
        found = Some(all);
    }
    None
}

fn parse(line: &str) -> Option<(Span, bool)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let span = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let (access, _offset) = (fields.next()?, fields.next()?);
    let has_no_file = (fields.next()?, fields.next()?) == ("00:00", "0");
    Some((span, has_no_file && matches!(access, "rw-p" | "rwxp")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::damage;
    use fastrand::Rng;

    const MAPS: &[u8] = b"\
1000-2000 rw-p 00001000 fe:00 77    /opt/caf\xe9 au lait
2000-4000 rw-p 00000000 00:00 0
4000-6000 rw-p 00000000 00:00 0     [heap]
7000-8000 rw-p 00000000 00:00 0
8000-9000 rw-s 00000000 00:01 12    /dev/zero (deleted)
9000-a000 rw-p 00000000 00:01 13    /memfd:data (deleted)
a000-b000 r--p 00000000 00:00 0
";

    #[test]
    fn a_buffer_is_widened_to_its_whole_mappings() {
        assert_eq!(private_mappings(MAPS, &(0x2100..0x2200)), Some(0x2000..0x4000));
        assert_eq!(private_mappings(MAPS, &(0x3fff..0x6000)), Some(0x2000..0x6000));
    }

    #[test]
    fn files_shared_memory_read_only_memory_and_holes_are_refused() {
        for start in [0x0800, 0x1800, 0x5800, 0x7800, 0x9000, 0xa000, 0xb000] {
            assert_eq!(private_mappings(MAPS, &(start..start + 0x1000)), None, "{start:x}");
        }
    }

    #[test]
    fn damaged_text_never_yields_less_than_the_buffer() {
        let mut random = Rng::with_seed(4);
        for _ in 0..2000 {
            let found = private_mappings(&damage(&mut random, MAPS)[..], &(0x3000..0x5000));
            assert!(found.is_none_or(|found| found.start <= 0x3000 && found.end >= 0x5000));
        }
    }
}
