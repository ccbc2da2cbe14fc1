//! The command line.
//!
//! Job scripts hold long flags with one dash, flags with two values, and several programs with
//! flags of their own. No general parser takes all three, so [`flags`] is a table of our own.

mod flags;
mod values;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

pub use flags::help;
pub use values::seconds;

use crate::hosts::Host;
use crate::protocol::Variables;
use crate::{Result, binding, placement, text_file, watch};

#[derive(Debug)]
pub enum Request {
    Help,
    Version,
    Run(Box<Options>),
}

/// What holds for the whole job.
#[derive(Debug, Default)]
pub struct Options {
    /// There is at least one.
    pub sections: Vec<Section>,
    pub hosts: Vec<Host>,
    pub hostfile: Option<PathBuf>,
    pub rules: placement::Rules,
    pub binding: binding::Policy,
    pub variables: Variables,
    pub inherited: Option<Vec<OsString>>,
    pub directory: Option<PathBuf>,
    pub launcher: Option<Launcher>,
    pub launch_agent: Option<OsString>,
    pub prefix: Option<PathBuf>,
    pub fanout: Option<u32>,
    pub host_timeout: Option<Duration>,
    pub timeout: Option<Duration>,
    pub kill_after: Option<Duration>,
    pub stdin: Stdin,
    pub output_dir: Option<PathBuf>,
    pub tag_output: bool,
    pub report_bindings: bool,
    pub display_map: bool,
    pub dry_run: bool,
    pub keep_libmpi: bool,
    pub watch: watch::Options,
    /// The names of Open MPI's parameters, which mean nothing here.
    pub ignored: Vec<String>,
}

/// One program, and what holds for it alone.
#[derive(Debug, Default)]
pub struct Section {
    pub count: Option<u32>,
    pub hosts: Vec<Host>,
    pub variables: Variables,
    pub directory: Option<PathBuf>,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Ssh,
    Slurm,
    /// Every host is this one.
    Fork,
}

/// Who reads standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stdin(pub Option<u32>);

impl Default for Stdin {
    fn default() -> Self {
        Self(Some(0))
    }
}

#[derive(Default)]
struct Parser {
    words: VecDeque<OsString>,
    /// What followed the `=` in the flag that is being read.
    attached: Option<OsString>,
    options: Options,
    section: Section,
    /// A request that makes the rest of the line needless.
    answer: Option<Request>,
    has_included: bool,
}

pub fn parse(words: Vec<OsString>) -> Result<Request> {
    let mut parser = Parser { words: words.into(), ..Parser::default() };
    loop {
        while let Some(flag) = parser.words.pop_front_if(|word| word.as_bytes().starts_with(b"-")) {
            if flag == "--" {
                break;
            }
            parser.flag(&flag)?;
            if let Some(answer) = parser.answer {
                return Ok(answer);
            }
        }
        parser.command()?;
        if parser.words.pop_front().is_none() {
            return Ok(Request::Run(Box::new(parser.options)));
        }
    }
}

impl Parser {
    fn flag(&mut self, word: &OsStr) -> Result<()> {
        let (spelling, attached) = values::split_assignment(word);
        self.attached = attached.map(OsStr::to_owned);
        let spelling = spelling.to_string_lossy();
        let flag = flags::find(&spelling)?;
        (flag.apply)(self).map_err(|problem| format!("{spelling}: {problem}"))?;
        match self.attached.take() {
            Some(_) => Err(format!("{spelling} takes no value")),
            None => Ok(()),
        }
    }

    /// Reads a program and its arguments, up to a `:` or the end.
    fn command(&mut self) -> Result<()> {
        let mut word = || self.words.pop_front_if(|word| word != ":");
        self.section.program = word().ok_or("no program to run: see --help")?;
        self.section.arguments = std::iter::from_fn(word).collect();
        self.options.sections.push(std::mem::take(&mut self.section));
        Ok(())
    }

    /// Puts the lines of a file next on the command line, with a `:` between them.
    fn include(&mut self) -> Result<()> {
        let path = self.path()?.unwrap_or_default();
        if std::mem::replace(&mut self.has_included, true) {
            return Err("only one file of programs can be given".into());
        }
        let text = text_file::read(&path).map_err(|why| format!("{path:?} {why}"))?;
        let mut programs = Vec::new();
        for (line, number) in text.lines().zip(1..) {
            let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let words: Vec<OsString> = words.map(Into::into).collect();
            if words.iter().any(|word| word.as_bytes().iter().any(|byte| b"'\"\\".contains(byte))) {
                return Err(format!(
                    "{path:?} has quoting at line {number}: use a script for that"
                ));
            }
            if words.iter().any(|word| word.to_string_lossy().contains(char::REPLACEMENT_CHARACTER))
            {
                return Err(format!("{path:?} is not UTF-8 at line {number}"));
            }
            programs.extend((!words.is_empty()).then_some(words));
        }
        let rest = std::mem::replace(&mut self.words, programs.join(&OsString::from(":")).into());
        if rest.is_empty() { Ok(()) } else { Err("it must come last".into()) }
    }

