//! Fetching the room of a receive into the cache while its message is awaited.
//!
//! A program that has computed finds its buffers cold, and the copy into one would miss on every line.
//! Room is often far longer than its message, so the next message is taken to be as long as the last.

use std::ops::Range;

use oxmpi_btl::prefetch;

use crate::state::State;

const LINE: usize = 64;
/// What is fetched between two polls. More would queue ahead of the message's own first line.
const STEP: usize = 16 * LINE;

#[derive(Default)]
pub(crate) struct RoomPrefetch {
    /// The length of the last message that met a posted receive, until the next room is chosen.
    pub(crate) expected: usize,
    /// The addresses that are left. They are only hints, so they may outlast their receive.
    left: Range<usize>,
}

impl State {
    /// Fetches a little of the room of the oldest posted receive, and says whether any was left.
    #[inline]
    pub(crate) fn prefetch_room(&mut self) -> bool {
        let it = &mut self.room_prefetch;
        if (STEP..=self.tuning.prefetched_room).contains(&it.expected)
            && let Some(receive) = self.posted.oldest_fresh()
        {
            let room = &self.operations[receive].data;
            let len = std::mem::take(&mut it.expected).min(room.len());
            it.left = room.start().map_or(0..0, |start| start.addr()..start.addr() + len);
        }
        if it.left.is_empty() {
            return false;
        }
        for address in it.left.clone().step_by(LINE).take(STEP / LINE) {
            prefetch::for_writing(std::ptr::without_provenance::<u8>(address));
        }
        it.left.start += STEP;
        true
    }
}
