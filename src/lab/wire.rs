//! Carries frames between the guests' sockets and the panel.
//!
//! Each port has a reader and a writer of its own, with a queue before the writer, so a stalled guest holds up no other.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::hardware::Jack;
use super::panel::Panel;

/// Frames that may wait for one port. More are lost, as at a full receive ring.
const QUEUE: usize = 4096;
/// QEMU's stream backend puts a frame's length before it, big-endian.
const PREFIX: usize = 4;

/// A frame with its prefix, and when it is due.
type Parcel = (Instant, Arc<[u8]>);

#[derive(Clone)]
pub struct Wires {
    panel: Arc<Mutex<Panel>>,
    queues: Arc<Mutex<HashMap<Jack, SyncSender<Parcel>>>>,
}

impl Wires {
    pub fn new(panel: Panel) -> Self {
        Self {
            panel: Arc::new(Mutex::new(panel)),
            queues: Arc::default(),
        }
    }

    pub fn panel(&self) -> MutexGuard<'_, Panel> {
        self.panel.lock().expect("the panel does not panic")
    }

    /// Serves this port's socket, in the current folder, to one QEMU process after another.
    pub fn listen(&self, jack: Jack) -> io::Result<()> {
        let listener = UnixListener::bind(jack.id())?;
        let wires = self.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // Reading fails when that QEMU ends.
                if wires.attach(jack, &stream).is_ok() {
                    let _ = wires.read_frames(jack, stream);
                }
            }
        });
        Ok(())
    }

    fn attach(&self, jack: Jack, stream: &UnixStream) -> io::Result<()> {
        let stream = stream.try_clone()?;
        let (queue, parcels) = sync_channel(QUEUE);
        self.queues
            .lock()
            .expect("no holder panics")
            .insert(jack, queue);
        thread::spawn(move || write_frames(parcels, stream));
        Ok(())
    }

    fn read_frames(&self, from: Jack, stream: UnixStream) -> io::Result<()> {
        let mut stream = BufReader::with_capacity(1 << 16, stream);
        loop {
            let mut prefix = [0; PREFIX];
            stream.read_exact(&mut prefix)?;
            let mut bytes = prefix.to_vec();
            bytes.resize(PREFIX + u32::from_be_bytes(prefix) as usize, 0);
            stream.read_exact(&mut bytes[PREFIX..])?;
            let arrived = Instant::now();
            let bytes = Arc::<[u8]>::from(bytes);

            let deliveries = self.panel().forward(from, &bytes[PREFIX..]);
            let queues = self.queues.lock().expect("no holder panics");
            for (to, delay) in deliveries {
                if let Some(queue) = queues.get(&to) {
                    let _ = queue.try_send((arrived + delay, bytes.clone()));
                }
            }
        }
    }
}

/// Frames go out as they fall due, so those that wait at one sender's slow cable hold up none from another.
fn write_frames(parcels: Receiver<Parcel>, mut stream: UnixStream) -> io::Result<()> {
    let mut waiting = BTreeMap::<(Instant, u64), Arc<[u8]>>::new();
    let mut count = 0;
    loop {
        let mut pause = Duration::MAX;
        if let Some(first) = waiting.first_entry() {
            pause = first.key().0.saturating_duration_since(Instant::now());
            if pause.is_zero() {
                stream.write_all(&first.remove())?;
                continue;
            }
        }
        if waiting.len() >= QUEUE {
            thread::sleep(pause);
            continue;
        }
        match parcels.recv_timeout(pause) {
            Ok((due, bytes)) => drop(waiting.insert((due, count), bytes)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::topology::Layout;
    use crate::lab::blueprint::Blueprint;
    use crate::lab::hardware::Guest;

    fn plug_in(wires: &Wires, jack: Jack) -> UnixStream {
        let wires = wires.clone();
        let (ours, theirs) = UnixStream::pair().unwrap();
        wires.attach(jack, &theirs).unwrap();
        thread::spawn(move || wires.read_frames(jack, theirs));
        ours.set_read_timeout(Some(std::time::Duration::from_secs(60)))
            .unwrap();
        ours
    }

    #[test]
    fn a_burst_at_a_stalled_guest_is_kept_in_order_and_holds_up_no_other() {
        let ring = Blueprint::preset(3, Layout::Ring, None, None).unwrap();
        let wires = Wires::new(Panel::new(ring.hardware, &ring.cables));
        let [mut a, mut stalled, mut c, mut d] = [(0, 1), (1, 0), (2, 1), (0, 0)]
            .map(|(guest, port)| plug_in(&wires, Guest(guest).jack(port)));
        let frame = |number: u16| {
            [
                &9000u32.to_be_bytes()[..],
                &number.to_be_bytes().repeat(4500),
            ]
            .concat()
        };
        let expect = |stream: &mut UnixStream, number| {
            let mut bytes = vec![0; 9004];
            stream.read_exact(&mut bytes).unwrap();
            assert!(bytes == frame(number), "frame {number}");
        };
        (0..1000).for_each(|number| a.write_all(&frame(number)).unwrap());
        c.write_all(&frame(7)).unwrap();
        expect(&mut d, 7);
        (0..1000).for_each(|number| expect(&mut stalled, number));
    }

    #[test]
    fn a_frame_that_is_due_later_holds_up_none_that_is_due_now() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let (queue, parcels) = sync_channel(QUEUE);
        let now = Instant::now();
        for (milliseconds, byte) in [(300, 3), (0, 1), (0, 2)] {
            let due = now + Duration::from_millis(milliseconds);
            queue.send((due, Arc::from([byte]))).unwrap();
        }
        thread::spawn(move || write_frames(parcels, ours));
        let mut bytes = [0; 3];
        theirs.read_exact(&mut bytes).unwrap();
        assert_eq!(bytes, [1, 2, 3]);
    }
}
