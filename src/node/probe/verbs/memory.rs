//! A buffer that the card, and the one peer connected to it, can read and write.
//! They may do so at any time, so no Rust reference to it is ever made.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use rdma_mummy_sys as sys;

use super::device::Device;
use super::made;
use crate::node::probe::error::Result;

const PAGE_BYTES: usize = 4096;
/// `IBV_ACCESS_RELAXED_ORDERING`. Some processors' PCIe reaches only part of its speed without it.
const RELAXED_ORDERING: u32 = 1 << 20;

pub struct Memory {
    region: *mut sys::ibv_mr,
    /// The same buffer without relaxed ordering, or null.
    ordered: *mut sys::ibv_mr,
    start: *mut u8,
    layout: Layout,
    device: Rc<Device>,
}

pub fn access() -> u32 {
    use sys::ibv_access_flags as Access;
    (Access::IBV_ACCESS_LOCAL_WRITE
        | Access::IBV_ACCESS_REMOTE_WRITE
        | Access::IBV_ACCESS_REMOTE_READ)
        .0
}

impl Memory {
    pub fn register(device: &Rc<Device>, length: usize) -> Result<Self> {
        let layout =
            Layout::from_size_align(length.max(1), PAGE_BYTES).map_err(std::io::Error::other)?;
        // SAFETY: the layout's size is not zero.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        let mut memory = Self {
            region: null_mut(),
            ordered: null_mut(),
            start,
            layout,
            device: device.clone(),
        };
        // A library from before 2020 refuses the flag.
        memory.region = memory
            .new_region(access() | RELAXED_ORDERING)
            .or_else(|_| memory.new_region(access()))?;
        Ok(memory)
    }

    /// Under relaxed ordering a write's last byte may land before the others, and so is no sign that they have.
    /// This gives the peer a second key, under which it is. Where no more memory may be locked, the first must do.
    pub fn add_ordered_key(&mut self) {
        if self.ordered.is_null() {
            self.ordered = self.new_region(access()).unwrap_or(null_mut());
        }
    }

    fn new_region(&self, access: u32) -> Result<*mut sys::ibv_mr> {
        // SAFETY: the buffer is freed only after its regions are deregistered.
        let region = unsafe {
            sys::ibv_reg_mr(
                self.device.domain,
                self.start.cast(),
                self.layout.size(),
                access as i32,
            )
        };
        made("registering memory", region)
    }

    #[inline]
    fn at(&self, range: Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.layout.size());
        self.start.wrapping_add(range.start)
    }

    #[inline]
    pub fn write(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the range is within the buffer, which `bytes` cannot be a part of.
        unsafe {
            self.at(at..at + bytes.len())
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    pub fn read<const LENGTH: usize>(&self, at: usize) -> [u8; LENGTH] {
        std::array::from_fn(|offset| self.peek(at + offset))
    }

    /// One byte, which the peer may be writing at this moment.
    #[inline]
    pub fn peek(&self, at: usize) -> u8 {
        // SAFETY: the byte is within the buffer; the read is volatile because the card writes it.
        unsafe { self.at(at..at + 1).read_volatile() }
    }

    /// Another buffer in the same domain.
    pub fn another(&self, length: usize) -> Result<Self> {
        Self::register(&self.device, length)
    }

    #[inline]
    pub fn piece(&self, range: Range<usize>) -> sys::ibv_sge {
        sys::ibv_sge {
            length: range.len() as u32,
            addr: self.at(range) as u64,
            // SAFETY: the region is registered.
            lkey: unsafe { (*self.region).lkey },
        }
    }

    /// The address and key by which the peer reaches the buffer's start.
    pub fn remote(&self) -> (u64, u32) {
        // SAFETY: the region is registered.
        (self.start as u64, unsafe { (*self.region).rkey })
    }

    pub fn ordered_key(&self) -> u32 {
        let region = if self.ordered.is_null() {
            self.region
        } else {
            self.ordered
        };
        // SAFETY: the region is registered.
        unsafe { (*region).rkey }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: each region is null or registered, and the queue pair that used it is destroyed first.
        unsafe {
            for region in [self.ordered, self.region] {
                if !region.is_null() {
                    sys::ibv_dereg_mr(region);
                }
            }
            alloc::dealloc(self.start, self.layout);
        }
    }
}
