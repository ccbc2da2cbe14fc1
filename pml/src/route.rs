//! The transport that carries all frames to a peer, and its sizes.

use oxmpi_btl::{COMBINE_UNIT, Fault, Limits, OwnedTransport};
use oxmpi_tuning::pml::Pml;

use crate::wire::{HEADER, LONGEST_EAGER};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    pub(crate) transport: usize,
    pub(crate) is_in_memory: bool,
    pub(crate) has_get: bool,
    /// Messages shorter than this may take the express path.
    pub(crate) express: usize,
    pub(crate) eager: usize,
    /// The shortest transfer that is one-sided.
    pub(crate) one_sided_from: usize,
    /// The least and the most data in a frame that is not a message's last.
    pub(crate) shortest_piece: usize,
    longest_piece: usize,
}

impl Route {
    pub(crate) fn new(
        index: usize,
        transport: &mut OwnedTransport,
        tuning: &Pml,
    ) -> Result<Self, Fault> {
        let Limits { max_frame, eager, put_from, .. } = transport.limits();
        if max_frame < Limits::MIN_FRAME {
            let flaw = format_args!("its frames hold fewer than {} bytes", Limits::MIN_FRAME);
            return Err(Fault::faulty(transport.name(), flaw));
        }
        let whole_units = |len: usize| (len / COMBINE_UNIT).max(1) * COMBINE_UNIT;
        let mut route = Self {
            transport: index,
            is_in_memory: transport.in_memory().is_some(),
            has_get: transport.one_sided().is_some_and(|it| it.has_get()),
            express: 0,
            eager: eager.min(LONGEST_EAGER),
            one_sided_from: put_from.unwrap_or(usize::MAX).max(1),
            shortest_piece: whole_units(tuning.shortest_piece),
            longest_piece: whole_units(max_frame - HEADER),
        };
        route.express = route.eager.min(route.piece(0, false)) + 1;
        Ok(route)
    }

    /// The data in each frame of a message of `len` bytes. Through memory, the receiver copies one
    /// piece while the sender copies the next. It idles for the first, and each has a fixed cost, so
    /// the best length grows as the square root of the message's.
    #[inline]
    pub(crate) fn piece(&self, len: usize, is_exchange: bool) -> usize {
        if !self.is_in_memory || is_exchange {
            return self.longest_piece;
        }
        let doublings = (len / self.shortest_piece).max(1).ilog2() / 2;
        (self.shortest_piece << doublings).min(self.longest_piece)
    }
}
