//! The C layer, built for the interface that `build.rs` makes up.

#[path = "../../src/abi/mod.rs"]
mod abi;
#[path = "../../src/boundary/mod.rs"]
mod boundary;
#[path = "../../src/exports.rs"]
mod exports;
#[path = "../../src/functions/mod.rs"]
mod functions;
mod interface;
#[path = "../../src/objects/mod.rs"]
mod objects;
