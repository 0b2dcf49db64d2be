//! What ends a bench's rounds before its schedule does.

use futures_util::future::{LocalBoxFuture, Shared};

/// It is ready from Ctrl-C on.
pub type Interrupt = Shared<LocalBoxFuture<'static, ()>>;

pub enum Halt {
    Interrupted,
    /// With the sentences that say why.
    JobFailed(String),
}
