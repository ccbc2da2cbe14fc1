//! Standard input, output and error.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use crate::harness::{Running, Scratch, comes_true, run, text};
use crate::{LAYOUTS, MPIRUN};

#[test]
fn lines_of_any_length_arrive_whole_and_in_order() {
    let script =
        r#"seq -f "$OXMPI_RANK %g" 20000; head -c 300000 /dev/zero | tr '\0' $OXMPI_RANK; echo"#;
    for layout in LAYOUTS {
        let out = text(run(&mut Scratch::new().shell(layout, script)).output());
        for rank in ["0", "1", "2", "3"] {
            let expected = (1..=20000).map(|n| format!("{rank} {n}")).chain([rank.repeat(300_000)]);
            assert!(out.lines().filter(|line| line.starts_with(rank)).eq(expected), "{layout}");
        }
    }
}

#[test]
fn tags_mark_both_streams_and_an_unfinished_last_line() {
    let ended = run(&mut Scratch::new().shell("-n 1 --tag-output", "echo a; echo b >&2; printf c"));
    assert_eq!((text(ended.out).as_str(), ended.err.as_str()), ("[0] a\n[0] c", "[0] b\n"));
}

#[test]
fn input_reaches_one_rank_intact_and_the_others_get_none() {
    let scratch = Scratch::new();
    let bytes: Vec<u8> =
        (0..3_000_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    fs::write(scratch.path("input"), &bytes).unwrap();
    for layout in LAYOUTS {
        for (flag, reader) in [("", 0), ("--stdin 3", 3)] {
            let script = format!("if test $OXMPI_RANK = {reader}; then cat; else cat >&2; fi");
            let mut command = scratch.shell(&format!("{layout} {flag}"), &script);
            let out = run(command.stdin(File::open(scratch.path("input")).unwrap())).output();
            assert!(out == bytes, "{layout} {flag}");
        }
    }
}

#[test]
fn endless_input_that_is_never_read_does_no_harm() {
    let scratch = Scratch::new();
    for script in ["sleep 0.2; echo done", "exec <&-; sleep 0.2; echo done"] {
        let mut command = scratch.shell("-n 1", script);
        assert_eq!(run(command.stdin(File::open("/dev/zero").unwrap())).lines(), ["done"]);
    }
}

#[test]
fn a_prompt_shows_before_its_answer_is_typed() {
    let script = r#"test $OXMPI_RANK != 0 || { printf 'name?'; read -r name; echo " $name"; }"#;
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let mut job = Running::start(scratch.shell(layout, script).stdin(Stdio::piped()));
        assert_eq!(job.read_until(b'?'), "name?");
        job.child.stdin.as_mut().unwrap().write_all(b"Ada\n").unwrap();
        assert_eq!(job.finish().lines(), [" Ada"]);
    }
}

#[test]
fn an_output_directory_has_two_fresh_files_for_each_rank() {
    let scratch = Scratch::new();
    for layout in LAYOUTS {
        let flags = format!("{layout} --output-dir logs/run");
        let out = run(&mut scratch.shell(&flags, "echo out $OXMPI_RANK; printf err >&2")).output();
        let read = |name| fs::read_to_string(scratch.path("logs/run").join(name)).unwrap();
        assert_eq!([text(out), read("rank.3.out"), read("rank.0.err")], ["", "out 3\n", "err"]);
    }
}

#[test]
fn a_job_ends_when_its_output_cannot_be_written() {
    let scratch = Scratch::new();
    let mut job = Running::until_ready(&mut scratch.mpirun("-n 4 yes"));
    job.close_output();
    let ended = job.finish();
    assert_eq!((ended.status.code(), ended.err.as_str()), (Some(141), ""));

    let full = File::create("/dev/full").unwrap();
    run(scratch.mpirun("-n 2 echo lost").stdout(full)).failed(1, &["No space left"]);
}

#[test]
fn a_reader_that_stalls_slows_the_ranks_and_does_not_hide_a_failure() {
    let script = "echo; test $OXMPI_RANK = 3 || exec yes; sleep 1; kill -KILL $$";
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let job = Running::start(&mut scratch.shell(layout, script));
        assert!(comes_true(|| scratch.processes().len() > 1));
        assert!(comes_true(|| scratch.processes().len() == 1));
        let ended = job.finish();
        ended.failed(137, &["rank 3"]);
        assert!(ended.out.len() < 8 << 20, "{} bytes were buffered", ended.out.len());
    }
}

#[test]
fn a_reader_that_stalls_does_not_break_lines() {
    // Every write ends in the middle of a line.
    let script =
        r#"line=$(printf %0500d 0); for _ in {1..2000}; do printf '>\n<%s' $line; done; echo '>'"#;
    let scratch = Scratch::new();
    let mut job = Running::start(&mut scratch.shell("-n 4", script));
    let mut out = String::new();
    for _ in 0..2 {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        (0..700).for_each(|_| out += &job.read_until(b'\n'));
    }
    out += &text(job.finish().output());
    assert_eq!(out.lines().filter(|line| line.len() == 502).count(), 8000);
}

#[test]
fn a_filter_that_a_rank_leaves_may_finish() {
    let script = "exec > >(sleep 0.2; tr a b); echo a";
    assert_eq!(run(&mut Scratch::new().shell("-n 2", script)).lines(), ["b", "b"]);
}

#[test]
fn a_filter_on_the_output_of_mpirun_is_not_taken_for_part_of_the_job() {
    let script =
        r#"exec > >(cat; echo spared); exec "$0" -n 1 sh -c 'kill -KILL $PPID; sleep 100'"#;
    let ended = run(Scratch::new().command("bash").args(["-c", script, MPIRUN]));
    ended.failed(1, &["lost the daemon"]);
    assert_eq!(ended.out, b"spared\n");
}
