//! Messages, and receives with wildcards whose matches the standard fixes.

use fastrand::Rng;

use crate::call::{Pattern, Source};
use crate::layout::{Data, Layout, length};

/// Both are in the order in which they are started, and there are as many of each.
pub struct Traffic {
    pub messages: Vec<Message>,
    pub receives: Vec<Receive>,
}

pub struct Message {
    pub comm: usize,
    pub from: usize,
    pub to: usize,
    pub tag: i32,
    pub data: Data,
}

pub struct Receive {
    pub comm: usize,
    pub rank: usize,
    pub pattern: Pattern,
    pub data: Data,
    /// The message that it must match, unless senders race for it.
    pub message: Option<usize>,
}

impl Traffic {
    pub fn random(rng: &mut Rng, size: usize) -> Self {
        // Few tags and one busy receiver make for many messages that one pattern could match.
        let (busy, tags) = (rng.usize(..size), &[0, 1, 32767, 2, 3, 4][..rng.usize(1..=6)]);
        let count = if rng.u8(..3) == 0 { rng.usize(20..70) } else { rng.usize(..12) };
        let message = |_| {
            let layout = Layout::random(rng);
            Message {
                comm: usize::from(rng.u8(..4) == 0 && size > 1),
                from: rng.usize(..size),
                to: if rng.bool() { busy } else { rng.usize(..size) },
                tag: *rng.choice(tags).unwrap(),
                data: Data {
                    count: length(rng).div_ceil(layout.size()),
                    layout,
                    seed: rng.u64(..),
                },
            }
        };
        let messages: Vec<_> = (0..count).map(message).collect();

        let mut unmatched: Vec<_> = (0..count).collect();
        let racing = if rng.bool() { rng.usize(..=count / 2) } else { 0 };
        let mut receives: Vec<_> =
            (racing..count).map(|_| match_one(rng, &messages, &mut unmatched)).collect();
        // One receive may be too short. Open MPI 4.1 loses a second failure in `MPI_Waitany`, and
        // misses the truncation of a rank's message to itself.
        if let Some(Receive { message: Some(index), data, .. }) = rng.choice(&mut receives)
            && messages[*index].from != messages[*index].to
            && rng.bool()
        {
            data.count /= 2;
        }
        let room = unmatched.iter().map(|&index| messages[index].data.elements()).max();
        receives.extend(unmatched.iter().map(|&index| Receive {
            comm: messages[index].comm,
            rank: messages[index].to,
            pattern: Pattern { source: Source::Any, tag: None },
            data: Data::plain(room.unwrap_or(0), 0),
            message: None,
        }));
        Self { messages, receives }
    }
}

/// The next receive. It takes the earliest unmatched message that fits its pattern, and has a
/// wildcard for its source only if all that fit have one sender.
fn match_one(rng: &mut Rng, messages: &[Message], unmatched: &mut Vec<usize>) -> Receive {
    let Message { comm, from, to, tag, .. } = messages[unmatched[rng.usize(..unmatched.len())]];
    let tag = (rng.u8(..3) > 0).then_some(tag);
    let fitting: Vec<_> = (unmatched.iter().map(|&index| (index, &messages[index])))
        .filter(|(_, it)| (it.comm, it.to) == (comm, to) && tag.is_none_or(|tag| tag == it.tag))
        .collect();
    let has_one_sender = fitting.iter().all(|(_, it)| it.from == from);
    let source = if has_one_sender && rng.bool() { Source::Any } else { Source::Rank(from) };
    let &(index, message) = fitting.iter().find(|(_, it)| it.from == from).unwrap();
    unmatched.retain(|&other| other != index);

    let (layout, elements) = (Layout::random(rng), message.data.elements());
    let count = elements.div_ceil(layout.size()) + rng.usize(..2);
    let data = Data { layout, count, seed: rng.u64(..) };
    Receive { comm, rank: to, pattern: Pattern { source, tag }, data, message: Some(index) }
}
