//! Seeded inputs for each parser. `TEST_FUZZ_CASES` asks for more.

use oxmpi_pmi::control::{FromRank, ToRank};
use oxmpi_pmi::frame::{self, Frames};
use oxmpi_pmi::mapping;
use oxmpi_pmi::wire::{LONGEST_LINE, Lines, Request};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn config() -> ProptestConfig {
    let cases = std::env::var("TEST_FUZZ_CASES").map_or(1000, |cases| cases.parse().unwrap());
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig { cases, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_request_that_is_accepted_reads_the_same_when_written(
        line in "m?cmd=(init|put|get|abort|finalize|.{0,90})( (kvsname|key|value|pmi_version|exitcode|.)=[-0-9a=é]{0,3}){0,5}",
    ) {
        if let Ok(request) = Request::parse(&line) {
            let written = request.to_string();
            prop_assert_eq!(Request::parse(written.trim_end_matches('\n')), Ok(request));
        }
    }

    #[test]
    fn lines_are_the_same_however_they_are_cut(text in "[ab\né]{0,40}", piece in 1..9usize) {
        let (mut lines, mut read) = (Lines::default(), Vec::new());
        for bytes in format!("{text}\n").as_bytes().chunks(piece) {
            lines.extend(bytes);
            read.extend(std::iter::from_fn(|| lines.pop().unwrap()));
        }
        prop_assert_eq!(read.join("\n"), text);
    }

    #[test]
    fn a_mapping_says_which_ranks_share_a_node(
        pattern in prop::collection::vec(0..4u32, 1..10),
        size in 1..40usize,
    ) {
        let nodes: Vec<_> = pattern.into_iter().cycle().take(size).collect();
        let decoded = mapping::decode(&mapping::encode(&nodes), size as u32).unwrap();
        let pairs = |nodes: &[u32]| Vec::from_iter(nodes.iter().flat_map(|a| nodes.iter().map(move |b| a == b)));
        prop_assert_eq!(pairs(&decoded), pairs(&nodes));
    }

    #[test]
    fn any_mapping_covers_the_job_or_is_refused(
        text in r"\(vector(,\((0|1|3|4294967295|-1|)(,(0|1|2|4294967295)){1,3}\)){0,3}\)?",
    ) {
        prop_assert!(mapping::decode(&text, 9).is_none_or(|nodes| nodes.len() == 9 && nodes[0] == 0));
    }

    #[test]
    fn a_control_frame_is_skipped_or_survives_being_written(kind in 0..6u8, body: Vec<u8>) {
        let (frame, mut stream, mut frames) = ([&[kind], &body[..]].concat(), Vec::new(), Frames::default());
        let (up, down) = (FromRank::decode(&frame), ToRank::decode(&frame));
        up.iter().for_each(|message| message.encode(&mut stream));
        down.iter().for_each(|message| message.encode(&mut stream));
        frames.extend(&stream);
        let again = frames.pop().unwrap().unwrap_or_default();
        prop_assert_eq!((FromRank::decode(again), ToRank::decode(again)), (up, down));
    }
}

#[test]
fn an_endless_line_or_frame_is_refused() {
    let mut lines = Lines::default();
    lines.extend(&vec![b'x'; LONGEST_LINE + 1]);
    assert!(lines.pop().is_err());

    let mut frames = Frames::default();
    frames.extend(&(frame::LONGEST as u32 + 1).to_le_bytes());
    assert!(frames.pop().is_err());
}
