//! Answers the calls of a copy. On the controller it does so too, for the files that are there.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::net::{SocketAddrV4, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use serde_bytes::ByteBuf;
use socket2::SockRef;

use crate::node::copy::block::MAX_BATCH_BYTES;
use crate::node::copy::lane::{self, Feed};
use crate::node::copy::manifest::{self, BLOCK_BYTES, Layout, at};
use crate::node::copy::scan::{self, Scanned};
use crate::node::copy::source::Source;
use crate::node::copy::target::{Lack, Target};
use crate::node::docker;
use crate::node::home::in_home;
use crate::node::mutex::locked;
use crate::node::peer::{self, Key, Listener};
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::Call;
use crate::node::protocol::copy::{self, CopyRequest, Role};

/// A link is broken once it has carried nothing for this long.
const STALLED: Duration = Duration::from_secs(30);
/// A caller's last word may still be on its way when the lanes start.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(10);
const QUEUED_BATCHES: usize = 8;

#[derive(Default)]
pub struct Session {
    source: Mutex<Option<Arc<Source>>>,
    target: Mutex<Option<Arc<Target>>>,
    round: Mutex<Round>,
    to_lanes: Mutex<Option<SyncSender<Vec<u8>>>>,
}

/// What is made ready for one [`copy::Flow`].
#[derive(Default)]
struct Round {
    listeners: Vec<Listener>,
    incoming: Arc<Mutex<HashMap<u32, TcpStream>>>,
    outgoing: HashMap<u32, TcpStream>,
    from_controller: Option<Mutex<Receiver<Vec<u8>>>>,
}

fn respond<C: Call>(call: C, work: impl FnOnce(C) -> io::Result<C::Reply>) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(&work(call)?).map_err(io::Error::other)
}

impl Session {
    pub fn answer(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        use CopyRequest::*;
        match postcard::from_bytes(request).map_err(io::Error::other)? {
            Identify(call) => respond(call, |call| Ok(identify(&call.0))),
            Scan(call) => respond(call, |call| self.scan(&call.0)),
            Hashes(call) => respond(call, |call| {
                Ok(self.source()?.hashes(&call.0).into_iter().collect())
            }),
            Queue(call) => respond(call, |call| {
                self.source()?.queue(call.0);
                Ok(())
            }),
            Get(call) => respond(call, |_| self.get()),
            Unsent(call) => respond(call, |_| Ok(self.source()?.unsent())),

            Offer(call) => respond(call, |call| self.offer(call)),
            Begin(call) => respond(call, |call| self.begin(&call)),
            Take(call) => respond(call, |call| {
                self.target()?.take(&call.0);
                Ok(())
            }),
            Written(call) => respond(call, |_| Ok(self.target()?.written())),
            Lacking(call) => respond(call, |_| self.target()?.lack()),
            Finish(call) => respond(call, |_| self.target()?.finish()),
            Serve(call) => respond(call, |_| self.serve()),

            Listen(call) => respond(call, |call| self.listen(call)),
            Connect(call) => respond(call, |call| Ok(self.connect(&call.0, &call.1))),
            Flow(call) => respond(call, |call| self.flow(call)),
            Put(call) => respond(call, |call| self.put(call.0)),

            ImageId(call) => respond(call, |call| docker::image_id(&call.0)),
            SaveImage(call) => respond(call, |call| save_image(&call.0, &in_home(&call.1))),
            LoadImage(call) => respond(call, |call| {
                let file = in_home(&call.0);
                docker::run(&["load".as_ref(), "--input".as_ref(), file.as_os_str()]).map(drop)
            }),
            Discard(call) => respond(call, |call| fs::remove_file(in_home(&call.0))),
        }
    }

    fn source(&self) -> io::Result<Arc<Source>> {
        let source = locked(&self.source).clone();
        source.ok_or_else(|| io::Error::other("it is not the copy's source"))
    }

    fn target(&self) -> io::Result<Arc<Target>> {
        let target = locked(&self.target).clone();
        target.ok_or_else(|| io::Error::other("it is not a target of the copy"))
    }

    fn scan(&self, path: &OsStr) -> io::Result<Scanned> {
        let path = in_home(path);
        let root = path.canonicalize().map_err(at(&path))?;
        let scanned = scan::scan(&root)?;
        let layout = Layout::new(scanned.manifest.clone(), &root)?;
        *locked(&self.source) = Some(Arc::new(Source::of_scan(layout)));
        *locked(&self.target) = None;
        Ok(scanned)
    }

    fn get(&self) -> io::Result<ByteBuf> {
        let mut batch = vec![0; MAX_BATCH_BYTES];
        let length = self.source()?.next_batch(&mut batch);
        batch.truncate(length);
        Ok(batch.into())
    }

    fn offer(&self, offer: copy::Offer) -> io::Result<Vec<usize>> {
        *locked(&self.target) = None;
        offer.manifest.check()?;
        let place = resolve(&offer)?;
        if offer.role == Role::TargetAndSource {
            let source = self.source()?;
            let root = source.root();
            if place != root && (place.starts_with(root) || root.starts_with(&place)) {
                let cause = "one of SOURCE and DEST is inside the other there. Leave this node out with --nodes";
                return Err(io::Error::other(cause));
            }
        }
        let target = Target::new(Layout::new(offer.manifest, &place)?, offer.known)?;
        let doubts = target.doubts();
        *locked(&self.target) = Some(Arc::new(target));
        Ok(doubts)
    }

    /// A node that does not begin still passes blocks on, and must write none of them.
    fn begin(&self, call: &copy::Begin) -> io::Result<Option<Lack>> {
        let begun = self.target()?.begin(call.pass, &call.hashes);
        if !matches!(begun, Ok(Some(_))) {
            *locked(&self.target) = None;
        }
        begun
    }

