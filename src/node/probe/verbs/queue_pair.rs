//! A reliable-connected queue pair, with its own memory and completion queue.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

use rdma_mummy_sys as sys;
use sys::{
    ibv_qp_attr_mask as Mask, ibv_qp_state as state, ibv_send_flags as Flags,
    ibv_wr_opcode as opcode,
};

use super::completion::{AWAITED, Completions, Done};
use super::device::Device;
use super::memory::{self, Memory};
use super::{blank, done, made};
use crate::node::host::rdma;
use crate::node::probe::error::Result;
use crate::node::probe::limit::Limit;
use crate::plan::probe::spec::QueuePairInfo;

const DEPTH: u32 = 128;
/// Unsignalled sends hold their places in the queue until a later one is signalled.
const SIGNAL_EVERY: u32 = 32;
const INLINE_BYTES: u32 = 64;
/// 4.096 µs × 2^16, or 268 ms, for each try.
const ACK_TIMEOUT: u8 = 16;
/// Not 7: Soft-RoCE takes that to mean for ever.
const RETRIES: u8 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Send,
    /// To the start of the peer's memory.
    Write,
    /// A write whose last byte lands last, so that the peer can poll it.
    WriteInOrder,
    /// A write that also uses up a receive, so that the peer can sleep until it comes.
    WriteAndNotify,
    /// From the start of the peer's memory.
    Read,
}

/// How packets get to the peer.
pub struct AddressVector {
    pub gid_index: u8,
    pub peer: Ipv4Addr,
    pub traffic_class: u8,
    pub service_level: u8,
}

pub struct QueuePair {
    pair: *mut sys::ibv_qp,
    completions: Completions,
    memory: Memory,
    port: u8,
    own: QueuePairInfo,
    other: QueuePairInfo,
    inline_bytes: u32,
    unsignalled: u32,
}

impl QueuePair {
    /// Opens a queue pair with `length` bytes of memory, ready to have receives posted.
    pub fn open(on: &rdma::Port, length: usize, polled: bool) -> Result<Self> {
        let device = Rc::new(Device::open(&on.device)?);
        let port = on.number;
        let mtu = device.active_mtu(port)?;
        let mut memory = Memory::register(&device, length)?;
        if polled {
            memory.add_ordered_key();
        }
        let completions = Completions::new(&device, 2 * DEPTH)?;
        // No call tells how much a card can inline, and one that is asked for more refuses.
        let (pair, inline_bytes) = match create(&device, &completions, INLINE_BYTES) {
            Ok(pair) => (pair, INLINE_BYTES),
            Err(_) => (create(&device, &completions, 0)?, 0),
        };
        let (address, rkey) = memory.remote();
        // SAFETY: the queue pair was just made.
        let number = unsafe { (*pair).qp_num };
        let psn = fastrand::u32(..1 << 24);
        let own = QueuePairInfo {
            number,
            psn,
            mtu,
            rkey,
            ordered_rkey: memory.ordered_key(),
            address,
            polled,
            soft: on.soft,
        };
        let mut this = Self {
            pair,
            completions,
            memory,
            port,
            own,
            other: own,
            inline_bytes,
            unsignalled: 0,
        };

        this.initialise()?;
        Ok(this)
    }

    fn initialise(&mut self) -> Result<()> {
        let mut attributes = moving_to(state::IBV_QPS_INIT);
        attributes.port_num = self.port;
        attributes.qp_access_flags = memory::access();
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        self.modify("initialising the queue pair", attributes, mask)
    }

    pub fn info(&self) -> QueuePairInfo {
        self.own
    }

