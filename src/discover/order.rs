//! The order of the nodes, on which their ids and a ring's first node rest.

/// By name and not as they were given, with `n2` before `n10`.
pub fn sort_hosts(hosts: &mut [String]) {
    hosts.sort_by_cached_key(|host| {
        let machine = host.rsplit('@').next().unwrap_or(host).to_ascii_lowercase();
        let runs = machine
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let key = |run: &[u8]| {
            (
                if run[0].is_ascii_digit() {
                    run.len()
                } else {
                    0
                },
                run.to_vec(),
            )
        };
        Vec::from_iter(runs.map(key))
    });
}
