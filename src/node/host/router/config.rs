//! BIRD's configuration. It speaks BGP, which tells of a change at once; BIRD's OSPF waits for a tick of a second, twice.

use std::net::Ipv4Addr;

use crate::plan::router::{BGP_PORT, Router, Session, table_of};

/// The first of the private 32-bit AS numbers (RFC 6996). Each node has this plus its id.
const FIRST_AS: u32 = 4_200_000_000;
/// Communities that mark a path: over a cable or through a node that is to be avoided, and over an ordinary LAN.
const SHUNNED: &str = "(64512,1)";
const OVER_LAN: &str = "(64512,2)";
/// A cable is dead after 0.75 s. TCP's third retransmission comes at 1.4 s, and the next only at 3 s.
const BFD_TIMERS: &str = "interval 150 ms; multiplier 5;";
/// A session that fails is left down for 30 s, and for twice as long each time that it soon fails again.
const HOLD_DOWN: &str = "error wait time 30, 300; error forget time 300;";

pub fn session_name(far: Ipv4Addr) -> String {
    format!("to_{}", far.to_string().replace('.', "_"))
}

pub fn far_address(session_name: &str) -> Option<Ipv4Addr> {
    session_name
        .strip_prefix("to_")?
        .replace('_', ".")
        .parse()
        .ok()
}

/// `ports` has the name of each session's port.
pub fn text(router: &Router, ports: &[&str]) -> String {
    let address = router.address;
    let table = table_of(address);
    let mut text = format!(
        "router id {address};
protocol device {{ }}
protocol static {{ ipv4; route {address}/32 blackhole; }}
protocol kernel {{
  kernel table {table}; scan time 5;
  ipv4 {{ import none; export filter {{ if source != RTS_BGP then reject; krt_prefsrc = {address}; accept; }}; }};
}}
define OTHERS = {};
",
        set(&router.others)
    );
    if router.bfd {
        text += &format!(
            "protocol bfd {{ strict bind yes; accept ipv4 direct; interface \"*\" {{ {BFD_TIMERS} }}; }}\n"
        );
    }
    for (one, port) in router.sessions.iter().zip(ports) {
        text += &session(router, one, port);
    }
    text
}

fn set(addresses: &[Ipv4Addr]) -> String {
    let networks: Vec<String> = addresses
        .iter()
        .map(|address| format!("{address}/32"))
        .collect();
    format!("[ {} ]", networks.join(", "))
}

/// BGP compares the preference, then the number of hops, then the origin. That is the planner's own order.
fn session(router: &Router, session: &Session, port: &str) -> String {
    let Session { from, to, .. } = session;
    let own_as = FIRST_AS + u32::from(router.id);
    let far_as = FIRST_AS + u32::from(session.id);
    let bfd = if router.bfd { "bfd on;" } else { "" };
    let mut marks = String::new();
    if session.avoided {
        marks += &format!("bgp_community.add({SHUNNED}); ");
    }
    if session.tcp_only {
        marks += &format!("bgp_community.add({OVER_LAN});");
    }
    let planned = if session.planned.is_empty() {
        String::new()
    } else {
        format!(
            "if net ~ {} then bgp_origin = ORIGIN_IGP;",
            set(&session.planned)
        )
    };
    let bypassed = if router.bypassed {
        format!("if source = RTS_BGP then bgp_community.add({SHUNNED});")
    } else {
        String::new()
    };
    format!(
        "protocol bgp {} {{
  local {from} port {BGP_PORT} as {own_as}; neighbor {to} port {BGP_PORT} as {far_as};
  interface \"{port}\"; strict bind yes; direct; check link on; {bfd}
  hold time 3; keepalive time 1; connect delay time 1; connect retry time 2; graceful restart off; {HOLD_DOWN}
  ipv4 {{
    next hop self;
    import filter {{
      if ! (net ~ OTHERS) then reject;
      {marks}
      bgp_local_pref = 100;
      if {OVER_LAN} ~ bgp_community then bgp_local_pref = bgp_local_pref - 10;
      if {SHUNNED} ~ bgp_community then bgp_local_pref = bgp_local_pref - 50;
      bgp_origin = ORIGIN_INCOMPLETE; {planned}
      accept;
    }};
    export filter {{ {bypassed} accept; }};
  }};
}}
",
        session_name(*to)
    )
}