    /// A queue pair that was opened as `polled` still sleeps unless this allows it to poll.
    pub fn allow_polling(&mut self, allowed: bool) {
        self.completions.polls = allowed && self.own.polled;
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn connect(&mut self, vector: &AddressVector, other: QueuePairInfo) -> Result<()> {
        self.other = other;
        self.make_ready_to_receive(vector)?;
        self.make_ready_to_send()
    }

    /// This is where the kernel looks up the route and the next hop's MAC address.
    fn make_ready_to_receive(&mut self, vector: &AddressVector) -> Result<()> {
        let mut attributes = moving_to(state::IBV_QPS_RTR);
        attributes.path_mtu = self.own.mtu.min(self.other.mtu);
        attributes.dest_qp_num = self.other.number;
        attributes.rq_psn = self.other.psn;
        attributes.max_dest_rd_atomic = 1;
        attributes.min_rnr_timer = 12;
        attributes.ah_attr.is_global = 1;
        attributes.ah_attr.port_num = self.port;
        attributes.ah_attr.sl = vector.service_level;
        attributes.ah_attr.grh = sys::ibv_global_route {
            dgid: sys::ibv_gid {
                raw: vector.peer.to_ipv6_mapped().octets(),
            },
            flow_label: 0,
            sgid_index: vector.gid_index,
            hop_limit: u8::MAX,
            traffic_class: vector.traffic_class,
        };
        let mask = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        let what = format!("resolving {} (queue pair to RTR)", vector.peer);
        self.modify(&what, attributes, mask)
    }

    fn make_ready_to_send(&mut self) -> Result<()> {
        let mut attributes = moving_to(state::IBV_QPS_RTS);
        attributes.timeout = ACK_TIMEOUT;
        attributes.retry_cnt = RETRIES;
        attributes.rnr_retry = RETRIES;
        attributes.sq_psn = self.own.psn;
        attributes.max_rd_atomic = 1;
        let mask = Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.modify("queue pair to RTS", attributes, mask)
    }

    fn modify(&mut self, what: &str, mut attributes: sys::ibv_qp_attr, mask: Mask) -> Result<()> {
        let mask = mask | Mask::IBV_QP_STATE;
        // SAFETY: the queue pair is alive.
        let code = unsafe { sys::ibv_modify_qp(self.pair, &mut attributes, mask.0 as i32) };
        done(what, code)
    }

    #[inline]
    pub fn receive(&mut self, into: Range<usize>) -> Result<()> {
        let mut piece = self.memory.piece(into);
        let mut request = sys::ibv_recv_wr {
            wr_id: 0,
            next: ptr::null_mut(),
            sg_list: &mut piece,
            num_sge: 1,
        };
        // SAFETY: the request is copied during the call, and names this queue pair's own memory.
        done("posting a receive", unsafe {
            sys::ibv_post_recv(self.pair, &mut request, &mut ptr::null_mut())
        })
    }

    /// Starts an operation on `local` that nobody will wait for.
    #[inline(always)]
    pub fn post(&mut self, operation: Operation, local: Range<usize>) -> Result<()> {
        let mut piece = self.memory.piece(local);
        let mut request = self.request(operation, &mut piece);
        self.unsignalled += 1;
        if self.unsignalled == SIGNAL_EVERY {
            request.send_flags |= Flags::IBV_SEND_SIGNALED.0;
            self.unsignalled = 0;
        }
        self.submit(&mut request)
    }

    /// Starts an operation `count` times, and at least once. [`Self::wait`] gives one [`Done::Awaited`] when all are done.
    #[inline]
    pub fn post_awaited(
        &mut self,
        operation: Operation,
        local: Range<usize>,
        count: usize,
    ) -> Result<()> {
        let mut piece = self.memory.piece(local);
        let mut request = self.request(operation, &mut piece);
        for _ in 1..count {
            self.submit(&mut request)?;
        }
        request.send_flags |= Flags::IBV_SEND_SIGNALED.0;
        request.wr_id = AWAITED;
        self.unsignalled = 0;
        self.submit(&mut request)
    }

    /// The request points to `piece`, which must stay where it is until the request has been submitted.
    #[inline(always)]
    fn request(&self, operation: Operation, piece: &mut sys::ibv_sge) -> sys::ibv_send_wr {
        // SAFETY: a work request is a plain structure.
        let mut request: sys::ibv_send_wr = unsafe { blank() };
        request.opcode = match operation {
            Operation::Send => opcode::IBV_WR_SEND,
            Operation::Write | Operation::WriteInOrder => opcode::IBV_WR_RDMA_WRITE,
            Operation::WriteAndNotify => opcode::IBV_WR_RDMA_WRITE_WITH_IMM,
            Operation::Read => opcode::IBV_WR_RDMA_READ,
        };
        let rkey = if operation == Operation::WriteInOrder {
            self.other.ordered_rkey
        } else {
            self.other.rkey
        };
        request.wr.rdma = sys::rdma_t {
            remote_addr: self.other.address,
            rkey,
        };
        // An empty message is not inlined: Broadcom's provider would leave out the room for one piece that its cards need.
        if operation != Operation::Read && (1..=self.inline_bytes).contains(&piece.length) {
            request.send_flags = Flags::IBV_SEND_INLINE.0;
        }
        request.num_sge = i32::from(piece.length > 0);
        request.sg_list = piece;
        request
    }

    #[inline(always)]
    fn submit(&mut self, request: &mut sys::ibv_send_wr) -> Result<()> {
        // SAFETY: the request is copied during the call, and names this queue pair's own memory.
        done("posting a send", unsafe {
            sys::ibv_post_send(self.pair, request, &mut ptr::null_mut())
        })
    }

    /// Polls until the byte at `at` is no longer `old`, and returns it.
    #[inline]
    pub fn watch(&mut self, at: usize, old: u8, limit: &Limit<'_>) -> Result<u8> {
        self.completions.spin_until(limit, || {
            let new = self.memory.peek(at);
            if new == old { None } else { Some(new) }
        })
    }

    /// Allocates, registers and releases a buffer, as a program with no registration cache does for each message.
    pub fn register_briefly(&self, length: usize) -> Result<()> {
        self.memory.another(length).map(drop)
    }

    #[inline]
    pub fn wait(&mut self, limit: &Limit<'_>) -> Result<Done> {
        self.completions.wait(limit)
    }
}

fn create(
    device: &Device,
    completions: &Completions,
    inline_bytes: u32,
) -> Result<*mut sys::ibv_qp> {
    let mut attributes = reliable(DEPTH);
    attributes.send_cq = completions.queue;
    attributes.recv_cq = completions.queue;
    attributes.cap.max_inline_data = inline_bytes;
    // SAFETY: the domain and the completion queue outlive the queue pair, which holds them.
    let pair = unsafe { sys::ibv_create_qp(device.domain, &mut attributes) };
    made("creating a queue pair", pair)
}

/// Attributes in which nothing is set but the next state.
fn moving_to(next: state::Type) -> sys::ibv_qp_attr {
    // SAFETY: the attributes are a plain structure.
    let mut attributes: sys::ibv_qp_attr = unsafe { blank() };
    attributes.qp_state = next;
    attributes
}

/// The attributes of a reliable-connected queue pair whose queues have this depth.
pub(super) fn reliable(depth: u32) -> sys::ibv_qp_init_attr {
    // SAFETY: the attributes are a plain structure.
    let mut attributes: sys::ibv_qp_init_attr = unsafe { blank() };
    attributes.qp_type = sys::ibv_qp_type::IBV_QPT_RC;
    attributes.cap = sys::ibv_qp_cap {
        max_send_wr: depth,
        max_recv_wr: depth,
        max_send_sge: 1,
        max_recv_sge: 1,
        max_inline_data: 0,
    };
    attributes
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the queue pair is alive. Its memory and completion queue are dropped after this.
        unsafe { sys::ibv_destroy_qp(self.pair) };
    }
}
