//! What every recording finds out first: whether it can run here at all, and what it must do without.

use super::Error;
use crate::observe::hook_server::HookServer;
use crate::observe::procfs::Procfs;
use crate::sys::sandbox::{self, Survivable};
use crate::types::failed_to;

/// Where the engine runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    OwnProcess,
    /// On threads inside the recorded program.
    InsideProgram,
}

/// Shows that no seccomp filter kills for a call that the recorder needs. None starts without it.
#[derive(Clone, Copy)]
pub(crate) struct Platform {
    procfs: Procfs,
    survivable: Survivable,
    counts_faults: bool,
}

impl Platform {
    /// Comes before the host starts a thread or looks at a file, for which a filter may kill too.
    pub fn check(placement: Placement) -> Result<Self, Error> {
        if placement == Placement::OwnProcess {
            sandbox::keep_filter_count();
        }
        let survives = sandbox::survives_recording()
            && (placement == Placement::OwnProcess || sandbox::survives_threads());
        if !survives {
            return Err(failed_to("record")(std::io::Error::other(
                "a seccomp filter kills for system calls that faultmap needs; \
                 start it outside the sandbox",
            )));
        }
        let procfs = Procfs::new().map_err(failed_to("read /proc, which has to be mounted"))?;
        let (mut survivable, counts_faults) = (Survivable::find(), procfs.counts_faults());
        // A kernel that makes up the one makes up the other.
        survivable.mincore &= counts_faults;
        Ok(Self { procfs, survivable, counts_faults })
    }

    /// For recording other users' processes with privilege.
    pub fn wary(self) -> Self {
        Self { procfs: self.procfs.wary(), ..self }
    }

    pub fn procfs(self) -> Procfs {
        self.procfs
    }

    pub fn survivable(self) -> Survivable {
        self.survivable
    }

    pub fn counts_faults(self) -> bool {
        self.counts_faults
    }

    pub fn hook_server(self) -> Result<HookServer, Error> {
        HookServer::new(self.procfs).map_err(failed_to("make memory to share with the program"))
    }
}
