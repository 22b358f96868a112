//! Lists of servers, as a key gives them.

/// Each of the hosts between the commas as `host:port`. An IPv6 address is in brackets.
pub fn hosts_with_ports(list: &str, default_port: u16) -> Vec<String> {
    let hosts = list.split(',').map(str::trim).filter(|it| !it.is_empty());
    hosts
        .map(|host| match host.rsplit_once(':') {
            Some((_, port)) if !port.ends_with(']') => host.to_owned(),
            _ => format!("{host}:{default_port}"),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_without_a_port_gets_the_default() {
        assert_eq!(
            hosts_with_ports("a, b:1,,[::1],[::1]:2", 9),
            ["a:9", "b:1", "[::1]:9", "[::1]:2"]
        );
    }
}
