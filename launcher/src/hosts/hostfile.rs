//! Hostfiles, in Open MPI's form (`host slots=4`) and Hydra's (`host:4`).

use std::path::Path;

use super::host::Host;
use crate::binding::Policy;
use crate::error::Result;
use crate::limits::slot_count;
use crate::text_file::{self, HOST_LIST_MIB, quoted};

pub fn read(path: &Path) -> Result<Vec<Host>> {
    let hosts = text_file::read(path, HOST_LIST_MIB).and_then(|text| parse(&text));
    hosts.map_err(|problem| format!("the hostfile {path:?} {problem}"))
}

fn parse(text: &str) -> Result<Vec<Host>> {
    let hosts = text_file::parse_lines(text, parse_line)?;
    if hosts.is_empty() { Err("names no host".into()) } else { Ok(hosts) }
}

fn parse_line(line: &str) -> Result<Host> {
    let mut fields = text_file::fields(line, &['=', ':']).into_iter();
    let mut host = Host::parse(&fields.next().unwrap_or_default())?;
    fields.try_for_each(|field| apply(&field, &mut host))?;
    match (host.slots, host.max_slots) {
        (Some(slots), Some(max)) if slots > max => {
            Err(format!("slots={slots} is more than max_slots={max}"))
        }
        _ => Ok(Host { slots: host.slots.or(host.max_slots), ..host }),
    }
}

fn apply(field: &str, host: &mut Host) -> Result<()> {
    let (name, value) = field.split_once('=').unwrap_or_default();
    let is_repeated = match name.to_ascii_lowercase().replace('-', "_").as_str() {
        "slots" | "cpu" | "count" | "ncpus" => host.slots.replace(slot_count(value)?).is_some(),
        "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
            host.max_slots.replace(slot_count(value)?).is_some()
        }
        "user" | "username" | "user_name" => {
            host.name = Host::named(&format!("{value}@{}", host.name))?.name;
            false
        }
        "port" => {
            let port = value.parse().ok().filter(|&port| port > 0);
            let port = port.ok_or_else(|| format!("{} is not a port", quoted(value)))?;
            host.options.get_or_insert_default().ssh_port.replace(port).is_some()
        }
        "ifhn" => {
            let name = Host::named(value)?.name;
            host.options.get_or_insert_default().interface_host.replace(name).is_some()
        }
        "binding" => {
            let mut policy = Policy::default();
            policy.bind_to(value)?;
            host.options.get_or_insert_default().binding.replace(policy).is_some()
        }
        _ => {
            return Err(format!(
                "{} is not understood: write one host a line, as HOST, HOST:N or HOST slots=N",
                quoted(field)
            ));
        }
    };
    if is_repeated { Err(format!("{} gives a second value", quoted(field))) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::hosts::host::tests::shown;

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
        for line in [
            "b 4",
            "b slots=x",
            "b:2 slots=3",
            "b slots=3 max_slots=2",
            "-b",
            "b:-1",
            "b,c",
            "b port=0",
            "b port=65536",
            "b ifhn=-x",
            "b binding=user:",
        ] {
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
            " max_slots=", " user=", "=", " port=", " ifhn=", " binding=user:",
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
