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

fn report_of(ranks: usize, transport: Transport, line: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("{line} -i 2 --window 3 --validate --json");
    let report = stdout_of(bench(ranks, transport, &line).current_dir(&folder));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0, "{line} left a file");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report["results"].as_array().unwrap().iter().all(|it| it["valid"] == true), "{report}");
    report
}

/// The names that `--help` lists.
fn benchmarks(help: &str) -> Vec<&str> {
    let names = help.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split_once(':'));
    let names = Vec::from_iter(names.map(|(name, _)| name));
    assert!(names.contains(&"split") && names.contains(&"file_read_all"));
    names
}

#[test]
fn every_benchmark_validates_over_shared_memory_and_tcp() {
    for name in benchmarks(&stdout_of(Command::new(BENCH).arg("--help"))) {
        let ranks = match name {
            "rate" | "multi_lat" => 4,
            _ if name.contains("latency") || name.ends_with("bw") => 2,
            _ => 3,
        };
        for transport in [Transport::SharedMemory, Transport::Tcp] {
            let report = report_of(ranks, transport, &format!("{name} -m 0:512K"));
            assert_eq!((&report["benchmark"], &report["ranks"]), (&name.into(), &ranks.into()));
            let results = report["results"].as_array().unwrap();
            let last = results.last().unwrap();
            assert_eq!(last["size"].as_u64(), (results.len() > 1).then_some(512 << 10));
            let figure = last.get("latency_us").unwrap_or(&last["megabytes_per_second"]);
            assert!(figure.as_f64().unwrap() > 0.0);
        }
    }
}

#[test]
fn one_sided_benchmarks_take_each_synchronisation_and_memory() {
    for sync in ["lock", "lock_all", "fence", "pscw"] {
        for (name, memory) in [("get_acc_latency", "create"), ("put_bibw", "allocate")] {
            let report = report_of(
                2,
                Transport::SharedMemory,
                &format!("{name} -s {sync} -w {memory} -m 8"),
            );
            assert_eq!((&report["sync"], &report["memory"]), (&sync.into(), &memory.into()));
        }
    }
}

#[test]
fn a_saved_run_records_its_hosts_transports_and_settings() {
    let report = report_of(4, Transport::Mixed, "barrier");
    assert!(report["transports"]["shm"] == 1 && report["transports"]["tcp"].is_u64(), "{report}");
    assert_eq!(report["settings"]["OXMPI_BTL"], "shm,tcp");
    assert_eq!(
        report["hosts"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(),
        4
    );
}

#[test]
fn a_file_that_exists_is_left_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "precious").unwrap();
    let output =
        Command::new(BENCH).args(["file_write", "--file"]).arg(file.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("exists") && !output.status.success());
    assert_eq!(fs::read_to_string(file).unwrap(), "precious");
}

#[test]
fn saved_runs_of_one_kind_are_plotted_together() {
    let folder = tempfile::tempdir().unwrap();
    for (file, name) in [("before", "bcast"), ("after", "bcast"), ("other", "barrier")] {
        let report = report_of(2, Transport::SharedMemory, &format!("{name} -m 4"));
        fs::write(folder.path().join(format!("{file}.json")), report.to_string()).unwrap();
    }
    let plot = |second| {
        let mut command = Command::new(BENCH);
        command
            .current_dir(&folder)
            .args(["plot", "before.json", second, "--plot", "both.svg"])
            .output()
            .unwrap()
    };
    assert!(plot("after.json").status.success());
    let svg = fs::read_to_string(folder.path().join("both.svg")).unwrap();
    assert!(svg.contains("before") && svg.contains("after") && svg.matches("<circle").count() == 6);
    for (second, complaint) in
        [("other.json", "different things"), ("both.svg", "cannot read both.svg")]
    {
        assert!(String::from_utf8_lossy(&plot(second).stderr).contains(complaint));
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
    for (line, points) in [("bcast --min-size 0 --max-size 2K -i 2", 13), ("barrier -i 2", 0)] {
        stdout_of(Command::new(BENCH).args(line.split(' ')).arg("--plot").arg(&path));
        let svg = fs::read_to_string(&path).unwrap();
        assert!(
            svg.starts_with("<svg") && svg.contains("Avg Latency(us)") && svg.contains("1 rank")
        );
        assert_eq!(svg.matches("<circle").count(), points);
        assert_eq!(svg.contains("oxmpi: "), points == 0, "a bar has its figure beside it");
    }
}

#[test]
fn a_mistake_is_explained_once_however_many_ranks_make_it() {
    for (line, status, explanation) in [
        ("latency", 2, "latency needs 2 ranks, not 3"),
        ("rate", 2, "even number of ranks"),
        ("", 2, "<BENCHMARK>"),
        ("bcast --plot plot.png", 2, "end its name in .svg"),
        ("all_to_all", 2, "possible values: latency, bw"),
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
    let names: Vec<_> = options.chain(benchmarks(&help)).collect();
    assert!(names.contains(&"--plot"));
    for name in names {
        assert!(manual.contains(&format!("`{name}")), "docs/benchmarks.md lacks {name}");
    }
}
