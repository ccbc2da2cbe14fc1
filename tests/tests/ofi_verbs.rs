//! The libfabric transport over `verbs;ofi_rxm`, on Soft-RoCE in an emulated guest.
//!
//! Started on the host, the test boots the guest and runs itself there. It is one test, since a
//! boot takes longer than all of its checks.

use std::env;
use std::process::Command;
use std::time::Duration;

use oxmpi::op::Sum;
use oxmpi::{Communicator, Result};
use oxmpi_btl::conformance::{Suite, open_job};
use oxmpi_btl::settings::Settings;
use oxmpi_btl_ofi::Role;
use oxmpi_tests::{Job, is_full, mpirun, stdout_of};

const IN_GUEST: &str = "TEST_IN_GUEST";
const MIB: usize = 1 << 20;

/// Emulation takes seconds to clear and register RxM's usual queues.
const ENVIRONMENT: [&str; 7] = [
    "OXMPI_OFI_PROVIDER=verbs;ofi_rxm",
    "FI_PROVIDER=verbs,ofi_rxm",
    "FI_VERBS_IFACE=eth0",
    "FI_OFI_RXM_TX_SIZE=64",
    "FI_OFI_RXM_RX_SIZE=64",
    "FI_OFI_RXM_MSG_TX_SIZE=32",
    "FI_OFI_RXM_MSG_RX_SIZE=32",
];

#[test]
fn frames_puts_hazards_and_windows_work_over_verbs() {
    if env::var_os(IN_GUEST).is_none() {
        return boot_guest();
    }
    if env::var_os("OXMPI_RANK").is_none() {
        // The provider searches the kernel's symbols at every start, which emulation makes slow.
        stdout_of(Command::new("mount").args(["--bind", "/dev/null", "/proc/kallsyms"]));
    }
    // The ranks of these jobs are copies of this test, and end inside them.
    long_accesses_are_registered_and_those_beyond_the_cap_are_copied();
    hazards_pass();
    it_conforms();
}

fn boot_guest() {
    mpirun();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/softroce"));
    let marks = [IN_GUEST].into_iter().chain(is_full().then_some("TEST_FULL"));
    let variables = marks.map(|name| format!("{name}=1")).chain(ENVIRONMENT.map(String::from));
    script.args(["--timeout", "900"]).args(variables.flat_map(|it| ["--env".into(), it]));
    let printed = stdout_of(script.arg("--").arg(env::current_exe().unwrap()));
    assert!(printed.contains("1 passed"), "{printed}");
}

fn job(ranks: usize) -> Job {
    Job::new(ranks).timeout(Duration::from_secs(600)).env("OXMPI_BTL", "ofi").args(["--stats"])
}

/// The total over all ranks of one of the transport's counters.
fn count(report: &str, counter: &str) -> usize {
    let row = format!("ofi: {counter} ");
    let cells = report.lines().find_map(|line| line.trim().strip_prefix(&row));
    let total = cells.and_then(|cells| cells.split_whitespace().next()?.parse().ok());
    total.unwrap_or_else(|| panic!("there is no row {row:?} in:\n{report}"))
}

fn put_and_get(world: &Communicator<'_>) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    for words in [MIB / 8, 3 * MIB / 8] {
        let of = |rank| Vec::from_iter((0..words).map(|place| (rank << 40 | place) as u64));
        let (data, mut back) = (of(rank), vec![0; words]);
        let mut window = world.create_window(vec![0; words + 1])?;
        window.fence(|epoch| epoch.put(&data, other, 1))?;
        assert!(window.local()?[1..] == of(other));
        window.lock_all(|epoch| {
            epoch.fetch_and_op(1, 0, 0, Sum)?;
            epoch.get(&mut back, other, 1)
        })?;
        world.barrier()?;
        assert!(back == data && window.local()?[0] == if rank == 0 { 2 } else { 0 });
        window.free()?;
    }
    Ok(())
}

fn long_accesses_are_registered_and_those_beyond_the_cap_are_copied() {
    let job = job(2).env("OXMPI_OFI_MAX_REGISTERED", "2560K").env("OXMPI_LOG", "transport");
    let Some(output) = job.output(put_and_get) else { return };
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("verbs;ofi_rxm on rxe0"), "{report}");
    assert!(report.contains("are copied, which is slower; OXMPI_OFI_MAX_REGISTERED"), "{report}");
    assert_eq!((count(&report, "put_bytes"), count(&report, "registrations")), (4 * MIB, 8));
    assert!(count(&report, "frame_bytes_received") > 12 * MIB);
}

fn hazards_pass() {
    let cases = ["storm", "early", "order", "flood", "remap"];
    let job = job(3).env("OXMPI_TUNE", "ofi.direct_from=64K");
    let mut command = job.command(env!("CARGO_BIN_EXE_hazards"));
    let output =
        command.args(["--shrink", if is_full() { "10" } else { "100" }]).args(cases).output();
    let output = output.unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(cases.iter().all(|case| report.contains(&format!("{case} ok"))), "{report}");
    assert!(output.status.success() && count(&report, "registrations") > 0, "{report}");
}

fn it_conforms() {
    let open = |me, cards| oxmpi_btl_ofi::open(me, &Settings::from_env(), cards, Role::OnlyNetwork);
    let mut suite = Suite::new(|size| open_job(size, open)).light();
    let selection = [
        "frames_of_every_size_arrive_whole",
        "flushed_frames_arrive_without_their_sender",
        "puts_fill_exactly_their_ranges",
    ];
    let outcome = match is_full() {
        true => suite.run(),
        false => selection.into_iter().try_for_each(|check| suite.run_check(check)),
    };
    outcome.unwrap();
}
