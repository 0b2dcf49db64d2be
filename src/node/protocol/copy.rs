//! The calls that concern a copy. They and their replies travel in binary, as a message's payload.

use std::collections::HashMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::call::calls;
use crate::node::copy::block::{Blocks, Hash};
use crate::node::copy::manifest::Manifest;
use crate::node::copy::scan::Scanned;
use crate::node::copy::target::{Finished, Lack};
use crate::node::peer::Key;

pub type BlockHashes = HashMap<usize, Vec<Option<Hash>>>;

calls! {
    /// The agent answers each of these on a thread of its own. A disk may rightly take hours.
    CopyRequest without deadlines {
        Identify => Option<[u64; 2]>;
        Scan => Scanned;
        Hashes => BlockHashes;
        Queue => ();
        Get => ByteBuf;
        Unsent => Vec<String>;

        Offer => Vec<usize>;
        Begin => Option<Lack>;
        Take => ();
        Written => u64;
        Lacking => Lack;
        Finish => Finished;
        Serve => ();

        Listen => Vec<u16>;
        Connect => Vec<Result<(), String>>;
        Flow => Vec<u32>;
        Put => ();

        ImageId => Option<String>;
        SaveImage => ();
        LoadImage => ();
        Discard => ();
    }
}

/// Asks for the device and inode at a path. Each path here starts in the home folder, unless it is absolute.
#[derive(Serialize, Deserialize)]
pub struct Identify(pub OsString);

/// Makes this file or folder the source.
#[derive(Serialize, Deserialize)]
pub struct Scan(pub OsString);

/// Asks the source for the hashes of the blocks of these entries.
#[derive(Serialize, Deserialize)]
pub struct Hashes(pub Vec<usize>);

/// Tells the source what to send next.
#[derive(Serialize, Deserialize)]
pub struct Queue(pub Blocks);

/// Fetches the source's next batch, which is empty when there is no more.
#[derive(Serialize, Deserialize)]
pub struct Get;

/// Asks the source why it could not send the files that it could not.
#[derive(Serialize, Deserialize)]
pub struct Unsent;

/// Makes `place` the target, and changes nothing yet. The reply has the entries whose hashes [`Begin`] needs.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub manifest: Manifest,
    pub place: OsString,
    pub role: Role,
    /// What [`Finish`] has said after the last copy to this place.
    pub known: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Target,
    /// The source is on this machine too.
    TargetAndSource,
    /// The place is the controller's, and a link there may have come from a node.
    Fetching,
}

/// Makes room for what is lacking. The reply is `None` if another node of this pass writes to the same disk.
#[derive(Serialize, Deserialize)]
pub struct Begin {
    /// The same for all the nodes that begin together, and for no others.
    pub pass: u64,
    pub hashes: BlockHashes,
}

/// Gives the target a batch.
#[derive(Serialize, Deserialize)]
pub struct Take(pub ByteBuf);

/// Asks how many bytes the target has written.
#[derive(Serialize, Deserialize)]
pub struct Written;

#[derive(Serialize, Deserialize)]
pub struct Lacking;

/// Puts the files in their places.
#[derive(Serialize, Deserialize)]
pub struct Finish;

/// Makes a finished target the source.
#[derive(Serialize, Deserialize)]
pub struct Serve;

/// Listens at each of these addresses until [`Flow`]. The reply has the ports.
#[derive(Serialize, Deserialize)]
pub struct Listen(pub Key, pub Vec<Ipv4Addr>);

/// Calls the nodes that this one passes batches to. The reply says of each why it could not, if it could not.
#[derive(Serialize, Deserialize)]
pub struct Connect(pub Key, pub Vec<Link>);

#[derive(Serialize, Deserialize)]
pub struct Link {
    /// No other link of the copy's present round has it.
    pub number: u32,
    pub from: Ipv4Addr,
    pub to: SocketAddrV4,
}

/// Runs these lanes to their ends. The reply has the links that broke, or brought damaged blocks.
#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub lanes: Vec<Lane>,
    /// A link that brings nothing for this long has ended. The kernel of a node whose agent is frozen still answers.
    pub idle_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Lane {
    pub feed: Feed,
    /// The links on which it passes each batch on.
    pub children: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Feed {
    Files,
    /// The batches that [`Put`] brings.
    Controller,
    Link(u32),
}

/// Brings a batch for the lanes or, with `None`, says that there are no more.
#[derive(Serialize, Deserialize)]
pub struct Put(pub Option<ByteBuf>);

#[derive(Serialize, Deserialize)]
pub struct ImageId(pub String);

/// Has Docker write this image to this file.
#[derive(Serialize, Deserialize)]
pub struct SaveImage(pub String, pub OsString);

#[derive(Serialize, Deserialize)]
pub struct LoadImage(pub OsString);

/// Removes the file of an image.
#[derive(Serialize, Deserialize)]
pub struct Discard(pub OsString);
