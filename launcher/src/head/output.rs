//! Where the output of ranks and the messages of `mpirun` go.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::screen::Screen;
use super::writer::{Target, Writer};
use crate::cli::Options;
use crate::protocol::Stream;
use crate::sys::poller::earliest;
use crate::{Result, sys};

/// Daemons get no credit while this much output waits to be written.
const BACKLOG: usize = 1 << 20;

pub struct Output {
    name: &'static str,
    /// For standard output and standard error, or one for both if they are the same file.
    screens: Vec<Screen>,
    directory: Option<PathBuf>,
    pub writer: Writer,
    /// A rank that we hold up has not paused, so the screens' clock stops while the reader stalls.
    stalled_since: Option<Instant>,
    stalled_for: Duration,
}

/// Makes an empty file for each stream of each rank.
pub fn prepare(directory: &Path, size: u32) -> Result<()> {
    let files = (0..size).flat_map(|rank| [Stream::Out, Stream::Err].map(|s| (rank, s)));
    let mut files = files.map(|(rank, stream)| file(directory, rank, stream));
    fs::create_dir_all(directory)
        .and_then(|()| files.try_for_each(|file| fs::File::create(file).map(drop)))
        .map_err(|error| format!("cannot write output in {directory:?}: {}", sys::cause(error)))
}

fn file(directory: &Path, rank: u32, stream: Stream) -> PathBuf {
    let extension = if stream == Stream::Out { "out" } else { "err" };
    directory.join(format!("rank.{rank}.{extension}"))
}

impl Output {
    pub fn start(name: &'static str, options: &Options, size: u32) -> std::io::Result<Self> {
        let identity = |fd| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
        let is_one_file = identity(rustix::stdio::stdout()) == identity(rustix::stdio::stderr());
        let screen = |_| Screen::new(size, options.tag_output, options.stdin.0);
        Ok(Self {
            name,
            screens: (0..if is_one_file { 1 } else { 2 }).map(screen).collect(),
            directory: options.output_dir.clone(),
            writer: Writer::start()?,
            stalled_since: None,
            stalled_for: Duration::ZERO,
        })
    }

    /// No bytes mean that the stream has ended.
    pub fn push(&mut self, rank: u32, stream: Stream, bytes: Vec<u8>) {
        match &self.directory {
            Some(_) if bytes.is_empty() => {}
            Some(directory) => {
                self.writer.write(Target::File(file(directory, rank, stream)), bytes)
            }
            None => {
                let now = self.screen_time(Instant::now());
                self.screen(stream).push((rank, stream), &bytes, now);
            }
        }
    }

    /// Prints a message, which may have several lines, under the name of `mpirun`.
    pub fn say(&mut self, message: &str) {
        let text = format!("{}: {}\n", self.name, message.trim_end());
        self.screen(Stream::Err).say(&text);
    }

    /// Hands the writer all that may be shown by `now`.
    pub fn advance(&mut self, now: Instant) {
        let screen_time = self.screen_time(now);
        for screen in &mut self.screens {
            screen.advance(screen_time);
            for (stream, bytes) in screen.take() {
                self.writer.write(Target::Own(stream), bytes);
            }
        }
        if self.writer.backlog() >= BACKLOG {
            self.stalled_since.get_or_insert(now);
        } else if let Some(since) = self.stalled_since.take() {
            self.stalled_for += now - since;
        }
    }

    /// Whether ranks may write more, as of the last [`advance`](Self::advance).
    pub fn has_room(&self) -> bool {
        self.stalled_since.is_none()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadline = earliest(self.screens.iter().map(Screen::deadline));
        deadline.filter(|_| self.has_room()).map(|deadline| deadline + self.stalled_for)
    }

    fn screen_time(&self, now: Instant) -> Instant {
        self.stalled_since.unwrap_or(now) - self.stalled_for
    }

    /// Lets go of every unfinished line.
    pub fn finish(&mut self) {
        self.screens.iter_mut().for_each(Screen::finish);
        self.advance(Instant::now());
    }

    fn screen(&mut self, stream: Stream) -> &mut Screen {
        let last = self.screens.len() - 1;
        &mut self.screens[(stream as usize).min(last)]
    }
}
