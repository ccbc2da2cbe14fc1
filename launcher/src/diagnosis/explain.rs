//! The report on a job: who waits for what, and what that suggests.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use oxmpi_diagnosis::{Action, Operation, Piece, Sentence, State};

use super::cycle;
use super::grouping::{self, Remark};

/// The most collectives that get a line of their own.
const MOST_COLLECTIVES: usize = 3;

/// What is known of the job as a whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// It may be moving. Its ranks answered at different moments, so their waits imply nothing.
    Possible,
    /// Every rank is blocked, and nothing is in flight.
    Stopped,
    /// And nothing can change that.
    Impossible,
}

/// The body of a report, indented. `absent` says why a rank has no answer.
pub(super) fn explain(
    answers: &[Option<State>],
    progress: Progress,
    absent: impl Fn(u32) -> Sentence,
) -> String {
    let job = Job::new(answers);
    let doing = (0..).zip(answers).flat_map(|(rank, answer)| {
        let sentences = match answer {
            None => vec![absent(rank)],
            Some(state) if state.waits.is_empty() => {
                vec![Sentence::verb("is", "are").text(" polling, and not blocked in a call")]
            }
            Some(state) => state.waits.iter().map(Sentence::of_wait).collect(),
        };
        sentences.into_iter().map(move |sentence| (rank, sentence))
    });
    let unless = |case, lines| if progress == case { Vec::new() } else { lines };
    let lines = [
        job.lines(doing),
        job.collective_lines(),
        unless(Progress::Possible, job.cycle()),
        job.finalized(),
        job.each(|rank, state| job.unreceived(rank, state)),
        job.each(|_, state| Sentence::of_pending(&state.pending)),
        job.each(|_, state| Sentence::of_remarks(&state.remarks)),
        unless(
            Progress::Impossible,
            job.each(|_, state| {
                Some(Sentence::default().text("might yet go on: ").text(state.doubt.as_ref()?))
            }),
        ),
        unless(Progress::Possible, job.advice()),
    ];
    indent(&lines)
}

/// The body of the warning about what ranks still had when they finalized.
pub(super) fn leftovers(states: &BTreeMap<u32, State>, size: usize) -> String {
    let topics: [fn(&State) -> Option<Sentence>; 2] = [
        |state| {
            let first = state.unreceived.shown.first()?;
            Some(Sentence::of_unreceived(first, state.unreceived.total() - 1))
        },
        |state| Sentence::of_pending(&state.pending),
    ];
    indent(&topics.map(|say| {
        let remarks = states.iter().filter_map(|(&rank, state)| Some((rank, say(state)?)));
        grouping::lines(&remarks.collect::<Vec<_>>(), size)
    }))
}

fn indent(topics: &[Vec<String>]) -> String {
    topics
        .iter()
        .flatten()
        .flat_map(|text| text.lines())
        .map(|line| format!("\n  {line}"))
        .collect()
}

/// The ranks that are blocked in one collective.
#[derive(Default)]
struct Collective<'a> {
    /// One step of each rank.
    steps: BTreeMap<u32, &'a Operation>,
    /// The ranks that they wait for and that are not among them.
    missing: BTreeSet<u32>,
}

struct Job<'a> {
    answers: &'a [Option<State>],
    collectives: BTreeMap<(u64, u32), Collective<'a>>,
    /// Who waits for a message with this source, context and tag.
    wanted: HashMap<(Option<u32>, u64, Option<u32>), u32>,
}

