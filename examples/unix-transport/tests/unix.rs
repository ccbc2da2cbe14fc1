//! The transport passes oxmpi's conformance suite, and carries a real job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};

use oxmpi::testing::Job;
use oxmpi::transport::settings::Settings;
use oxmpi::transport::{Component, Directory, Fault, Identity, Opened, Rank, Transport, register};
use oxmpi_btl::conformance::{Suite, open_job};
use oxmpi_unix_transport::Unix;

fn transports(size: u32) -> Vec<Box<dyn Transport>> {
    open_job(size, |identity, directory| Unix.open(identity, &Settings::default(), directory))
}

#[test]
fn it_passes_the_conformance_suite() {
    Suite::new(transports).run().unwrap();
}

/// Each rank runs its test from the top, and so registers the transport before it starts.
fn job(ranks: usize, transports: &str) -> Job {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| register(&Unix).unwrap());
    Job::new(ranks).env("OXMPI_BTL", transports).env("OXMPI_TCP_IF", "lo")
}

#[test]
fn a_job_that_names_it_uses_it_and_logs_so() {
    let job = job(3, "tcp,unix").env("OXMPI_LOG", "transport,protocol");
    let Some(output) = job.output(|world| {
        for len in [1, 5000, 300_000] {
            let (data, mut room) = (vec![world.rank() as u32; len], vec![9_u32; len]);
            let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
            world.scope(|requests| {
                requests.recv(&mut room, previous, 0)?;
                requests.send(&data, next, 0)?;
                Ok(())
            })?;
            assert!(room == vec![previous as u32; len]);
        }
        assert_eq!(world.allreduce_value(world.rank() as u32, oxmpi::op::Sum)?, 3);
        Ok(())
    }) else {
        return;
    };
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("tcp"), "{log}");
    for line in [
        "rank 0: transport: unix reaches rank 1",
        "rank 0: protocol: 4 bytes to rank 1: eager",
        "rank 0: protocol: 1200000 bytes to rank 1: rendezvous",
        "rank 1: protocol: 1200000 bytes from rank 0: asked for in frames",
    ] {
        assert_eq!(log.matches(line).count(), 1, "{line:?} in {log}");
    }
}

/// A directory that panics when the transport first asks it for a card.
struct Broken;

impl Directory for Broken {
    fn card(&self, _: &str, _: Rank) -> Result<Option<Vec<u8>>, Fault> {
        panic!("the transport has a bug");
    }

    fn host(&self, _: Rank) -> String {
        "here".into()
    }

    fn warn(&self, _: &str) {}
}

impl Component for Broken {
    fn name(&self) -> &'static str {
        "broken"
    }

    fn open(
        &self,
        identity: Identity,
        settings: &Settings,
        _: Arc<dyn Directory>,
    ) -> Result<Opened, Fault> {
        Unix.open(identity, settings, Arc::new(Self))
    }
}

#[test]
fn a_panic_in_a_transport_ends_the_job_and_cannot_be_caught() {
    register(&Broken).unwrap();
    let Some(output) = job(2, "broken").output(|world| {
        let call = || world.allreduce_value(1_u32, oxmpi::op::Sum);
        eprintln!("caught: {}", catch_unwind(AssertUnwindSafe(call)).is_err());
        Ok(())
    }) else {
        return;
    };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains("the transport has a bug"), "{errors}");
    assert!(!errors.contains("caught: "), "{errors}");
}

struct Named(&'static str);

impl Component for Named {
    fn name(&self) -> &'static str {
        self.0
    }

    fn open(&self, _: Identity, _: &Settings, _: Arc<dyn Directory>) -> Result<Opened, Fault> {
        Err(Fault::new("it is only a name"))
    }
}

#[test]
fn a_bad_name_a_taken_one_and_a_late_registration_are_refused() {
    job(2, "unix").run(|_| {
        for (component, words) in [
            (&Named("Two words"), "lower-case letters"),
            (&Named("unix"), "is taken"),
            (&Named("shm"), "is taken"),
            (&Named("tcp"), "is taken"),
            (&Named("late"), "register it earlier"),
        ] {
            let message = register(component).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
        Ok(())
    });
}
