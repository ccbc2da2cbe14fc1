//! The command line.
//!
//! Job scripts hold long flags with one dash, flags with two values, and several programs with
//! flags of their own. No general parser takes all three, so [`flags`] is a table of our own.

mod config_file;
mod flags;
mod mca;
mod options;
mod parser;
mod values;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use flags::help;
pub use options::{Launcher, Options, Request, Section, UniverseSize};
pub use values::seconds;

use self::parser::Parser;
use crate::error::Result;
use crate::limits::MAX_PROGRAMS;
use crate::text_file::at_line;

const NO_PROGRAM: &str = "no program to run: see --help";
/// Where Open MPI's range of TCP ports starts.
const FIRST_TCP_PORT: u16 = 1024;

pub fn parse(words: Vec<OsString>) -> Result<Request> {
    let mut parser = Parser { words: words.into(), ..Parser::default() };
    let mut has_program = read_programs(&mut parser)?;
    if let Some(path) = parser.config_file.clone().filter(|_| parser.answer.is_none()) {
        if has_program {
            return Err(format!("{path:?} gives the programs, so none can follow it"));
        }
        read_file(&mut parser, &path).map_err(|why| format!("{path:?} {why}"))?;
        has_program = true;
    }
    let Parser { answer, mut options, .. } = parser;
    if let Some(answer) = answer {
        return Ok(answer);
    }
    if !has_program {
        return Err(NO_PROGRAM.into());
    }
    if options.first_tcp_port.or(options.tcp_port_count).is_some() {
        let first = options.first_tcp_port.unwrap_or(FIRST_TCP_PORT);
        let last = first.saturating_add(options.tcp_port_count.unwrap_or(u16::MAX) - 1);
        options.variables.push(("OXMPI_TCP_PORTS".into(), format!("{first}-{last}").into()));
    }
    Ok(Request::Run(Box::new(options)))
}

/// Reads all the words, and says whether they end with a program and not with flags.
fn read_programs(parser: &mut Parser) -> Result<bool> {
    loop {
        while let Some(flag) = parser.words.pop_front_if(|word| word.as_bytes().starts_with(b"-")) {
            if flag == "--" {
                break;
            }
            read_flag(parser, &flag)?;
            if parser.answer.is_some() {
                return Ok(false);
            }
        }
        if parser.words.is_empty() {
            return Ok(false);
        }
        let mut word = || parser.words.pop_front_if(|word| word != ":");
        parser.section.program = word().ok_or(NO_PROGRAM)?;
        parser.section.arguments = std::iter::from_fn(word).collect();
        parser.options.sections.push(std::mem::take(&mut parser.section));
        if parser.options.sections.len() > MAX_PROGRAMS {
            return Err(format!("the job is over the limit of {MAX_PROGRAMS} programs"));
        }
        if parser.words.pop_front().is_none() {
            return Ok(true);
        }
    }
}

fn read_flag(parser: &mut Parser, word: &OsStr) -> Result<()> {
    let (spelling, attached) = values::split_assignment(word);
    parser.attached = attached.map(OsStr::to_owned);
    let spelling = spelling.to_string_lossy();
    let flag = flags::find(&spelling)?;
    (flag.apply)(parser).map_err(|problem| format!("{spelling}: {problem}"))?;
    match parser.attached.take() {
        Some(_) => Err(format!("{spelling} takes no value")),
        None => Ok(()),
    }
}

/// The flags of a line with no program belong to the next line.
fn read_file(parser: &mut Parser, path: &Path) -> Result<()> {
    let mut has_program = false;
    for (number, words) in config_file::read(path)? {
        parser.words = words.into();
        has_program = read_programs(parser).map_err(|why| at_line(number, why))?;
    }
    if has_program || parser.answer.is_some() {
        Ok(())
    } else {
        Err("does not end with a program".into())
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
            ("--map-by rankfile a", "rankfile:file=FILE"),
            ("--cpu-list 0-99999 a", "not a number below 16384"),
            ("-bind-to user:0x9999999999 a", "not a whole number"),
            ("-usize many a", "SYSTEM or INFINITE"),
            ("--output xml a", "\"xml\" is not"),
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
            value in fuzz::text(&["ppr", ":", ",", "=", "pe=", "2", "1e99", "-", "core", "node", " ", "user:", "x", "+", "file=", "pe-list=", "span", "é"]),
        ) {
            match parsed(&format!("{flag} {value} a b")) {
                Ok(Request::Run(options)) => prop_assert!(!options.sections.is_empty()),
                Ok(Request::Help | Request::Version) => {}
                Err(problem) => prop_assert!(!problem.contains('\n')),
            }
        }
    }
}
