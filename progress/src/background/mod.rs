//! Background progress: a thread that drives the engine while the program computes.
//!
//! The program never signals that it has left or come back, which would cost each call something.
//! The thread *stands by* on a timer, and *takes over* when it finds that nothing has polled since it
//! last checked. Taking the lock revokes the program's bias, so the program's next call goes the
//! lock's slow way, and there *recalls* the thread and sets its timer again.
//!
//! | The program | The thread takes over | Then it |
//! |---|---|---|
//! | Has started a long transfer or a task | After `background.delay` | Sleeps on the transports |
//! | Awaits a request in another executor | After `background.delay` | Does the same, and stands for the program in deadlock reports |
//! | Has nothing of the kind | After one or two `background.interval`s | Sleeps on them too, with a pause after each wake-up |
//! | Sleeps in an MPI call | Never | Sleeps until that ends |

mod control;
mod float;
mod thread;

pub(crate) use control::Background;
