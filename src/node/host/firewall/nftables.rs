//! Lists the chains of nftables. The numbers are those of `nf_tables.h`, whose integers are big-endian.

use std::io;

use crate::node::host::netlink::{Attributes, Builder, Socket};
use crate::plan::firewall::Traffic;

const GET_CHAIN: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETCHAIN) as u16;
const GET_RULE: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETRULE) as u16;
const HEADER_BYTES: usize = 4;
const TABLE: u16 = 1;
const NAME: u16 = 3;
const HOOK: u16 = 4;
const POLICY: u16 = 5;
const HOOK_NUMBER: u16 = 1;
const IPTABLES_TABLE: &str = "filter";

pub struct Chain {
    family: i32,
    table: String,
    name: String,
    hook: Option<i32>,
    policy: Option<i32>,
}

impl Chain {
    fn decode(message: &[u8]) -> Option<Self> {
        let attributes = Attributes::after(HEADER_BYTES, message);
        Some(Self {
            family: i32::from(*message.first()?),
            table: attributes.text(TABLE)?,
            name: attributes.text(NAME)?,
            hook: big_endian(attributes.nested(HOOK), HOOK_NUMBER),
            policy: big_endian(attributes, POLICY),
        })
    }

    /// Whether it is in the table that `iptables-nft` keeps.
    pub fn is_iptables(&self) -> bool {
        self.family == libc::NFPROTO_IPV4 && self.table == IPTABLES_TABLE
    }

    pub fn drops_by_policy(&self, traffic: &Traffic) -> bool {
        let hook = match traffic {
            Traffic::Input => libc::NF_INET_LOCAL_IN,
            Traffic::Output => libc::NF_INET_LOCAL_OUT,
            Traffic::Forward(_) => libc::NF_INET_FORWARD,
        };
        self.hook == Some(hook) && self.policy == Some(libc::NF_DROP)
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.table, self.name)
    }
}

fn big_endian(attributes: Attributes<'_>, kind: u16) -> Option<i32> {
    Some(i32::from_be_bytes(attributes.bytes(kind)?.try_into().ok()?))
}

fn dump(kind: u16, request: &Builder) -> io::Result<Vec<Vec<u8>>> {
    Socket::open(libc::NETLINK_NETFILTER)?.dump(kind, request)
}

/// Whether the error is that of a kernel without nfnetlink, or without nf_tables.
fn is_not_built(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EPROTONOSUPPORT | libc::EINVAL | libc::EOPNOTSUPP)
    )
}

/// The chains that see IPv4.
pub fn chains() -> io::Result<Vec<Chain>> {
    let messages = match dump(GET_CHAIN, &Builder::after(&[0; HEADER_BYTES])) {
        Ok(messages) => messages,
        Err(error) if is_not_built(&error) => Vec::new(),
        Err(error) => {
            return Err(io::Error::other(format!(
                "listing the firewall's chains: {error}"
            )));
        }
    };
    let mut chains = Vec::new();
    for message in messages {
        let Some(chain) = Chain::decode(&message) else {
            return Err(io::Error::other(
                "one of the firewall's chains cannot be decoded",
            ));
        };
        if [libc::NFPROTO_IPV4, libc::NFPROTO_INET].contains(&chain.family) {
            chains.push(chain);
        }
    }
    Ok(chains)
}

/// Whether a rule in the table of `iptables-nft` has this comment. Its versions keep a comment in different attributes,
/// but always as a C string, so the whole rule is searched.
pub fn iptables_has_comment(comment: &str) -> io::Result<bool> {
    let request = Builder::after(&[libc::NFPROTO_IPV4 as u8, 0, 0, 0]).text(TABLE, IPTABLES_TABLE);
    let rules = dump(GET_RULE, &request)
        .map_err(|error| io::Error::other(format!("listing the firewall's rules: {error}")))?;
    Ok(rules.iter().any(|rule| has_whole_string(rule, comment)))
}

/// Whether `bytes` has `text` as a C string of its own, and not as the end of a longer one.
fn has_whole_string(bytes: &[u8], text: &str) -> bool {
    let wanted = [text.as_bytes(), &[0]].concat();
    bytes
        .windows(wanted.len() + 1)
        .any(|window| window[0].is_ascii_control() && window[1..] == wanted)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_users_comment_that_only_ends_in_the_mark_is_not_the_mark() {
        assert!(super::has_whole_string(b"\x00\x08hopring\x00", "hopring"));
        assert!(!super::has_whole_string(
            b"\x00\x0eallow hopring\x00",
            "hopring"
        ));
    }
}
