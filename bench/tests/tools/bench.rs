use std::fs;
use std::process::Command;

use oxmpi_tests::{Transport, job, stdout_of};
use serde_json::Value;

const BENCH: &str = env!("CARGO_BIN_EXE_oxmpi-bench");

fn bench(ranks: usize, transport: Transport, line: &str) -> Command {
    let mut command = job(ranks, transport).command(BENCH);
    command.args(line.split_whitespace());
    command
}

#[test]
fn every_benchmark_validates_over_shared_memory_and_tcp() {
    let ranks = [("latency", 2), ("bw", 2), ("bibw", 2), ("rate", 4), ("barrier", 3)];
    let collectives = ["bcast", "allreduce", "allgather", "split"].map(|name| (name, 3));
    for (name, ranks) in ranks.into_iter().chain(collectives) {
        for transport in [Transport::SharedMemory, Transport::Tcp] {
            let line =
                format!("{name} --min-size 0 --max-size 1M -i 2 --window 3 --validate --json");
            let report: Value =
                serde_json::from_str(&stdout_of(&mut bench(ranks, transport, &line))).unwrap();
            assert_eq!((&report["benchmark"], &report["ranks"]), (&name.into(), &ranks.into()));

            let results = report["results"].as_array().unwrap();
            assert!(results.iter().all(|result| result["valid"] == true), "{report}");
            let last = results.last().unwrap();
            assert_eq!(last["size"].as_u64(), (results.len() > 1).then_some(1 << 20));
            let figure = last.get("latency_us").unwrap_or(&last["megabytes_per_second"]);
            assert!(figure.as_f64().unwrap() > 0.0);
        }
    }
}

#[test]
fn the_table_has_comments_and_then_one_aligned_row_for_each_size() {
    let table =
        stdout_of(&mut bench(2, Transport::SharedMemory, "rate --max-size 4 -i 2 --validate"));
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[0].starts_with("# oxmpi ") && lines[0].ends_with(" rate, 2 ranks"));
    assert_eq!(lines[1], "# Size        Bandwidth (MB/s)          Messages/s          Validation");
    assert_eq!(lines.len(), 5);
    for (line, size) in lines[2..].iter().zip(["1 ", "2 ", "4 "]) {
        assert!(line.starts_with(size) && line.ends_with(" Pass") && line.len() == lines[1].len());
    }
}

#[test]
fn a_plot_has_its_labels_and_a_point_for_each_size() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a <plot>.svg");
    for (line, points) in [("bcast --min-size 0 --max-size 2K -i 2", 13), ("barrier -i 2", 1)] {
        stdout_of(Command::new(BENCH).args(line.split(' ')).arg("--plot").arg(&path));
        let svg = fs::read_to_string(&path).unwrap();
        assert!(
            svg.starts_with("<svg") && svg.contains("Avg Latency(us)") && svg.contains("1 rank")
        );
        assert_eq!(svg.matches("<circle").count(), points);
    }
}

#[test]
fn a_mistake_is_explained_once_however_many_ranks_make_it() {
    for (line, status, explanation) in [
        ("latency", 2, "latency needs 2 ranks, not 3"),
        ("rate", 2, "even number of ranks"),
        ("", 2, "<BENCHMARK>"),
        ("alltoall", 2, "possible values: latency, bw"),
        ("bcast --max-size lots", 2, "give a size such as"),
        ("bcast --min-size 8 --max-size 4", 2, "no size"),
        ("bcast -i 0", 2, "--iterations"),
        ("allgather --max-size 1024G", 2, "lower --max-size"),
        ("bcast --plot /dev/null/plot.svg", 1, "cannot write /dev/null/plot.svg"),
    ] {
        let output = bench(3, Transport::SharedMemory, line).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let own: Vec<_> = errors.lines().filter(|line| line.starts_with("oxmpi-bench: ")).collect();
        assert!(matches!(own[..], [only] if only.contains(explanation)), "{line}: {errors}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{line}");
    }
}

#[test]
fn the_manual_names_every_benchmark_and_option_of_the_help() {
    let help = stdout_of(&mut bench(2, Transport::SharedMemory, "--help"));
    assert_eq!(help.matches("Usage:").count(), 1);
    let manual = include_str!("../../../docs/benchmarks.md");
    let options = help.split_whitespace().filter(|word| word.starts_with("--"));
    let benchmarks =
        help.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split(':').next());
    let names: Vec<_> = options.chain(benchmarks).collect();
    assert!(names.contains(&"--plot") && names.contains(&"split"));
    for name in names {
        assert!(manual.contains(&format!("`{name}")), "docs/benchmarks.md lacks {name}");
    }
}
