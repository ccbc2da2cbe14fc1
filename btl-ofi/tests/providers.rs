//! The conformance suite over libfabric's own providers, on the loopback interface.

use oxmpi_btl::Transport;
use oxmpi_btl::conformance::{Suite, open_job};
use oxmpi_btl::settings::Settings;
use oxmpi_btl_ofi::Role;

fn open(size: u32, settings: &Settings) -> Vec<Box<dyn Transport>> {
    open_job(size, |me, cards| oxmpi_btl_ofi::open(me, settings, cards, Role::OnlyNetwork))
}

fn settings(provider: &str, tune: &str) -> Settings {
    let names = ["OXMPI_OFI_PROVIDER", "OXMPI_OFI_DOMAINS", "OXMPI_TUNE"];
    names.into_iter().zip([provider, "lo", tune]).collect()
}

#[test]
fn it_conforms_over_tcp_with_no_timer_to_hide_a_lost_wake_up_or_goodbye() {
    let settings = settings("tcp", "ofi.check_every=3600s,ofi.linger=3600s");
    Suite::new(|ranks| open(ranks, &settings)).run().unwrap();
}

#[test]
fn an_unknown_provider_is_refused_with_the_setting_that_chooses_another() {
    let fault = oxmpi_btl_ofi::describe(&settings("pigeon", ""), Role::OnlyNetwork).unwrap_err();
    let message = fault.to_string();
    assert!(message.contains("pigeon") && message.contains("OXMPI_OFI_PROVIDER"), "{message}");
}

/// The only real provider at hand that cannot wake a sleeper, and resends only during calls.
#[test]
fn it_conforms_over_udp_with_timed_sleeps() {
    let settings = settings("udp", "ofi.linger=100ms");
    Suite::new(|ranks| open(ranks, &settings)).light().run().unwrap();
}