impl<'a> Job<'a> {
    fn new(answers: &'a [Option<State>]) -> Self {
        let (mut collectives, mut wanted) = (BTreeMap::<_, Collective<'_>>::new(), HashMap::new());
        for (rank, operation) in awaited(answers) {
            if let Some(id) = operation.collective_id() {
                let collective = collectives.entry(id).or_default();
                collective.steps.entry(rank).or_insert(operation);
                collective.missing.extend(operation.peer);
            } else if operation.action == Action::Receive {
                wanted.entry((operation.peer, operation.context, operation.tag)).or_insert(rank);
            }
        }
        for Collective { steps, missing } in collectives.values_mut() {
            missing.retain(|rank| !steps.contains_key(rank));
        }
        Self { answers, collectives, wanted }
    }

    fn lines(&self, remarks: impl Iterator<Item = Remark>) -> Vec<String> {
        grouping::lines(&remarks.collect::<Vec<_>>(), self.answers.len())
    }

    fn each(&self, say: impl Fn(u32, &State) -> Option<Sentence>) -> Vec<String> {
        self.lines(states(self.answers).filter_map(|(rank, state)| Some((rank, say(rank, state)?))))
    }

    fn is_finalizing(&self, rank: u32) -> bool {
        let state = self.answers.get(rank as usize).and_then(Option::as_ref);
        state.is_some_and(State::is_finalizing)
    }

    /// For each collective, who disagrees about it or who holds it up.
    fn collective_lines(&self) -> Vec<String> {
        let lines = self.collectives.values().filter_map(|Collective { steps, missing }| {
            let steps: Vec<_> = steps.iter().collect();
            let sides = grouping::group_by(&steps, |(_, step)| &step.collective);
            let [ours, theirs, ..] = &sides[..] else {
                let call = Sentence::default().collective(steps.first()?.1).render(false);
                let needed = grouping::ranks(missing.iter().copied());
                return (!missing.is_empty()).then(|| format!("{call} is held up by {needed}"));
            };
            let [ours, theirs] = [ours, theirs].map(|side| {
                let who = grouping::ranks(side.iter().map(|(rank, _)| **rank));
                format!("{} on {who}", side[0].1.collective.as_deref().unwrap_or_default())
            });
            let call = Sentence::default().collective_call(steps[0].1);
            Some(call.text(format!(" differs: it is {ours}, but {theirs}")).render(false))
        });
        lines.take(MOST_COLLECTIVES).collect()
    }

    fn cycle(&self) -> Vec<String> {
        let mut graph = vec![Vec::new(); self.answers.len()];
        for (rank, operation) in awaited(self.answers) {
            let edges: &mut Vec<_> = &mut graph[rank as usize];
            match operation.collective_id() {
                // A few are enough to go on, and all would make the graph quadratic.
                Some(id) => edges.extend(self.collectives[&id].missing.iter().take(8)),
                None => edges.extend(operation.peer),
            }
        }
        let line = cycle::find(&graph).map(|cycle| match cycle[..] {
            [rank] => format!("rank {rank} waits for itself"),
            _ => format!("each rank waits for the next in a cycle: {}", cycle::render(&cycle)),
        });
        line.into_iter().collect()
    }

    /// The ranks that are waited for in vain.
    fn finalized(&self) -> Vec<String> {
        let peers = awaited(self.answers).filter_map(|(_, operation)| operation.peer);
        let gone: BTreeSet<_> = peers.filter(|&peer| self.is_finalizing(peer)).collect();
        let sentence = Sentence::verb("has", "have")
            .text(" called finalize, and will send and receive nothing more");
        self.lines(gone.into_iter().map(|rank| (rank, sentence.clone())))
    }

    /// The message of a rank's that best shows what went wrong.
    fn unreceived(&self, rank: u32, state: &State) -> Option<Sentence> {
        let (messages, others) =
            (&state.unreceived.shown, state.unreceived.total().checked_sub(1)?);
        let receives = || state.awaited().chain(&state.pending.shown);
        let pairs = messages.iter().flat_map(|message| receives().map(move |r| (message, r)));
        let near_miss =
            pairs.filter(|(message, receive)| receive.nearly_takes(message)).min_by_key(
                // Within a communicator, a wrong tag is likelier than a wrong source.
                |(message, receive)| {
                    (message.context != receive.context, message.peer != receive.peer)
                },
            );
        if let Some((message, receive)) = near_miss {
            let start = Sentence::of_unreceived(message, others).text(", but ");
            let start = start.with(Piece::Agreeing("asks", "ask"));
            return Some(if receive.context != message.context {
                start.text(" on ").with(Piece::Name(receive.communicator.clone()))
            } else if receive.peer.is_some() && receive.peer != message.peer {
                start.text(" for ").peer(receive)
            } else {
                start.text(" for ").tag(receive)
            });
        }
        let misdirected = messages.iter().find_map(|message| {
            let waiter = self.wanted.get(&(message.peer, message.context, message.tag))?;
            (*waiter != rank).then_some((message, *waiter))
        });
        Some(match misdirected {
            Some((message, waiter)) => Sentence::of_unreceived(message, others)
                .text(", like the one that rank ")
                .with(Piece::Rank(waiter))
                .text(" waits for"),
            None => Sentence::of_unreceived(messages.iter().find(|it| !self.is_usual(it))?, others),
        })
    }

    /// Whether a message is just an early step of a collective that the report names already.
    fn is_usual(&self, message: &Operation) -> bool {
        let collective = message.collective_id().and_then(|id| self.collectives.get(&id));
        collective.is_some_and(|it| {
            it.steps.values().take(1).all(|step| step.collective == message.collective)
        })
    }

    fn advice(&self) -> Vec<String> {
        let is_sending = |state: &State| state.awaited().any(|op| op.action == Action::Send);
        let blocks_on_a_sender = {
            awaited(self.answers).any(|(_, send)| {
                let receiver = send.peer.and_then(|peer| self.answers.get(peer as usize)?.as_ref());
                send.action == Action::Send
                    && send.collective.is_none()
                    && receiver.is_some_and(is_sending)
            })
        };
        let starved = states(self.answers).any(|(_, state)| !state.short_of_credit.is_empty());
        let advice = [
            (
                blocks_on_a_sender,
                "hint: a long or synchronous send ends only once it is received; \
                 use sendrecv or a nonblocking send, or post the receive first",
            ),
            (
                starved,
                "hint: a rank buffers only so many unreceived messages; \
                 receive them sooner, or raise OXMPI_UNEXPECTED_BUDGET",
            ),
        ];
        advice.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).into()).collect()
    }
}

