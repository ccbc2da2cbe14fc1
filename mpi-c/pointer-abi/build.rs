//! Makes up an interface that has MPICH's names and nothing else of it.
//!
//! Handles are pointers. Predefined ones are the addresses of exported objects, as in Open MPI, or
//! small numbers, as in MPI 5's standard ABI.

use oxmpi_bindings::c::{Interface, generate};

/// The kinds of handle whose predefined values are small numbers.
const NUMBERED: [&str; 3] = ["MPI_Errhandler", "MPI_Info", "MPI_Message"];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=declarations.h");
    generate(&Interface {
        soname: "libmpi_pointer_abi.so",
        constants: &constants(include_str!("../interface/constants.txt")),
        declarations: include_str!("declarations.h"),
    })
}

fn constants(mpich: &str) -> String {
    let (mut text, mut handle) = (String::new(), None);
    for (number, line) in mpich.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
        let Some((name, value)) = line.split_once(' ') else { continue };
        text += &if let Some((title, kind)) = line.split_once("] ") {
            handle = kind.split_once(" = ").map(|(name, _)| name);
            handle.map_or(line.into(), |name| format!("{title}] {name} = struct {name}_object *"))
        } else if value.starts_with("MPI") {
            line.into()
        } else {
            match handle {
                Some(kind) if NUMBERED.contains(&kind) => format!("{name} {number}"),
                Some(_) => format!("{name} &{}_object[64] {number}", name.to_lowercase()),
                None => format!("{name} {}", other_value(name, value)),
            }
        };
        text += "\n";
    }
    text
}

fn other_value(name: &str, value: &str) -> i64 {
    let hexadecimal = value.strip_prefix("0x").map(|digits| i64::from_str_radix(digits, 16));
    let value = hexadecimal.unwrap_or_else(|| value.parse()).expect("a constant is a number");
    match name {
        // The standard fixes the first, and every interface has the second.
        "MPI_SUCCESS" | "MPI_BOTTOM" => 0,
        "MPI_STATUS_IGNORE" | "MPI_STATUSES_IGNORE" | "MPI_F_SOURCE" => 0,
        "MPI_IN_PLACE" | "MPI_F_TAG" => 1,
        "MPI_F_ERROR" => 2,
        "MPI_F_STATUS_SIZE" => 6,
        "MPI_KEYVAL_INVALID" => -1,
        _ if value < 0 => value - 10,
        _ => value + 100,
    }
}
