//! What systemd does with a user's processes when no login is left.

use std::path::Path;

use nix::unistd::{User, geteuid};

use crate::node::host::program;

pub fn user() -> String {
    match User::from_uid(geteuid()) {
        Ok(Some(user)) => user.name,
        _ => geteuid().to_string(),
    }
}

/// Whether systemd runs the user's own manager from boot on, with or without a login.
pub fn lingers() -> bool {
    Path::new("/var/lib/systemd/linger").join(user()).exists()
}

/// Where polkit is installed, any user may ask for that.
pub fn linger() -> bool {
    if !lingers()
        && let Some(loginctl) = program::find("loginctl")
    {
        let _ = program::run(&loginctl, &["--no-ask-password", "enable-linger", &user()]);
    }
    lingers()
}

pub fn advice() -> String {
    format!("Run sudo loginctl enable-linger {} there", user())
}

pub fn is_in_a_session() -> bool {
    std::env::var_os("XDG_SESSION_ID").is_some()
}

/// Whether logind ends all that a login has started, once that is over. Debian, Ubuntu and RHEL do not by default.
pub fn kills_at_logout() -> bool {
    let Some(busctl) = program::find("busctl") else {
        return false;
    };
    let question = "get-property org.freedesktop.login1 /org/freedesktop/login1 \
                    org.freedesktop.login1.Manager KillUserProcesses";
    let words: Vec<&str> = question.split_whitespace().collect();
    program::run(&busctl, &words).is_ok_and(|answer| answer.trim() == "b true")
}