fn states(answers: &[Option<State>]) -> impl Iterator<Item = (u32, &State)> {
    (0..).zip(answers).filter_map(|(rank, answer)| Some((rank, answer.as_ref()?)))
}

/// Every operation that some rank is blocked on.
fn awaited(answers: &[Option<State>]) -> impl Iterator<Item = (u32, &Operation)> {
    states(answers).flat_map(|(rank, state)| state.awaited().map(move |op| (rank, op)))
}

#[cfg(test)]
mod tests {
    use oxmpi_diagnosis::{Listing, Wait};

    use super::*;

    fn operation(action: Action, peer: u32, tag: u32) -> Operation {
        let (peer, tag, communicator) = (Some(peer), Some(tag), "world".into());
        Operation { action, peer, tag, communicator, ..Operation::default() }
    }

    fn step(peer: u32, what: &str) -> Operation {
        Operation {
            collective: Some(what.into()),
            context: 1,
            ..operation(Action::Receive, peer, 0)
        }
    }

    fn waiting(call: &str, operation: Operation) -> State {
        let awaited = Listing { shown: vec![operation], omitted: 0 };
        let waits = vec![Wait { call: call.into(), is_finalize: false, awaited }];
        State { waits, ..State::default() }
    }

    fn report(size: u32, state: impl Fn(u32) -> State) -> Vec<String> {
        let answers: Vec<_> = (0..size).map(|rank| Some(state(rank))).collect();
        let text =
            explain(&answers, Progress::Impossible, |_| unreachable!("every rank has answered"));
        text.lines().skip(1).map(|line| line[2..].to_owned()).collect()
    }

    #[test]
    fn a_ring_of_4608_with_the_wrong_tag_takes_three_lines() {
        let lines = report(4608, |rank| {
            let left = (rank + 4607) % 4608;
            let shown = vec![operation(Action::Message, left, 8)];
            let state = waiting("recv", operation(Action::Receive, left, 7));
            State { unreceived: Listing { shown, omitted: 0 }, ..state }
        });
        let expected = [
            "ranks 0-4607 wait in recv for a message from rank r-1 with tag 7 on world \
             (r is each one's own rank)",
            "each rank waits for the next in a cycle: 0 -> 4607 -> 4606 -> ... -> 1 -> 0 (4608 ranks)",
            "ranks 0-4607 hold an unreceived message from rank r-1 with tag 8 on world, \
             but ask for tag 7 (r is each one's own rank)",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn a_collective_is_blamed_on_the_rank_outside_it_not_on_its_own_steps() {
        let lines = report(4608, |rank| match rank {
            77 => waiting("recv", operation(Action::Receive, 3, 0)),
            _ => waiting("barrier", step(rank ^ 1, "barrier")),
        });
        let expected = [
            "ranks 0-76, 78-4607 wait in barrier for collective call 1 on world (barrier)",
            "rank 77 waits in recv for a message from rank 3 with tag 0 on world",
            "collective call 1 on world (barrier) is held up by rank 77",
            "each rank waits for the next in a cycle: 3 -> 77 -> 3",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn ranks_in_different_collectives_are_both_named() {
        let lines = report(3, |rank| waiting("bcast", step(0, ["A", "B", "B"][rank as usize])));
        let expected = "collective call 1 on world differs: it is A on rank 0, but B on ranks 1-2";
        assert_eq!(lines.last().unwrap(), expected);
    }

    #[test]
    fn a_peer_that_is_not_in_the_job_does_no_harm() {
        assert_eq!(report(1, |_| waiting("send", operation(Action::Send, u32::MAX, 0))).len(), 1);
    }
}
