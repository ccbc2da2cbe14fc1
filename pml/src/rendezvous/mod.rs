//! The rendezvous: a message's data waits at its sender until the receiver asks for it, or gets it.
//!
//! The sender's RTS (ready to send) carries the envelope. The receiver replies with a CTS (clear to
//! send), after which the sender puts the data or sends it in frames; or it gets the data itself,
//! and replies with a FIN; or it does both, each for a part.
//!
//! Methods of `State` take events, and return `None` if the event breaks the protocol. Methods of
//! `Link` send the frame that a state calls for.

mod receiver;
mod sender;
