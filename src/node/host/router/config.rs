//! BIRD's configuration. It speaks BGP, which tells of a change at once; BIRD's OSPF waits for a tick of a second, twice.
//!
//! BIRD cannot damp a route, only keep a failed session down. So each cable has two sessions. The main one is held down
//! after a failure. The standby comes back at once, and its routes are taken only where there are no others.

use std::net::Ipv4Addr;

use crate::plan::router::{BGP_PORT, Router, STANDBY_PORT, Session, table_of};

/// The first of the private 32-bit AS numbers (RFC 6996). Each node has this plus its id.
const FIRST_AS: u32 = 4_200_000_000;
/// The communities that mark a path, and what each takes off its preference. Each outweighs all before it.
const SECOND_CHOICE: (&str, u8) = ("(64512,2)", 5);
const OVER_STANDBY: (&str, u8) = ("(64512,3)", 10);
const THROUGH_DRAINED: (&str, u8) = ("(64512,4)", 20);
const AVOIDED: (&str, u8) = ("(64512,1)", 40);
/// A cable is dead after 0.75 s. TCP's third retransmission comes at 1.4 s, and the next only at 3 s.
const BFD_TIMERS: &str = "interval 150 ms; multiplier 5;";
/// A session that fails is left down for 30 s, and for twice as long each time that it soon fails again.
const HOLD_DOWN: &str = "error wait time 30, 300; error forget time 300;";

const NO_HOLD_DOWN: &str = "error wait time 0, 0;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Main,
    Standby,
}

impl Role {
    pub fn session_name(self, far: Ipv4Addr) -> String {
        let prefix = match self {
            Self::Main => "to",
            Self::Standby => "standby",
        };
        format!("{prefix}_{}", far.to_string().replace('.', "_"))
    }
}

/// The far address of a main session.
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
    text += "function preference_by_marks() {\n  bgp_local_pref = 100;\n";
    for (mark, cost) in [SECOND_CHOICE, OVER_STANDBY, THROUGH_DRAINED, AVOIDED] {
        text += &format!(
            "  if {mark} ~ bgp_community then bgp_local_pref = bgp_local_pref - {cost};\n"
        );
    }
    text += "}\n";
    if router.bfd {
        text += &format!(
            "protocol bfd {{ strict bind yes; accept ipv4 direct; interface \"*\" {{ {BFD_TIMERS} }}; }}\n"
        );
    }
    for (one, port) in router.sessions.iter().zip(ports) {
        text += &session(router, one, port, Role::Main);
        text += &session(router, one, port, Role::Standby);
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
fn session(router: &Router, session: &Session, port: &str, role: Role) -> String {
    let Session { from, to, .. } = session;
    let own_as = FIRST_AS + u32::from(router.id);
    let far_as = FIRST_AS + u32::from(session.id);
    let bfd = if router.bfd { "bfd on;" } else { "" };
    let (tcp_port, hold_down) = match role {
        Role::Main => (BGP_PORT, HOLD_DOWN),
        Role::Standby => (STANDBY_PORT, NO_HOLD_DOWN),
    };
    let mut marks = String::new();
    if session.avoided {
        marks += &add(AVOIDED);
    }
    if session.is_second_choice {
        marks += &add(SECOND_CHOICE);
    }
    if role == Role::Standby {
        marks += &add(OVER_STANDBY);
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
        format!("if source = RTS_BGP then {}", add(THROUGH_DRAINED))
    } else {
        String::new()
    };
    format!(
        "protocol bgp {} {{
  local {from} port {tcp_port} as {own_as}; neighbor {to} port {tcp_port} as {far_as};
  interface \"{port}\"; strict bind yes; direct; check link on; {bfd}
  hold time 3; keepalive time 1; connect delay time 1; connect retry time 1; graceful restart off; {hold_down}
  ipv4 {{
    next hop self;
    import filter {{
      if ! (net ~ OTHERS) then reject;
      {marks}
      preference_by_marks();
      bgp_origin = ORIGIN_INCOMPLETE; {planned}
      accept;
    }};
    export filter {{ {bypassed} accept; }};
  }};
}}
",
        role.session_name(*to)
    )
}

fn add((mark, _): (&str, u8)) -> String {
    format!("bgp_community.add({mark}); ")
}
