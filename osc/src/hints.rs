//! A window's hints (MPI 4.1, 12.2.1). Those that promise less than the library gives are only kept.

use oxmpi_core::Info;

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
const DEFAULTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (NONCONTIGUOUS, "false"),
];

/// The value of each known key in `given`, or else its default.
pub(crate) fn in_force(given: &Info) -> Info {
    let mut info = Info::new();
    for (key, default) in DEFAULTS {
        let value = given.get(key).ok().flatten().map_or(default, |it| it.trim());
        info.set(key, value).expect("it is no longer than it was");
    }
    info
}

pub(crate) fn allows_gaps(info: &Info) -> bool {
    info.get(NONCONTIGUOUS).ok().flatten().is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
}

pub(crate) fn alignment(info: &Info) -> usize {
    let asked = info.get("mpi_minimum_memory_alignment").ok().flatten();
    asked
        .and_then(|it| it.trim().parse().ok())
        .filter(|it: &usize| it.is_power_of_two())
        .unwrap_or(1)
}
