use proptest::prelude::*;

use super::*;
use crate::fuzz;

/// A screen for four ranks, on a clock that moves only when told to.
struct Bench(Screen, Instant);

impl Bench {
    fn new(is_tagged: bool) -> Self {
        Self(Screen::new(4, is_tagged, Some(0)), Instant::now())
    }

    fn write(&mut self, rank: u32, text: &str) -> String {
        self.0.push((rank, Stream::Out), text.as_bytes(), self.1);
        self.wait(Duration::ZERO)
    }

    /// Wakes as the head does: only at the screen's own deadlines.
    fn wait(&mut self, time: Duration) -> String {
        let end = self.1 + time;
        self.0.advance(self.1);
        while let Some(deadline) = self.0.deadline().filter(|&deadline| deadline <= end) {
            assert!(deadline > self.1, "the head would spin");
            self.1 = deadline;
            self.0.advance(deadline);
        }
        self.1 = end;
        String::from_utf8(self.0.take().into_iter().flat_map(|(_, bytes)| bytes).collect()).unwrap()
    }
}

#[test]
fn a_prompt_shows_after_a_pause_and_others_wait_for_its_end() {
    let mut bench = Bench::new(true);
    assert_eq!(bench.write(0, "one\nname? "), "[0] one\n");
    assert_eq!(bench.wait(PAUSE), "[0] name? ");
    assert_eq!(bench.write(1, "two\n"), "");
    assert_eq!(bench.write(0, "Ada\nthree\n"), "Ada\n[1] two\n[0] three\n");
}

#[test]
fn an_unfinished_line_holds_others_up_for_a_bounded_time() {
    let mut bench = Bench::new(true);
    bench.write(1, "working");
    assert_eq!(bench.wait(Duration::from_secs(60)), "[1] working");
    assert_eq!(bench.write(2, "news\n"), "");
    assert_eq!(bench.wait(WAIT_FOR_SILENT), "\n[2] news\n");
    assert_eq!(bench.write(1, " done\n"), "[1]  done\n");
}

#[test]
fn a_progress_bar_shows_and_does_not_hide_a_prompt() {
    let mut bench = Bench::new(false);
    let mut shown = String::new();
    for step in 0..200 {
        shown += &(bench.write(1, ".") + &bench.wait(PAUSE / 2));
        if step == 10 {
            shown += &bench.write(0, "go on? ");
        }
    }
    assert!(shown.starts_with("...") && shown.contains(".\ngo on? "), "{shown}");
}

#[test]
fn a_block_from_stdio_is_not_taken_for_a_prompt() {
    let mut bench = Bench::new(false);
    let start = "x".repeat(STDIO_BLOCK);
    assert_eq!(bench.write(1, &start) + &bench.wait(Duration::from_secs(60)), "");
    assert_eq!(bench.write(2, "news\n"), "news\n");
    assert_eq!(bench.write(1, "\n"), start + "\n");
}

#[test]
fn a_last_line_gets_a_newline_only_if_another_follows() {
    let mut bench = Bench::new(false);
    assert_eq!(bench.write(1, "one") + &bench.write(1, ""), "one");
    assert_eq!(bench.write(2, "two") + &bench.write(2, ""), "\ntwo");
}

proptest! {
    #![proptest_config(fuzz::config())]

    #[test]
    fn no_byte_is_lost_and_no_line_holds_two_ranks(
        steps in prop::collection::vec((0..4u32, "[x\n]{1,6}", 0..700u64), 0..30),
    ) {
        let mut bench = Bench::new(false);
        let (mut shown, mut written) = (String::new(), [const { String::new() }; 4]);
        for (rank, text, pause) in steps {
            let text = text.replace('x', &rank.to_string());
            written[rank as usize] += &text.replace('\n', "");
            shown += &(bench.write(rank, &text) + &bench.wait(Duration::from_millis(pause)));
        }
        bench.0.finish();
        shown += &bench.wait(Duration::ZERO);
        prop_assert!(shown.lines().all(|line| line.bytes().min() == line.bytes().max()));
        for (digit, written) in ('0'..).zip(written) {
            prop_assert_eq!(shown.matches(digit).count(), written.len());
        }
        prop_assert_eq!(bench.0.held, 0);
    }
}
