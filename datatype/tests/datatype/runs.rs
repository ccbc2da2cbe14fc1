use oxmpi_datatype::RunLayout;

use crate::model::sample;
use crate::{for_seeds, random_bytes};

#[test]
fn runs_list_the_bytes_of_any_range_and_pack_as_the_type_does() {
    for_seeds(2000, |rng| {
        let (datatype, map) = sample(rng, 3);
        assert_eq!(datatype.is_ascending(), map.bytes().is_sorted_by(|a, b| a < b));
        let all = map.times(rng.usize(..4)).bytes();
        let start = rng.usize(..=all.len());
        let expected = &all[start..rng.usize(start..=all.len())];
        let (mut runs, mut listed) = (Vec::new(), Vec::new());
        while listed.len() < expected.len() {
            let run = datatype.run_at(start + listed.len(), expected.len() - listed.len());
            listed.extend(run.offsets().flat_map(|at| at..at + run.len as isize));
            runs.push(run);
        }
        assert_eq!(listed, expected);

        let (Some(&low), Some(&high)) = (listed.iter().min(), listed.iter().max()) else { return };
        let memory = random_bytes(rng, (high - low) as usize + 1);
        let mut packed = vec![std::mem::MaybeUninit::new(0); listed.len()];
        let base = memory.as_ptr().wrapping_offset(-low);
        // SAFETY: the memory spans every listed byte, and the room was initialised.
        let packed: Vec<_> = unsafe {
            RunLayout::new(&runs).get().pack(base, 0, packed.as_mut_slice().into());
            packed.iter().map(|byte| byte.assume_init()).collect()
        };
        assert!(listed.iter().map(|at| memory[(at - low) as usize]).eq(packed));
    });
}
