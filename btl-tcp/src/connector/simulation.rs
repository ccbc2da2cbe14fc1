//! Two connectors on a seeded schedule, with sockets that are slow, cut short and hung up.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use oxmpi_btl::Identity;
use oxmpi_btl::sim::Random;

use super::{Action, CallId, Connector};

/// Each side writes these as soon as it has a connection, and counts them as sent.
const FRAMES: [u8; 3] = [1, 2, 3];

/// What lies behind an address, which is its port.
const WORKING: u16 = 0;
const REFUSING: u16 = 1;
const DEAD: u16 = 2;
const MUTE: u16 = 3;

#[derive(Default)]
struct End {
    call: Option<CallId>,
    unread: VecDeque<u8>,
    is_closed: bool,
    is_live: bool,
}

struct Pipe {
    path: u16,
    dialler: usize,
    is_connected: bool,
    /// By rank.
    ends: [End; 2],
}

struct World {
    random: Random,
    now: Duration,
    connectors: [Connector; 2],
    pipes: Vec<Pipe>,
    /// The pipe of each rank's calls.
    by_call: BTreeMap<(usize, CallId), usize>,
    received: [Vec<u8>; 2],
    forgets_its_choice: bool,
}

impl World {
    fn end(&mut self, rank: usize, call: CallId) -> (&mut End, &mut End) {
        let [low, high] = &mut self.pipes[self.by_call[&(rank, call)]].ends;
        if rank == 0 { (low, high) } else { (high, low) }
    }

    fn act(&mut self, rank: usize) -> Result<(), String> {
        while let Some(action) = self.connectors[rank].next_action() {
            match action {
                Action::Dial(call, address) => {
                    let mut ends = [End::default(), End::default()];
                    ends[rank].call = Some(call);
                    self.by_call.insert((rank, call), self.pipes.len());
                    self.pipes.push(Pipe {
                        path: address.port(),
                        dialler: rank,
                        is_connected: false,
                        ends,
                    });
                }
                Action::Write(call, record) => self.end(rank, call).1.unread.extend(record),
                Action::Close(call) => self.end(rank, call).0.is_closed = true,
                Action::Live { call, .. } => self.go_live(rank, call),
                Action::Fail { tried, .. } => {
                    return Err(format!("rank {rank} gave up: {tried:?}"));
                }
            }
        }
        if self.forgets_its_choice {
            self.connectors[rank].settled.clear();
        }
        Ok(())
    }

    fn go_live(&mut self, rank: usize, call: CallId) {
        let mut ends = self.pipes.iter_mut().map(|pipe| &mut pipe.ends[rank]);
        let replaced =
            ends.find(|end| end.is_live && !end.is_closed).map(|end| end.is_closed = true);
        let (near, far) = self.end(rank, call);
        near.is_live = true;
        if replaced.is_none() {
            far.unread.extend(FRAMES);
        }
    }

    /// Lets `rank` notice one thing about a pipe.
    fn attend(&mut self, rank: usize, index: usize) -> Result<(), String> {
        let (pipe, connector, now) = (&mut self.pipes[index], &mut self.connectors[rank], self.now);
        let hung_up = pipe.ends[1 - rank].is_closed;
        let end = &mut pipe.ends[rank];
        match end.call {
            _ if end.is_closed => {}
            None if pipe.path == WORKING => {
                let call = connector.accepted();
                end.call = Some(call);
                self.by_call.insert((rank, call), index);
            }
            None => {}
            Some(call) if rank == pipe.dialler && !pipe.is_connected => match pipe.path {
                REFUSING => connector.broken(call, "refused", now),
                DEAD if self.random.chance(2) => connector.broken(call, "timed out", now),
                DEAD => {}
                _ => {
                    pipe.is_connected = true;
                    connector.connected(call, now);
                }
            },
            Some(_) if end.is_live && !end.unread.is_empty() => {
                self.received[rank].extend(end.unread.drain(..))
            }
            Some(_) if end.is_live && hung_up => {
                return Err(format!("rank {rank} lost its connection"));
            }
            Some(_) if end.is_live => {}
            Some(call) if !end.unread.is_empty() => {
                let most = self.random.pick(&[7, usize::MAX, usize::MAX]);
                let count = connector.room(call).min(end.unread.len()).min(most);
                connector.received(call, &end.unread.drain(..count).collect::<Vec<_>>(), now);
            }
            Some(call) if hung_up => connector.broken(call, "closed", now),
            Some(_) => {}
        }
        Ok(())
    }

