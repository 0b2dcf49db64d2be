//! An open RDMA device and its protection domain.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, Weak};

use rdma_mummy_sys as sys;

use super::{blank, done, made};
use crate::node::probe::error::Result;
use crate::plan::probe::spec::ProbeFailure;

/// Opening a device is the slowest part of a probe, so probes that overlap share one context.
/// It is not kept beyond them: a device that is open cannot be removed or reloaded.
static CONTEXTS: Mutex<BTreeMap<String, Weak<Context>>> = Mutex::new(BTreeMap::new());

struct Context(*mut sys::ibv_context);

// SAFETY: libibverbs allows a context to be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as above, and from several at once.
unsafe impl Sync for Context {}

/// Each probe has a domain of its own, so that no peer can reach another probe's memory.
pub struct Device {
    pub context: *mut sys::ibv_context,
    pub(super) domain: *mut sys::ibv_pd,
    _shared: Arc<Context>,
}

impl Device {
    pub fn open(name: &str) -> Result<Self> {
        let mut contexts = CONTEXTS.lock().expect("no holder panics");
        let shared = match contexts.get(name).and_then(Weak::upgrade) {
            Some(open) => open,
            None => Arc::new(Context(open_context(name)?)),
        };
        contexts.insert(name.to_owned(), Arc::downgrade(&shared));
        // SAFETY: the context is open.
        let domain = made("allocating a protection domain", unsafe {
            sys::ibv_alloc_pd(shared.0)
        })?;
        Ok(Self {
            context: shared.0,
            domain,
            _shared: shared,
        })
    }

    /// The port's active MTU, as an `ibv_mtu`.
    pub fn active_mtu(&self, port: u8) -> Result<u32> {
        // SAFETY: the context is open, and the attributes are a plain structure for it to fill.
        unsafe {
            let mut attributes: sys::ibv_port_attr = blank();
            done(
                "querying the port",
                sys::ibv_query_port(self.context, port, &mut attributes),
            )?;
            Ok(attributes.active_mtu)
        }
    }
}

fn open_context(name: &str) -> Result<*mut sys::ibv_context> {
    let mut count = 0;
    // SAFETY: the list holds `count` devices with NUL-terminated names until it is freed, and an
    // open context does not depend on it.
    unsafe {
        let list = made(
            "listing RDMA devices (is libibverbs installed?)",
            sys::ibv_get_device_list(&mut count),
        )?;
        let devices = std::slice::from_raw_parts(list, count as usize);
        let named = devices.iter().find(|device| {
            CStr::from_ptr(sys::ibv_get_device_name(**device)).to_bytes() == name.as_bytes()
        });
        let context = match named {
            Some(device) => made(&format!("opening {name}"), sys::ibv_open_device(*device)),
            None => Err(ProbeFailure::NoRdmaDevice.because(format!(
                "libibverbs does not list {name}: its provider (ibverbs-providers) or its node in /dev/infiniband is missing"
            ))),
        };
        sys::ibv_free_device_list(list);
        context
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: whatever was made in the domain held the device, and so is gone by now.
        unsafe { sys::ibv_dealloc_pd(self.domain) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every device that used the context held it.
        unsafe { sys::ibv_close_device(self.0) };
    }
}
