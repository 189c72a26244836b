//! The unit or the container that a cgroup's path stands for.

/// What the engines put before a container's id, where systemd makes its cgroup.
const ENGINES: [&str; 4] = ["docker-", "libpod-", "cri-containerd-", "crio-"];

/// So many digits of an id do `docker ps` and its kin show.
const SHORT_ID: usize = 12;

/// Such as `db.service` or `container 1f2e3d4c5b6a`.
pub fn cgroup_name(path: &str) -> Option<String> {
    let is_unit = |name: &&str| [".service", ".scope"].iter().any(|kind| name.ends_with(kind));
    match container_of(path) {
        Some(container) => Some(format!("container {container}")),
        None => path.rsplit('/').find(is_unit).map(String::from),
    }
}

/// Its short id, or for LXC its name.
pub fn container_of(path: &str) -> Option<&str> {
    path.split('/').find_map(|name| {
        let name = name.strip_suffix(".scope").unwrap_or(name);
        let id = ENGINES.iter().find_map(|engine| name.strip_prefix(engine)).unwrap_or(name);
        let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { Some(&id[..SHORT_ID]) } else { name.strip_prefix("lxc.payload.") }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_that_of_the_container_or_else_of_the_innermost_unit() {
        let id = "0123456789abcdef".repeat(4);
        let container = Some("container 0123456789ab");
        for (path, name) in [
            ("/system.slice/db.service/payload".into(), Some("db.service")),
            ("/user.slice/user@1.service/app.slice/a.scope".into(), Some("a.scope")),
            (format!("/system.slice/docker-{id}.scope/system.slice/db.service"), container),
            (format!("/kubepods/burstable/pod1/{id}"), container),
            (format!("/machine.slice/libpod-{id}.scope/container"), container),
            ("/lxc.payload.web/init.scope".into(), Some("container web")),
            ("/mine".into(), None),
        ] {
            assert_eq!(super::cgroup_name(&path).as_deref(), name, "{path}");
        }
    }
}
