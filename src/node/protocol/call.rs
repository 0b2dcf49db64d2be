//! What ties a call to the type of its reply and to its deadline.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// One thing that a controller can ask of an agent. Both ends take the reply's type from here.
pub trait Call {
    /// The enumeration in which it travels.
    type Request;
    type Reply: Serialize + DeserializeOwned;

    fn into_request(self) -> Self::Request;
}

/// The deadline of a call that only talks to the kernel.
pub const QUICK: Duration = Duration::from_secs(60);
/// The deadline of a call that may run a program, wait for a card or a lock, or time a path.
/// A driver reload takes seconds for each port, and so can the firmware tool.
pub const SLOW: Duration = Duration::from_secs(300);

/// The deadline of a call that may take as long as it likes, while its agent lives.
pub const ENDLESS: Duration = Duration::MAX;

/// Declares an enumeration of calls from rows of `Call => Reply, deadline;`.
macro_rules! calls {
    ($(#[$attribute:meta])* $request:ident { $($call:ident => $reply:ty, $deadline:expr;)* }) => {
        calls! { $(#[$attribute])* $request without deadlines { $($call => $reply;)* } }

        impl $request {
            #[allow(dead_code)]
            fn name(&self) -> &'static str {
                match self {
                    $(Self::$call(_) => stringify!($call),)*
                }
            }

            /// How long a controller waits for the reply, from an agent that shows that it is at work.
            pub fn deadline(&self) -> std::time::Duration {
                match self {
                    $(Self::$call(_) => $deadline,)*
                }
            }
        }
    };
    ($(#[$attribute:meta])* $request:ident without deadlines { $($call:ident => $reply:ty;)* }) => {
        $(#[$attribute])*
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $request {
            $($call($call),)*
        }

        $(impl super::call::Call for $call {
            type Request = $request;
            type Reply = $reply;

            fn into_request(self) -> $request {
                $request::$call(self)
            }
        })*
    };
}

pub(super) use calls;
