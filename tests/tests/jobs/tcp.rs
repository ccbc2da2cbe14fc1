//! What whole jobs need of the TCP transport.

use oxmpi_tests::{Transport, job};

#[test]
fn a_connection_never_takes_the_place_of_a_standard_stream_that_the_program_closed() {
    let job = job(2, Transport::Tcp).env("OXMPI_LOG", "transport");
    let output = job.output(|world| {
        // SAFETY: nothing in this process reads its standard input.
        unsafe { libc::close(0) };
        world.barrier()?;
        assert!(std::fs::read_link("/proc/self/fd/0").is_err());
        Ok(())
    });
    let Some(output) = output else { return };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.contains("tcp: connected to rank"), "{errors}");
}
