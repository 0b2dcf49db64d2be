//! A completion queue, waited on by polling or by sleeping on its channel.

use std::os::fd::BorrowedFd;
use std::ptr;
use std::rc::Rc;

use rdma_mummy_sys as sys;
use sys::ibv_wc_status as status;

use super::device::Device;
use super::{blank, done, made};
use crate::node::probe::error::{ProbeError, Result};
use crate::node::probe::limit::Limit;
use crate::plan::probe::spec::ProbeFailure;

/// The work request id of an operation that the caller waits for.
pub const AWAITED: u64 = 1;
/// Reading the clock costs about as much as a poll, so it is read only this often.
const POLLS_PER_CHECK: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// A message of this length arrived.
    Received(usize),
    Awaited,
    /// A send that was signalled only to free the queue.
    Sent,
}

pub struct Completions {
    pub(super) queue: *mut sys::ibv_cq,
    channel: *mut sys::ibv_comp_channel,
    /// Waits poll and do not sleep. The channel costs nothing then, as the queue is not armed.
    pub(super) polls: bool,
    armed: bool,
    _device: Rc<Device>,
}

impl Completions {
    pub fn new(device: &Rc<Device>, depth: u32) -> Result<Self> {
        let mut this = Self {
            queue: ptr::null_mut(),
            channel: ptr::null_mut(),
            polls: false,
            armed: false,
            _device: device.clone(),
        };
        // SAFETY: the context is open, and the channel is its own.
        unsafe {
            this.channel = made(
                "creating a completion channel",
                sys::ibv_create_comp_channel(device.context),
            )?;
            let queue = sys::ibv_create_cq(
                device.context,
                depth as i32,
                ptr::null_mut(),
                this.channel,
                0,
            );
            this.queue = made("creating a completion queue", queue)?;
        }
        Ok(this)
    }

    #[inline]
    pub fn wait(&mut self, limit: &Limit<'_>) -> Result<Done> {
        let mut polls = 0u32;
        loop {
            if let Some(done) = self.poll()? {
                return Ok(done);
            }
            if !self.polls {
                self.sleep(limit)?;
            } else if polls % POLLS_PER_CHECK == POLLS_PER_CHECK - 1 {
                limit.check()?;
            }
            polls = polls.wrapping_add(1);
        }
    }

    /// Polls until `look` finds something, for what raises no completion on this side.
    #[inline]
    pub fn spin_until<T>(&mut self, limit: &Limit<'_>, look: impl Fn() -> Option<T>) -> Result<T> {
        loop {
            // This frees the places of sends that have completed, and shows if one failed.
            self.poll()?;
            for _ in 0..POLLS_PER_CHECK * POLLS_PER_CHECK {
                if let Some(found) = look() {
                    return Ok(found);
                }
            }
            limit.check()?;
        }
    }

    /// Arms the queue or, once it is armed and has been found empty again, waits for its event.
    fn sleep(&mut self, limit: &Limit<'_>) -> Result<()> {
        // SAFETY: the queue and its channel are alive; every event taken is acknowledged at once.
        unsafe {
            if self.armed {
                limit.readable(BorrowedFd::borrow_raw((*self.channel).fd))?;
                let mut queue = ptr::null_mut();
                let mut context = ptr::null_mut();
                done(
                    "taking a completion event",
                    sys::ibv_get_cq_event(self.channel, &mut queue, &mut context),
                )?;
                sys::ibv_ack_cq_events(queue, 1);
            } else {
                done(
                    "arming the completion queue",
                    sys::ibv_req_notify_cq(self.queue, 0),
                )?;
            }
        }
        self.armed = !self.armed;
        Ok(())
    }

    #[inline(always)]
    fn poll(&mut self) -> Result<Option<Done>> {
        // SAFETY: a work completion is a plain structure.
        let mut work: sys::ibv_wc = unsafe { blank() };
        // SAFETY: the queue is alive, and there is room for the one completion asked for.
        match unsafe { sys::ibv_poll_cq(self.queue, 1, &mut work) } {
            0 => Ok(None),
            ..0 => Err(ProbeFailure::Other.because("polling the completion queue failed")),
            _ if work.status != status::IBV_WC_SUCCESS => Err(failure(work.status)),
            // Every kind of receive has this bit.
            _ if work.opcode & sys::ibv_wc_opcode::IBV_WC_RECV != 0 => {
                Ok(Some(Done::Received(work.byte_len as usize)))
            }
            _ if work.wr_id == AWAITED => Ok(Some(Done::Awaited)),
            _ => Ok(Some(Done::Sent)),
        }
    }
}

#[cold]
fn failure(code: status::Type) -> ProbeError {
    use ProbeFailure::{NoAnswer, Other, Rejected};
    let (failure, meaning) = match code {
        status::IBV_WC_RETRY_EXC_ERR => (NoAnswer, "no answer after every retry"),
        status::IBV_WC_RNR_RETRY_EXC_ERR => (Rejected, "the peer was not ready to receive"),
        status::IBV_WC_WR_FLUSH_ERR => (Other, "the connection broke; a packet could not be sent"),
        status::IBV_WC_LOC_QP_OP_ERR => (Other, "a packet could not be sent"),
        status::IBV_WC_REM_INV_REQ_ERR => (
            Rejected,
            "the peer rejected the request, as it does when MTUs differ",
        ),
        status::IBV_WC_REM_ACCESS_ERR => (Rejected, "the peer refused access to its memory"),
        _ => (Other, "the operation failed"),
    };
    failure.because(format!("{meaning} (completion status {code})"))
}

impl Drop for Completions {
    fn drop(&mut self) {
        // SAFETY: each is null or alive, and the queue pair that used them is destroyed first.
        unsafe {
            if !self.queue.is_null() {
                sys::ibv_destroy_cq(self.queue);
            }
            if !self.channel.is_null() {
                sys::ibv_destroy_comp_channel(self.channel);
            }
        }
    }
}
