//! The state of each BGP session, from what BIRD shows.

use std::io;
use std::net::Ipv4Addr;

use super::config::{self, Role};
use super::control::Control;
use crate::plan::router::SessionState;

/// Each session, by its far address.
pub fn read(control: &mut Control) -> io::Result<Vec<(Ipv4Addr, SessionState)>> {
    let protocols = control.ask("show protocols")?;
    let has_bfd = protocols.iter().any(|line| word(line, 1) == Some("BFD"));
    let bfd_sessions = if has_bfd {
        control.ask("show bfd sessions")?
    } else {
        Vec::new()
    };
    let mut sessions = Vec::new();
    for line in &protocols {
        if let Some(far) = word(line, 0).and_then(config::far_address) {
            let is_watched = is_watched(&bfd_sessions, far);
            sessions.push((far, state(line, is_watched, has_standby(&protocols, far))));
        }
    }
    Ok(sessions)
}

fn word(line: &str, at: usize) -> Option<&str> {
    line.split_whitespace().nth(at)
}

fn is_watched(bfd_sessions: &[String], far: Ipv4Addr) -> bool {
    let far = far.to_string();
    bfd_sessions
        .iter()
        .any(|line| word(line, 0) == Some(&far) && word(line, 2) == Some("Up"))
}

fn has_standby(protocols: &[String], far: Ipv4Addr) -> bool {
    let name = Role::Standby.session_name(far);
    protocols
        .iter()
        .any(|line| word(line, 0) == Some(&name) && line.contains("Established"))
}

fn state(protocol: &str, is_watched: bool, has_standby: bool) -> SessionState {
    if protocol.contains("Established") {
        return match (has_standby, is_watched) {
            (false, _) => SessionState::WithoutStandby,
            (true, false) => SessionState::Unwatched,
            (true, true) => SessionState::Up,
        };
    }
    match protocol.split_once(" Idle") {
        Some((_, error)) if !error.trim().is_empty() => SessionState::HeldDown,
        _ => SessionState::Down,
    }
}
