//! The state of each BGP session, from what BIRD shows.

use std::io;
use std::net::Ipv4Addr;

use super::config;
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
            sessions.push((far, state(line, is_watched(&bfd_sessions, far))));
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

fn state(protocol: &str, is_watched: bool) -> SessionState {
    if protocol.contains("Established") {
        return if is_watched {
            SessionState::Up
        } else {
            SessionState::Unwatched
        };
    }
    match protocol.split_once(" Idle") {
        Some((_, error)) if !error.trim().is_empty() => SessionState::HeldDown,
        _ => SessionState::Down,
    }
}