    fn addresses(&mut self) -> Vec<SocketAddr> {
        let mut paths: Vec<_> = (0..self.random.below(4))
            .map(|_| self.random.pick(&[WORKING, REFUSING, DEAD, MUTE]))
            .collect();
        paths.insert(self.random.below(paths.len() + 1), WORKING);
        paths.into_iter().map(|port| ([10, 0, 0, 1], port).into()).collect()
    }

    fn open_ends(&self) -> usize {
        let ends = self.pipes.iter().flat_map(|pipe| {
            // A caller whom no one accepts holds nothing at the far end.
            pipe.ends.iter().filter(|end| end.call.is_some() || pipe.path == WORKING)
        });
        ends.filter(|end| !end.is_closed).count()
    }
}

/// Runs one schedule until each rank has the other's frames and one connection is all that is left.
fn run(seed: u64, forgets_its_choice: bool) -> Result<(), String> {
    let connector = |rank| Connector::new(Identity { rank, size: 2, secret: [9; 16] });
    let mut world = World {
        random: Random::new(seed),
        now: Duration::ZERO,
        connectors: [connector(0), connector(1)],
        pipes: Vec::new(),
        by_call: BTreeMap::new(),
        received: Default::default(),
        forgets_its_choice,
    };
    let mut dials_at = [world.random.below(30), world.random.below(30)];
    if world.random.chance(25) {
        dials_at[world.random.below(2)] = usize::MAX;
    }
    let mut rank = 0;
    for step in 0..20_000 {
        for dialler in (0..2).filter(|&dialler| dials_at[dialler] == step) {
            let addresses = world.addresses();
            if !world.pipes.iter().any(|pipe| pipe.ends[dialler].is_live) {
                world.connectors[dialler].dial(1 - dialler as u32, &addresses, world.now);
            }
            world.act(dialler)?;
        }
        // One rank often runs for a while alone, as when the other computes.
        rank ^= usize::from(world.random.chance(30));
        match world.random.below(40) {
            0 => world.now += Duration::from_millis(world.random.pick(&[100, 300, 5000])),
            1 => _ = world.connectors[rank].shed_nameless(),
            2..=5 => world.connectors[rank].tick(world.now),
            _ if world.pipes.is_empty() => {}
            _ => {
                let index = world.random.below(world.pipes.len());
                world.attend(rank, index)?;
            }
        }
        world.act(rank)?;
        if step >= 30 && world.received == [FRAMES, FRAMES] && world.open_ends() == 2 {
            let is_clean =
                |it: &Connector| !it.is_busy() && it.calls.is_empty() && it.nameless.is_empty();
            return world
                .connectors
                .iter()
                .all(is_clean)
                .then_some(())
                .ok_or("state was left".into());
        }
    }
    Err(format!("stuck, having received {:?}", world.received))
}

#[test]
fn crossed_calls_on_any_schedule_leave_one_connection_and_lose_nothing() {
    for seed in 0..20_000 {
        assert_eq!(run(seed, false), Ok(()), "seed {seed}");
    }
}

#[test]
fn a_connector_that_replaces_a_live_connection_is_caught() {
    let lost =
        |seed: &u64| run(*seed, true).is_err_and(|error| error.contains("lost its connection"));
    assert!((0..2000).any(|seed| lost(&seed)));
}
