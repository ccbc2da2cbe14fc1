//! Hazards in the volume, timing and order of messages.

use std::time::{Duration, Instant};

use oxmpi::{Any, Result};

use crate::context::Context;

/// Makes messages of 840 bytes.
const WORDS: usize = 210;

/// Far more unexpected messages than any pool holds, and the last is wanted first.
pub fn flood(context @ Context { world, .. }: &Context) -> Result<()> {
    let each = context.scaled(20_000);
    let message = |sender: usize, index: usize| -> [u32; WORDS] {
        std::array::from_fn(|word| [index, sender, word][word % 3] as u32)
    };
    let tag_of = |index: usize| i32::from(index == each - 1);
    if world.rank() > 0 {
        let messages: Vec<_> = (0..each).map(|index| message(world.rank(), index)).collect();
        return world.scope(|requests| {
            let mut numbered = messages.iter().enumerate();
            numbered.try_for_each(|(index, words)| requests.send(words, 0, tag_of(index)).map(drop))
        });
    }
    for wanted in [each - 1..each, 0..each - 1] {
        for sender in 1..world.size() {
            for index in wanted.clone() {
                let (words, _) = world.recv_value::<[u32; WORDS]>(sender, tag_of(index))?;
                assert_eq!(words, message(sender, index));
            }
        }
    }
    Ok(())
}

/// Senders outrun a receiver that is polling for something else, whose memory must stay bounded.
pub fn runaway(context @ Context { world, .. }: &Context) -> Result<()> {
    let senders = world.size() - 1;
    let each = context.scaled(2_000_000) / senders;
    let mut words = [0_u32; WORDS];
    if world.rank() > 0 {
        for index in 0..each as u32 {
            words[0] = index;
            world.send(&words, 0, 0)?;
        }
        return Ok(());
    }
    let until = Instant::now() + Duration::from_millis(context.scaled(3000) as u64);
    while Instant::now() < until {
        assert!(world.try_probe(Any, 1)?.is_none());
        world.try_probe(Any, 0)?;
    }
    let mut next = vec![0; world.size()];
    for _ in 0..each * senders {
        let sender = world.recv(&mut words, Any, 0)?.source().expect("a rank sent it");
        assert_eq!(words[0], next[sender]);
        next[sender] += 1;
    }
    let peak = peak_memory_in_kib() >> 10;
    println!("peak {peak} MiB");
    assert!(peak < 128, "the receiver grew to {peak} MiB");
    Ok(())
}

fn peak_memory_in_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).expect("Linux gives VmHWM")
}

/// Every pair makes first contact from both ends at once, with a send that completes at once.
pub fn storm(Context { world, .. }: &Context) -> Result<()> {
    let me = world.rank();
    world.scope(|requests| {
        for peer in 0..world.size() {
            requests.send(&me, peer, 0)?;
        }
        for peer in (0..world.size()).rev() {
            assert_eq!(world.recv_value::<usize>(peer, 0)?.0, peer);
        }
        Ok(())
    })
}

/// A communicator's first message can arrive before its receiver has that communicator.
pub fn early(context @ Context { world, .. }: &Context) -> Result<()> {
    for iteration in 0..context.scaled(50).max(5) {
        let delay = (world.rank() * 7 + iteration * 3) % 5 * 200;
        std::thread::sleep(Duration::from_micros(delay as u64));
        let half = world.split((world.rank() + iteration) % 2, -(world.rank() as i32))?;
        let (me, size) = (half.rank(), half.size());
        let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
        let mut word = [iteration, me];
        half.sendrecv_replace(&mut word, next, 0, previous, 0)?;
        assert_eq!(word, [iteration, previous]);
    }
    Ok(())
}

/// Sizes on each side of every protocol switch keep their order, well past a 16-bit counter.
pub fn order(context @ Context { world, .. }: &Context) -> Result<()> {
    let mut words = vec![0; 1 << 16];
    for index in (0..context.scaled(150_000) as i32).take_while(|_| world.rank() < 2) {
        let len = 1 << if index % 97 == 0 { index % 17 } else { index % 9 };
        if world.rank() == 0 {
            (words[0], words[len - 1]) = (index, index);
            world.send(&words[..len], 1, index % 3)?;
        } else {
            (words[0], words[len - 1]) = (-1, -1);
            let status = world.recv(&mut words, 0, Any)?;
            assert_eq!((status.count(), status.tag()), (len, index % 3));
            assert_eq!((words[0], words[len - 1]), (index, index));
        }
    }
    Ok(())
}

/// Over 4 GiB: past 32 bits, and more than one kernel copy or one verbs message carries.
pub fn huge(context @ Context { world, .. }: &Context) -> Result<()> {
    let len = context.scaled(540_000_000) as u64;
    match world.rank() {
        0 => world.send(&(0..len).collect::<Vec<_>>(), 1, 0)?,
        1 => assert!(world.recv_vec::<u64>(0, 0)?.0.into_iter().eq(0..len)),
        _ => {}
    }
    Ok(())
}
