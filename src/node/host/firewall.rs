//! Finds firewall chains that drop forwarded packets by policy, as Docker's does.
//! The numbers are those of `nf_tables.h`, whose integers are big-endian.

use std::io;

use super::netlink::{Attributes, Builder, Socket};

const GET_CHAIN: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETCHAIN) as u16;
const HEADER_BYTES: usize = 4;
const TABLE: u16 = 1;
const NAME: u16 = 3;
const HOOK: u16 = 4;
const POLICY: u16 = 5;
const HOOK_NUMBER: u16 = 1;

/// Each as `table chain`. Those of iptables-legacy cannot be seen here.
pub fn forward_drops() -> io::Result<Vec<String>> {
    let request = Builder::after(&[0; HEADER_BYTES]);
    let chains = match Socket::open(libc::NETLINK_NETFILTER).and_then(|socket| socket.dump(GET_CHAIN, &request)) {
        // A kernel without nfnetlink, or without nf_tables, has no chains.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPROTONOSUPPORT | libc::EINVAL | libc::EOPNOTSUPP)) => {
            Vec::new()
        }
        chains => chains.map_err(|error| io::Error::other(format!("listing the firewall's chains: {error}")))?,
    };
    let dropping = |message: &Vec<u8>| {
        let chain = Attributes::after(HEADER_BYTES, message);
        let is = |found: Option<&[u8]>, value: i32| found == Some(&value.to_be_bytes());
        let ipv4 = [libc::NFPROTO_IPV4, libc::NFPROTO_INET].contains(&i32::from(*message.first()?));
        let drops =
            is(chain.nested(HOOK).bytes(HOOK_NUMBER), libc::NF_INET_FORWARD) && is(chain.bytes(POLICY), libc::NF_DROP);
        if ipv4 && drops { Some(format!("{} {}", chain.text(TABLE)?, chain.text(NAME)?)) } else { None }
    };
    Ok(chains.iter().filter_map(dropping).collect())
}
