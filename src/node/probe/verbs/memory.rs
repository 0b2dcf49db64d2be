//! A buffer that the card, and the one peer connected to it, can read and write.

use std::ops::Range;
use std::rc::Rc;

use rdma_mummy_sys as sys;

use super::device::Device;
use super::made;
use crate::node::probe::error::Result;

pub struct Memory {
    region: *mut sys::ibv_mr,
    bytes: Vec<u8>,
    device: Rc<Device>,
}

pub fn access() -> u32 {
    use sys::ibv_access_flags as Access;
    (Access::IBV_ACCESS_LOCAL_WRITE | Access::IBV_ACCESS_REMOTE_WRITE | Access::IBV_ACCESS_REMOTE_READ).0
}

impl Memory {
    pub fn register(device: &Rc<Device>, length: usize) -> Result<Self> {
        let mut bytes = vec![0; length];
        // SAFETY: the buffer is never resized, and is freed only after the region is deregistered.
        let region = unsafe { sys::ibv_reg_mr(device.domain, bytes.as_mut_ptr().cast(), length, access() as i32) };
        Ok(Self { region: made("registering memory", region)?, bytes, device: device.clone() })
    }

    /// For use only while no operation on these bytes is in flight.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// One byte, which the peer may be writing at this moment.
    pub fn peek(&self, at: usize) -> u8 {
        // SAFETY: the byte is within the buffer; the read is volatile because the card writes it.
        unsafe { std::ptr::read_volatile(&self.bytes[at]) }
    }

    /// Another buffer in the same domain.
    pub fn another(&self, length: usize) -> Result<Self> {
        Self::register(&self.device, length)
    }

    pub fn piece(&self, range: Range<usize>) -> sys::ibv_sge {
        let bytes = &self.bytes[range];
        // SAFETY: the region is registered.
        sys::ibv_sge { addr: bytes.as_ptr() as u64, length: bytes.len() as u32, lkey: unsafe { (*self.region).lkey } }
    }

    /// The address and key by which the peer reaches the buffer's start.
    pub fn remote(&self) -> (u64, u32) {
        // SAFETY: the region is registered.
        (self.bytes.as_ptr() as u64, unsafe { (*self.region).rkey })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the region is registered, and the queue pair that used it is destroyed first.
        unsafe { sys::ibv_dereg_mr(self.region) };
    }
}
