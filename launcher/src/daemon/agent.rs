//! The command that starts a daemon on another host.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use crate::protocol::{Agent, Job};

/// The only argument of a daemon.
pub const FLAG: &str = "--oxmpi-daemon";

/// No terminal, forwarding or prompt, and no master connection that would outlive the job. They
/// follow the user's own, which win.
const SSH_OPTIONS: &[&str] = &[
    "-T",
    "-x",
    "-oBatchMode=yes",
    "-oConnectTimeout=10",
    "-oControlMaster=no",
    "-oClearAllForwardings=yes",
];

/// One task with all of the job's resources on its node, and plain streams.
const SRUN_OPTIONS: &[&str] = &[
    "--nodes=1",
    "--ntasks=1",
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--chdir=/",
    "--job-name=oxmpi-daemon",
];

/// The starts of variables that srun takes as options, and that would narrow or garble the step.
const SRUN_INPUTS: &[&str] = &[
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_THREADS_PER_CORE",
    "SLURM_HINT",
    "SLURM_CPU_BIND",
    "SLURM_MEM_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

/// Only the host's name and the path of `mpirun` are in it: the job follows over the channel.
pub fn command(job: &Job, host: &str) -> Command {
    let (Agent::Ssh(words) | Agent::Srun(words) | Agent::Other(words)) = &job.tree.agent;
    let mut command = Command::new(words.first().map_or(OsStr::new(""), |program| program));
    command.args(words.iter().skip(1));
    let executable = &job.tree.executable;
    match job.tree.agent {
        Agent::Ssh(_) => command.args(SSH_OPTIONS).args(["--", host]).arg(shell_line(executable)),
        Agent::Other(_) => command.arg(host).arg(shell_line(executable)),
        Agent::Srun(_) => {
            let is_input = |name: &OsStr| {
                SRUN_INPUTS.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
            };
            // The head's, since this daemon's own describes the step that it is in.
            let variables = job.environment.iter().filter(|(name, _)| !is_input(name));
            command.env_clear().envs(variables.cloned());
            command.args(SRUN_OPTIONS).arg(format!("--nodelist={host}")).arg(executable).arg(FLAG)
        }
    };
    command
}

/// Quoted so that sh, csh and fish all read the same path.
fn shell_line(executable: &OsStr) -> OsString {
    let mut line = b"exec '".to_vec();
    for &byte in executable.as_bytes() {
        match byte {
            b'\'' | b'\\' | b'!' => line.extend([b'\'', b'\\', byte, b'\'']),
            _ => line.push(byte),
        }
    }
    line.extend(b"' ".iter().chain(FLAG.as_bytes()));
    OsString::from_vec(line)
}
