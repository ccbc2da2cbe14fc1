//! Safe forms of the Linux calls that the launcher needs.

pub mod affinity;
pub mod children;
pub mod poller;
pub mod process;
pub mod signals;
pub mod stream;

/// The name of this host.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The system's words for `error`, without its number.
pub fn cause(error: impl Into<std::io::Error>) -> String {
    let text = error.into().to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