    fn value(&mut self) -> Result<OsString> {
        self.attached.take().or_else(|| self.words.pop_front()).ok_or("a value must follow".into())
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().trim().to_owned())
    }

    fn path(&mut self) -> Result<Option<PathBuf>> {
        let path = self.value()?;
        if path.is_empty() { Err("the path is empty".into()) } else { Ok(Some(path.into())) }
    }

    fn count(&mut self) -> Result<Option<u32>> {
        values::count(&self.text()?).map(Some)
    }

    fn seconds(&mut self) -> Result<Option<Duration>> {
        values::seconds(&self.text()?).map(Some)
    }

    /// Reads `NAME=VALUE`, or `NAME` and then `VALUE`.
    fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.value()?;
        let (name, value) = values::variable(&word)?;
        Ok((name, value.map_or_else(|| self.value(), Ok)?))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    fn parsed(line: &str) -> Result<Request> {
        parse(line.split_whitespace().map(Into::into).collect())
    }

    fn options(line: &str) -> Box<Options> {
        match parsed(line) {
            Ok(Request::Run(options)) => options,
            other => panic!("{line}: {other:?}"),
        }
    }

    #[test]
    fn the_spellings_of_other_launchers_mean_the_same() {
        let ours =
            options("-n 4 -ppn 2 --hostfile h --tag-output -x A=b=c -wdir d --bind-to package a");
        for line in [
            "--np=4 -N 2 -machinefile h -l -genv A b=c --wd d -bind-to SOCKET --oversubscribe -- a",
            "-c 4 --map-by ppr:2:node -f h -prepend-rank -genv A=b=c -wdir=d -bind-to-socket --allow-run-as-root a",
        ] {
            assert_eq!(format!("{:?}", options(line)), format!("{ours:?}"), "{line}");
        }
    }

    #[test]
    fn flags_after_a_program_are_its_own_until_a_colon() {
        let options = options("-n 1 a -n 5 --help : -n 2 -x A=1 b");
        let [first, second] = &options.sections[..] else { panic!("{options:?}") };
        assert_eq!((first.count, second.count), (Some(1), Some(2)));
        assert_eq!(first.arguments, ["-n", "5", "--help"]);
        assert_eq!(second.variables, [("A".into(), "1".into())]);
        assert_eq!(options.variables, []);
    }

    #[test]
    fn a_wrong_line_is_told_what_is_wrong() {
        let cases = [
            ("", "no program"),
            ("a :", "no program"),
            ("-n", "-n: a value must follow"),
            ("-n 0 a", "-n: \"0\" is not a whole number from 1"),
            ("-n a", "-n: \"a\""),
            ("--timeout nan a", "not a number of seconds"),
            ("--hostfle h a", "did you mean --hostfile?"),
            ("--frobnicate a", "see --help"),
            ("--stats=yes a", "takes no value"),
            ("--map-by ppr:2 a", "ppr:N:UNIT"),
            ("--map-by core:PE=0 a", "\"0\""),
            ("--bind-to cores a", "is not none, hwthread"),
            ("-x -n 2 a", "does not name a variable"),
        ];
        for (line, expected) in cases {
            let problem = parsed(line).unwrap_err();
            assert!(problem.contains(expected), "{line}: {problem}");
        }
    }

    #[test]
    fn no_two_flags_share_a_spelling() {
        let mut seen = HashSet::new();
        for (spelling, _) in flags::spellings() {
            assert!(seen.insert(spelling.trim_start_matches('-')), "{spelling}");
        }
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_line_is_read_or_refused_in_one_line(
            flag in prop::sample::select(Vec::from_iter(flags::spellings().map(|(name, _)| name))),
            value in fuzz::text(&["ppr", ":", ",", "=", "pe=", "2", "1e99", "-", "core", "node", " "]),
        ) {
            match parsed(&format!("{flag} {value} a b")) {
                Ok(Request::Run(options)) => prop_assert!(!options.sections.is_empty()),
                Ok(Request::Help | Request::Version) => {}
                Err(problem) => prop_assert!(!problem.contains('\n')),
            }
        }
    }
}
