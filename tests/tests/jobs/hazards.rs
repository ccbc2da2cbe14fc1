//! The `hazards` program over each transport. `TEST_FULL` runs it at full size, which needs 9 GiB.

use oxmpi_tests::{Transport, is_full, job, stdout_of};

fn passes(case: &str, ranks: usize, shrink: usize) {
    let shrink = if is_full() { 1 } else { shrink };
    for transport in Transport::ALL {
        let mut command = job(ranks, transport).command(env!("CARGO_BIN_EXE_hazards"));
        let printed = stdout_of(command.args(["--shrink", &shrink.to_string(), case]));
        assert!(printed.ends_with(&format!("{case} ok\n")), "{transport:?}: {printed}");
        print!("{transport:?}: {printed}");
    }
}

#[test]
fn a_flood_of_unexpected_messages_is_received_last_first() {
    passes("flood", 4, 1);
}

#[test]
fn runaway_senders_cannot_fill_the_receivers_memory() {
    // 200 MiB of messages, which is still more than the receiver may hold.
    passes("runaway", 3, 8);
}

#[test]
fn first_contacts_from_both_ends_lose_nothing() {
    passes("storm", 8, 1);
}

#[test]
fn a_message_may_come_before_its_communicator() {
    passes("early", 5, 1);
}

#[test]
fn new_pages_at_an_old_address_are_reduced_from_three_threads() {
    passes("remap", 3, 5);
}

#[test]
fn messages_of_all_sizes_keep_their_order() {
    // Still more than a 16-bit counter holds.
    passes("order", 2, 2);
}

#[test]
fn a_huge_message_arrives_whole() {
    passes("huge", 2, 100);
}

#[test]
fn reductions_respect_sign_and_rank_order() {
    passes("reductions", 5, 1);
}

#[test]
fn an_empty_datatype_needs_no_buffer() {
    passes("empty", 2, 1);
}

#[test]
fn many_communicators_are_alive_at_once() {
    passes("many", 2, 10);
}
