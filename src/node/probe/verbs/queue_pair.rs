//! A reliable-connected queue pair, with its own memory and completion queue.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

use rdma_mummy_sys as sys;
use sys::{ibv_qp_attr_mask as Mask, ibv_qp_state as state, ibv_send_flags as Flags, ibv_wr_opcode as opcode};

use super::completion::{AWAITED, Completions, Done};
use super::device::Device;
use super::memory::{self, Memory};
use super::{blank, done, made};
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
    pub fn open(device: &str, port: u8, length: usize, polled: bool) -> Result<Self> {
        let device = Rc::new(Device::open(device)?);
        let mtu = device.active_mtu(port)?;
        let memory = Memory::register(&device, length)?;
        let completions = Completions::new(&device, 2 * DEPTH)?;
        let mut attributes = reliable(DEPTH);
        (attributes.send_cq, attributes.recv_cq) = (completions.queue, completions.queue);
        let mut create = |inline_bytes| {
            attributes.cap.max_inline_data = inline_bytes;
            // SAFETY: the domain and the completion queue outlive the queue pair, which holds them.
            let pair = unsafe { sys::ibv_create_qp(device.domain, &mut attributes) };
            made("creating a queue pair", pair).map(|pair| (pair, inline_bytes))
        };
        // No call tells how much a card can inline, and one that is asked for more refuses.
        let (pair, inline_bytes) = create(INLINE_BYTES).or_else(|_| create(0))?;
        let (address, rkey) = memory.remote();
        // SAFETY: the queue pair was just made.
        let number = unsafe { (*pair).qp_num };
        let own = QueuePairInfo { number, psn: fastrand::u32(..1 << 24), mtu, rkey, address, polled };
        let mut this = Self { pair, completions, memory, port, own, other: own, inline_bytes, unsignalled: 0 };

        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        this.modify("initialising the queue pair", state::IBV_QPS_INIT, mask, |attributes| {
            attributes.port_num = port;
            attributes.qp_access_flags = memory::access();
        })?;
        Ok(this)
    }

    pub fn info(&self) -> QueuePairInfo {
        self.own
    }

    /// One that was opened as `polled` still sleeps unless this allows it to poll.
    pub fn allow_polling(&mut self, allowed: bool) {
        self.completions.polls = allowed && self.own.polled;
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn connect(&mut self, vector: &AddressVector, other: QueuePairInfo) -> Result<()> {
        self.other = other;
        let (own, port) = (self.own, self.port);
        let mask = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN | Mask::IBV_QP_RQ_PSN;
        let mask = mask | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER;
        // This is where the kernel looks up the route and the next hop's MAC address.
        self.modify(
            &format!("resolving {} (queue pair to RTR)", vector.peer),
            state::IBV_QPS_RTR,
            mask,
            |attributes| {
                attributes.path_mtu = own.mtu.min(other.mtu);
                (attributes.dest_qp_num, attributes.rq_psn) = (other.number, other.psn);
                (attributes.max_dest_rd_atomic, attributes.min_rnr_timer) = (1, 12);
                let handle = &mut attributes.ah_attr;
                (handle.is_global, handle.port_num, handle.sl) = (1, port, vector.service_level);
                handle.grh = sys::ibv_global_route {
                    dgid: sys::ibv_gid { raw: vector.peer.to_ipv6_mapped().octets() },
                    flow_label: 0,
                    sgid_index: vector.gid_index,
                    hop_limit: u8::MAX,
                    traffic_class: vector.traffic_class,
                };
            },
        )?;
        let mask = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY | Mask::IBV_QP_SQ_PSN;
        self.modify("queue pair to RTS", state::IBV_QPS_RTS, mask | Mask::IBV_QP_MAX_QP_RD_ATOMIC, |attributes| {
            (attributes.timeout, attributes.retry_cnt, attributes.rnr_retry) = (ACK_TIMEOUT, RETRIES, RETRIES);
            (attributes.sq_psn, attributes.max_rd_atomic) = (own.psn, 1);
        })
    }

    fn modify(
        &mut self,
        what: &str,
        to: state::Type,
        mask: Mask,
        fill: impl FnOnce(&mut sys::ibv_qp_attr),
    ) -> Result<()> {
        // SAFETY: the attributes are a plain structure.
        let mut attributes: sys::ibv_qp_attr = unsafe { blank() };
        attributes.qp_state = to;
        fill(&mut attributes);
        // SAFETY: the queue pair is alive.
        done(what, unsafe { sys::ibv_modify_qp(self.pair, &mut attributes, (mask | Mask::IBV_QP_STATE).0 as i32) })
    }

    pub fn receive(&mut self, into: Range<usize>) -> Result<()> {
        let mut piece = self.memory.piece(into);
        let mut request = sys::ibv_recv_wr { wr_id: 0, next: ptr::null_mut(), sg_list: &mut piece, num_sge: 1 };
        // SAFETY: the request is copied during the call, and names this queue pair's own memory.
        done("posting a receive", unsafe { sys::ibv_post_recv(self.pair, &mut request, &mut ptr::null_mut()) })
    }

    /// Starts an operation on `local`. If `awaited`, [`Self::wait`] gives [`Done::Awaited`] for it.
    pub fn post(&mut self, operation: Operation, local: Range<usize>, awaited: bool) -> Result<()> {
        let mut piece = self.memory.piece(local);
        // SAFETY: a work request is a plain structure.
        let mut request: sys::ibv_send_wr = unsafe { blank() };
        (request.num_sge, request.sg_list) = (i32::from(piece.length > 0), &mut piece);
        request.wr.rdma = sys::rdma_t { remote_addr: self.other.address, rkey: self.other.rkey };
        request.opcode = match operation {
            Operation::Send => opcode::IBV_WR_SEND,
            Operation::Write => opcode::IBV_WR_RDMA_WRITE,
            Operation::WriteAndNotify => opcode::IBV_WR_RDMA_WRITE_WITH_IMM,
            Operation::Read => opcode::IBV_WR_RDMA_READ,
        };
        if operation != Operation::Read && self.inline_bytes > 0 && piece.length <= self.inline_bytes {
            request.send_flags |= Flags::IBV_SEND_INLINE.0;
        }
        self.unsignalled += 1;
        if awaited || self.unsignalled == SIGNAL_EVERY {
            request.send_flags |= Flags::IBV_SEND_SIGNALED.0;
            request.wr_id = if awaited { AWAITED } else { 0 };
            self.unsignalled = 0;
        }
        // SAFETY: the request is copied during the call, and names this queue pair's own memory.
        done("posting a send", unsafe { sys::ibv_post_send(self.pair, &mut request, &mut ptr::null_mut()) })
    }

    /// Polls until the byte at `at` is no longer `old`, and returns it.
    pub fn watch(&mut self, at: usize, old: u8, limit: &Limit<'_>) -> Result<u8> {
        self.completions.spin_until(limit, || self.memory.peek(at) != old)?;
        Ok(self.memory.peek(at))
    }

    /// Allocates, registers and releases a buffer, as a program with no registration cache does for each message.
    pub fn register_briefly(&self, length: usize) -> Result<()> {
        self.memory.another(length).map(drop)
    }

    pub fn wait(&mut self, limit: &Limit<'_>) -> Result<Done> {
        self.completions.wait(limit)
    }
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
