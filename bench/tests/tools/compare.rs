use std::process::Command;

use oxmpi_tests::stdout_of;

#[test]
fn the_driver_of_make_bench_passes_its_own_tests() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/compare");
    stdout_of(
        Command::new("python3").args(["-B", "-m", "unittest", "test_page"]).current_dir(folder),
    );
}
