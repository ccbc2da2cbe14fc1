//! Short ways to describe buffers and make calls.

use oxmpi_core::Result;
use oxmpi_core::coll::{self, Call, Reduction};
use oxmpi_core::{Buffer, Comm};
use oxmpi_datatype::{Op, Primitive};

pub fn words(words: &mut [u64]) -> Buffer<'static> {
    Buffer {
        base: words.as_mut_ptr().cast(),
        count: words.len(),
        datatype: Primitive::Uint64.datatype(),
    }
}

/// The buffer with a block of `count` words for each rank.
pub fn blocks_of(count: usize, all: &mut [u64]) -> Buffer<'static> {
    Buffer { count, ..words(all) }
}

pub fn reduction<'a>(terms: &[u64], result: &mut [u64], op: &'a Op) -> Reduction<'a> {
    let (send, recv) = (Some(terms.as_ptr().cast()), result.as_mut_ptr().cast());
    Reduction { send, recv, datatype: Primitive::Uint64.datatype(), op }
}

/// Makes a call, whose buffers the test keeps alive and leaves alone meanwhile.
pub async fn call(comm: &Comm, call: Call<'_>) -> Result<()> {
    // SAFETY: as said above.
    unsafe { coll::run(comm, comm.next_sequence(), call) }.await
}

/// The number in a `TEST_*` variable, if it is set.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