    fn serve(&self) -> io::Result<()> {
        let source = Source::of_copy(self.target()?.layout.clone())?;
        *locked(&self.source) = Some(Arc::new(source));
        Ok(())
    }

    fn listen(&self, copy::Listen(key, addresses): copy::Listen) -> io::Result<Vec<u16>> {
        let (to_lanes, from_controller) = sync_channel(QUEUED_BATCHES);
        let mut round = Round {
            from_controller: Some(Mutex::new(from_controller)),
            ..Round::default()
        };
        for address in addresses {
            let incoming = round.incoming.clone();
            let at = SocketAddrV4::new(address, 0);
            let listener = Listener::open(at, key, move |number, stream| {
                locked(&incoming).insert(number, stream);
            });
            round.listeners.push(listener?);
        }
        let ports = round.listeners.iter().map(Listener::port).collect();
        *locked(&self.round) = round;
        *locked(&self.to_lanes) = Some(to_lanes);
        ports
    }

    fn connect(&self, key: &Key, links: &[copy::Link]) -> Vec<Result<(), String>> {
        thread::scope(|scope| {
            let mut calls = Vec::new();
            for link in links {
                calls.push(scope.spawn(move || self.call(key, link)));
            }
            let mut outcomes = Vec::new();
            for call in calls {
                let outcome = call.join().expect("calling does not panic");
                outcomes.push(outcome.map_err(|error| error.to_string()));
            }
            outcomes
        })
    }

    fn call(&self, key: &Key, link: &copy::Link) -> io::Result<()> {
        let stream = peer::call(Some(link.from), link.to, key, link.number)?;
        peer::give_up_after(&stream, STALLED)?;
        // A lane then takes its next batch only when its way is ready for it, and a slower way gets fewer.
        SockRef::from(&stream).set_tcp_notsent_lowat(BLOCK_BYTES as u32 / 2)?;
        locked(&self.round).outgoing.insert(link.number, stream);
        Ok(())
    }

    fn flow(&self, call: copy::Flow) -> io::Result<Vec<u32>> {
        let mut round = std::mem::take(&mut *locked(&self.round));
        let source = self.source().ok();
        let target = self.target().ok();
        let mut ready = Vec::new();
        for lane in call.lanes {
            let feed = match lane.feed {
                copy::Feed::Files => source.as_deref().map(Feed::Files),
                copy::Feed::Controller => round.from_controller.as_ref().map(Feed::Controller),
                copy::Feed::Link(number) => admitted(&round.incoming, number, call.idle_timeout)
                    .map(|stream| Feed::Peer(number, stream)),
            };
            let mut children = Vec::new();
            for number in lane.children {
                children.extend(round.outgoing.remove_entry(&number));
            }
            // Without a feed, the children's connections close, and the next round brings what they lack.
            ready.extend(feed.map(|feed| (feed, children)));
        }
        round.listeners.clear();
        let target = target.as_deref();
        thread::scope(|scope| {
            let mut running = Vec::new();
            for (feed, children) in ready {
                running.push(scope.spawn(move || lane::run(feed, children, target)));
            }
            let mut broken = Vec::new();
            for lane in running {
                broken.extend(lane.join().expect("a lane does not panic"));
            }
            Ok(broken)
        })
    }

    fn put(&self, batch: Option<ByteBuf>) -> io::Result<()> {
        let Some(batch) = batch else {
            *locked(&self.to_lanes) = None;
            return Ok(());
        };
        let to_lanes = locked(&self.to_lanes).clone();
        match to_lanes.map(|lanes| lanes.send(batch.into_vec())) {
            Some(Ok(())) => Ok(()),
            _ => Err(io::Error::other("no lane is running")),
        }
    }
}

/// The folder that the user has named may be a link, as to another disk. A link in a file's place is replaced, unless it
/// leads to the source itself.
fn resolve(offer: &copy::Offer) -> io::Result<PathBuf> {
    let place = in_home(&offer.place);
    let root = &offer.manifest.0[0];
    if let Ok(real) = place.canonicalize()
        && offer.role != Role::Fetching
        && (offer.manifest.is_folder() || manifest::version(&real.metadata()?) == root.version)
    {
        return Ok(real);
    }
    for above in place.ancestors().skip(1) {
        if let Ok(real) = above.canonicalize()
            && let Ok(rest) = place.strip_prefix(above)
            && !rest.components().any(|part| part == Component::ParentDir)
        {
            return Ok(real.join(rest));
        }
    }
    Err(at(&place)(io::ErrorKind::NotFound.into()))
}

fn admitted(
    incoming: &Mutex<HashMap<u32, TcpStream>>,
    number: u32,
    idle_timeout: Duration,
) -> Option<TcpStream> {
    let mut timeout = Timeout::after(ADMISSION_TIMEOUT);
    let stream = poll_until(&mut timeout, Duration::from_millis(1), || {
        locked(incoming).remove(&number)
    })?;
    peer::give_up_after(&stream, STALLED).ok()?;
    stream.set_read_timeout(Some(idle_timeout)).ok()?;
    Some(stream)
}

fn identify(path: &OsStr) -> Option<[u64; 2]> {
    let metadata = fs::metadata(in_home(path)).ok()?;
    Some([metadata.dev(), metadata.ino()])
}

fn save_image(image: &str, file: &Path) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file)).map_err(at(file))?;
    let words: [&OsStr; 5] = [
        "save".as_ref(),
        "--output".as_ref(),
        file.as_ref(),
        "--".as_ref(),
        image.as_ref(),
    ];
    docker::run(&words).map(drop)
}
