//! `OXMPI_LOG`: a line on standard error for each choice that the library makes.

use std::fmt;
use std::io::Write;

use crate::settings::{Invalid, Setting, Settings};

pub(crate) const LOG: Setting = Setting {
    name: "OXMPI_LOG",
    default: "",
    help: "The choices that each rank prints: all, or some of transport, protocol and algorithm, \
           with commas between.",
};

/// A kind of choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Which transport serves a peer.
    Transport,
    /// How a message moves.
    Protocol,
    /// Which algorithm a collective takes.
    Algorithm,
}

const TOPICS: [&str; 3] = ["transport", "protocol", "algorithm"];

/// One rank's log. The default prints nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Log {
    rank: u32,
    topics: u8,
}

impl Log {
    /// The log that the user asked for.
    pub fn from_settings(settings: &Settings, rank: u32) -> Result<Self, Invalid> {
        let bits = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
            "" | "off" => Some(0),
            "all" => Some(u8::MAX),
            name => TOPICS.iter().position(|&topic| topic == name).map(|bit| 1 << bit),
        };
        let expected = "all, or some of transport, protocol and algorithm, with commas between";
        let topics = settings.parsed(&LOG, expected, |list| {
            list.split(',').try_fold(0, |topics, word| Some(topics | bits(word)?))
        })?;
        Ok(Self { rank, topics })
    }

    /// The same log, for `rank`.
    #[must_use]
    pub fn for_rank(self, rank: u32) -> Self {
        Self { rank, ..self }
    }

    /// Whether `topic` is printed.
    #[inline(always)]
    pub fn is_on(self, topic: Topic) -> bool {
        self.topics >> topic as u8 & 1 != 0
    }

    /// Prints a line, whether or not its topic is on. [`log!`](crate::log!) asks first.
    #[cold]
    pub fn print(self, topic: Topic, message: fmt::Arguments<'_>) {
        let line = format!("oxmpi: rank {}: {}: {message}\n", self.rank, TOPICS[topic as usize]);
        // One write keeps ranks' lines whole. There is nowhere to report its failure.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

/// `log!(log, Protocol, "…", …)` prints a line if that [`Topic`] is on, and otherwise evaluates nothing.
#[macro_export]
macro_rules! log {
    ($log:expr, $topic:ident, $($message:tt)+) => {
        if $log.is_on($crate::Topic::$topic) {
            $log.print($crate::Topic::$topic, format_args!($($message)+));
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_topics_are_on() {
        let on = |list| {
            let log = Log::from_settings(&Settings::from_iter([(LOG.name, list)]), 0).ok()?;
            Some([Topic::Transport, Topic::Protocol, Topic::Algorithm].map(|it| log.is_on(it)))
        };
        assert_eq!(on(""), Some([false; 3]));
        assert_eq!(on("All"), Some([true; 3]));
        assert_eq!(on("algorithm, Transport"), Some([true, false, true]));
        assert_eq!(on("everything"), None);
    }
}
