//! What a recording from outside covers, and what its rows say beyond the others'.

use super::{FileId, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Host,
    /// A cgroup and all below it, by its path from the root.
    Cgroup(Vec<u8>),
    /// A unit of the system's manager, wherever in the slices its cgroup is made.
    Unit(String),
}

impl Scope {
    /// The arguments of `attach` that name it.
    pub fn arguments(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Host => vec![b"--all".into()],
            Self::Cgroup(path) => vec![b"--cgroup".into(), path.clone()],
            Self::Unit(name) => vec![b"--unit".into(), name.clone().into()],
        }
    }

    /// How many levels a cgroup lies below the scope's topmost one. `None` if it is outside.
    pub fn depth_of(&self, cgroup: &[u8]) -> Option<usize> {
        let mut names = names_in(cgroup);
        let is_inside = match self {
            Self::Host => true,
            Self::Cgroup(path) => names_in(path).all(|name| names.next() == Some(name)),
            // Below a unit, any user can make a cgroup of any name.
            Self::Unit(unit) => {
                let is_unit =
                    |name: &[u8]| name.strip_prefix(b"_").unwrap_or(name) == unit.as_bytes();
                names.find(|name| is_unit(name) || !name.ends_with(b".slice")).is_some_and(is_unit)
            }
        };
        is_inside.then(|| names.count())
    }
}

fn names_in(cgroup: &[u8]) -> impl Iterator<Item = &[u8]> {
    cgroup.split(|byte| *byte == b'/').filter(|name| !name.is_empty())
}

#[derive(Clone, Debug)]
pub(crate) struct ScopeCells {
    pub cgroup: Text,
    /// A path alone does not tell the files of two containers apart.
    pub file: Option<FileId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_has_what_is_below_it_and_nothing_that_only_looks_alike() {
        let (unit, cgroup) = (Scope::Unit("db.service".into()), Scope::Cgroup(b"/a/b".into()));
        for (scope, path, depth) in [
            (&unit, "/system.slice/db.service", Some(0)),
            (&unit, "/a.slice/a-b.slice/db.service/payload", Some(1)),
            (&unit, "/system.slice/mydb.service", None),
            (&unit, "/user.slice/user@1000.service/app.slice/db.service", None),
            (&Scope::Unit("cpu.slice".into()), "/_cpu.slice/x.service", Some(1)),
            (&cgroup, "/a/b", Some(0)),
            (&cgroup, "/a/b/c/d", Some(2)),
            (&cgroup, "/a/bc", None),
            (&cgroup, "/a", None),
            (&Scope::Host, "/", Some(0)),
        ] {
            assert_eq!(scope.depth_of(path.as_bytes()), depth, "{path}");
        }
    }
}
