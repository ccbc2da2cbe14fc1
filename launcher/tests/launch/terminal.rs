//! Jobs started from an interactive shell, on a terminal that script(1) provides.

use std::io::Write;
use std::process::Stdio;

use crate::MPIRUN;
use crate::harness::{Running, Scratch, comes_true};

struct Session(Running);

impl Session {
    fn open(scratch: &Scratch) -> Self {
        let mut command = scratch.command("script");
        command.args(["-qec", "bash --norc --noediting -i", "/dev/null"]).env("M", MPIRUN);
        Self(Running::start(command.env("HISTFILE", "").stdin(Stdio::piped())))
    }

    fn press(&mut self, keys: &str) {
        self.0.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Reads up to a line that holds `words`.
    fn expect(&mut self, words: &str) {
        let mut lines =
            std::iter::repeat_with(|| self.0.read_until(b'\n')).take_while(|l| !l.is_empty());
        assert!(lines.any(|line| line.contains(words)), "the terminal never showed {words:?}");
    }

    fn close(mut self) {
        self.press("exit 0\n");
        assert!(self.0.finish().status.success());
    }
}

#[test]
fn on_a_terminal_stdio_writes_each_line_and_ctrl_c_ends_a_whole_loop() {
    let scratch = Scratch::new();
    let mut session = Session::open(&scratch);
    // On a pipe, sed would keep the line until it exits.
    session.press("for n in 1 2; do $M --timeout 50 -n 2 sed s/in/out/; done\n");
    assert!(comes_true(|| scratch.processes().iter().any(|process| process.name == "sed")));
    session.press("typed in\n");
    session.expect("typed out");
    session.press("\x03");
    session.expect("got SIGINT");
    session.press("echo status $?\n");
    session.expect("status 130");
    session.close();
}

#[test]
fn a_job_in_the_background_leaves_the_keyboard_to_the_shell() {
    let scratch = Scratch::new();
    let mut session = Session::open(&scratch);
    session.press("$M --timeout 50 -n 1 sed 's/in/out/;q' &\n");
    assert!(comes_true(|| scratch.processes().iter().any(|process| process.name == "sed")));
    session.press("sleep 0.3\njobs\n");
    session.expect("Running");
    session.press("fg\ntyped in\n");
    session.expect("typed out");
    assert!(comes_true(|| scratch.processes().iter().all(|process| process.name != "mpirun")));
    session.close();
}
