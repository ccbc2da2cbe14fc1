//! The TCP transport on real sockets: over loopback, and between network namespaces.

mod descriptors;
mod hosts;
mod job;
mod loopback;
mod namespace;
