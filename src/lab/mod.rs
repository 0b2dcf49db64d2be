//! A virtual cluster: one QEMU guest per node, cabled through a patch panel.
//!
//! A background process, the supervisor, owns the guests, the panel and the lab's files.
//! The commands here ask it for things over a unix socket.

mod access;
mod blueprint;
mod card;
mod commands;
mod control;
mod dir;
mod driver;
mod from_file;
mod guest;
mod hardware;
mod image;
mod initramfs;
mod lifetime;
mod panel;
mod preset;
mod spark;
mod start;
mod supervisor;
mod system;
pub mod text;
mod tool;
mod topology_file;
mod wire;

pub use blueprint::Blueprint;
pub use card::Card;
pub use commands::{cable, counters, down, exec, model, power, reboot, recable};
pub use from_file::read as read_blueprint;
pub use panel::Change;
pub use start::{Options, build_image, up};
pub use supervisor::supervise;
pub use system::{Part, Release, System};
