//! Lists the chains of nftables. The numbers are those of `nf_tables.h`, whose integers are big-endian.

use std::io;

use crate::node::host::netlink::{Attributes, Builder, Socket};
use crate::plan::firewall::Traffic;

const GET_CHAIN: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETCHAIN) as u16;
const HEADER_BYTES: usize = 4;
const TABLE: u16 = 1;
const NAME: u16 = 3;
const HOOK: u16 = 4;
const POLICY: u16 = 5;
const HOOK_NUMBER: u16 = 1;

pub struct Chain {
    family: i32,
    table: String,
    name: String,
    hook: Option<i32>,
    policy: Option<i32>,
}

impl Chain {
    /// Whether it is in the table that `iptables-nft` keeps.
    pub fn is_iptables(&self) -> bool {
        self.family == libc::NFPROTO_IPV4 && self.table == "filter"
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

/// Those that see IPv4.
pub fn chains() -> io::Result<Vec<Chain>> {
    let request = Builder::after(&[0; HEADER_BYTES]);
    let messages = match Socket::open(libc::NETLINK_NETFILTER)
        .and_then(|socket| socket.dump(GET_CHAIN, &request))
    {
        // A kernel without nfnetlink, or without nf_tables, has no chains.
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::EPROTONOSUPPORT | libc::EINVAL | libc::EOPNOTSUPP)
            ) =>
        {
            Vec::new()
        }
        messages => messages
            .map_err(|error| io::Error::other(format!("listing the firewall's chains: {error}")))?,
    };
    let chain = |message: &Vec<u8>| {
        let chain = Attributes::after(HEADER_BYTES, message);
        let number = |bytes: Option<&[u8]>| Some(i32::from_be_bytes(bytes?.try_into().ok()?));
        Some(Chain {
            family: i32::from(*message.first()?),
            table: chain.text(TABLE)?,
            name: chain.text(NAME)?,
            hook: number(chain.nested(HOOK).bytes(HOOK_NUMBER)),
            policy: number(chain.bytes(POLICY)),
        })
    };
    let sees_ipv4 =
        |chain: &Chain| [libc::NFPROTO_IPV4, libc::NFPROTO_INET].contains(&chain.family);
    Ok(messages
        .iter()
        .filter_map(chain)
        .filter(sees_ipv4)
        .collect())
}

/// The chains that drop forwarded packets by policy, as Docker's does, each as `table chain`.
pub fn forward_drops() -> io::Result<Vec<String>> {
    let forwarded = Traffic::Forward(String::new());
    Ok(chains()?
        .iter()
        .filter(|chain| chain.drops_by_policy(&forwarded))
        .map(Chain::label)
        .collect())
}
