//! Rules in an mlx5 card's RDMA transmit table, through libmlx5. The types are those of rdma-core's `mlx5dv.h`, and
//! the card's own layouts those of the kernel's `mlx5_ifc.h`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::ManuallyDrop;
use std::net::Ipv4Addr;

use libloading::Library;
use rdma_mummy_sys as sys;

use crate::node::probe::verbs::device::Device;
use crate::plan::tag::{self, Tag};

const LIBRARY: &str = "libmlx5.so.1";
const NORMAL_FLOW: u32 = 0;
const RDMA_TX_TABLE: u32 = 4;
const HAS_TABLE_TYPE: u64 = 1;
const OUTER_HEADERS: u8 = 1;
const FLOW_ACTION: u32 = 3;

/// The first six parts of `fte_match_param`, which every kernel with this table takes.
const MATCH_BYTES: usize = 384;
/// In its first part, `fte_match_set_lyr_2_4`.
const ETHERTYPE_AT: usize = 6;
const DESTINATION_AT: usize = 60;

/// In `set_action_in`.
const SET: u32 = 1;
const OUTER_ETHERTYPE: u32 = 3;

/// `mlx5dv_flow_match_parameters`.
#[repr(C)]
struct Match {
    size: usize,
    bytes: [u8; MATCH_BYTES],
}

impl Match {
    fn new(ethertype: u16, destination: Ipv4Addr) -> Self {
        let mut bytes = [0; MATCH_BYTES];
        bytes[ETHERTYPE_AT..][..2].copy_from_slice(&ethertype.to_be_bytes());
        bytes[DESTINATION_AT..][..4].copy_from_slice(&destination.octets());
        let size = MATCH_BYTES;
        Self { size, bytes }
    }
}

/// `mlx5dv_flow_matcher_attr`.
#[repr(C)]
struct MatcherAttributes {
    kind: u32,
    flags: u32,
    priority: u16,
    criteria: u8,
    mask: *mut Match,
    present: u64,
    table: u32,
}

/// `mlx5dv_flow_action_attr`.
#[repr(C)]
struct ActionAttributes {
    kind: u32,
    action: *mut sys::ibv_flow_action,
}

type Context = *mut sys::ibv_context;
type Matcher = *mut c_void;
type CreateMatcher = unsafe extern "C" fn(Context, *mut MatcherAttributes) -> Matcher;
type DestroyMatcher = unsafe extern "C" fn(Matcher) -> c_int;
type ModifyHeader =
    unsafe extern "C" fn(Context, usize, *mut u64, u32) -> *mut sys::ibv_flow_action;
type CreateFlow =
    unsafe extern "C" fn(Matcher, *mut Match, usize, *mut ActionAttributes) -> *mut sys::ibv_flow;

const CREATE_MATCHER: &str = "mlx5dv_create_flow_matcher";
const DESTROY_MATCHER: &str = "mlx5dv_destroy_flow_matcher";
const MODIFY_HEADER: &str = "mlx5dv_create_flow_action_modify_header";
const CREATE_FLOW: &str = "mlx5dv_create_flow";

/// A device's rules. Dropping this removes them.
pub struct Rules {
    flows: Vec<*mut sys::ibv_flow>,
    actions: Vec<*mut sys::ibv_flow_action>,
    matcher: Matcher,
    destroy_matcher: DestroyMatcher,
    device: Device,
    /// It is never unloaded, since libibverbs keeps pointers into it.
    library: ManuallyDrop<Library>,
}

impl Rules {
    /// Makes all the rules or none. The error names the call that failed.
    pub fn add(device: &str, tags: &[Tag]) -> Result<Self, String> {
        // SAFETY: libmlx5's initialiser only registers it with libibverbs.
        let library = unsafe { Library::new(LIBRARY) }
            .map_err(|error| format!("loading {LIBRARY} failed: {error}"))?;
        let library = ManuallyDrop::new(library);
        let device = Device::open(device).map_err(|error| error.to_string())?;
        let mut mask = Match::new(u16::MAX, Ipv4Addr::BROADCAST);
        let mut attributes = MatcherAttributes {
            kind: NORMAL_FLOW,
            flags: 0,
            priority: 0,
            criteria: OUTER_HEADERS,
            mask: &mut mask,
            present: HAS_TABLE_TYPE,
            table: RDMA_TX_TABLE,
        };
        // SAFETY: the functions have these types, the context is open, and the mask outlives the call.
        let (matcher, destroy_matcher) = unsafe {
            let destroy: DestroyMatcher = function(&library, DESTROY_MATCHER)?;
            let create: CreateMatcher = function(&library, CREATE_MATCHER)?;
            let matcher = made(CREATE_MATCHER, create(device.context, &mut attributes))?;
            (matcher, destroy)
        };
        let mut rules = Self {
            flows: Vec::new(),
            actions: Vec::new(),
            matcher,
            destroy_matcher,
            device,
            library,
        };
        for tag in tags {
            rules.add_one(*tag)?;
        }
        Ok(rules)
    }

    fn add_one(&mut self, tag: Tag) -> Result<(), String> {
        let mut edit = set_ethertype(tag::ethertype(tag.relays));
        let mut value = Match::new(tag::IPV4, tag.to);
        // SAFETY: the functions have these types, the context and the matcher are alive, and each size is its buffer's.
        unsafe {
            let modify: ModifyHeader = function(&self.library, MODIFY_HEADER)?;
            let create: CreateFlow = function(&self.library, CREATE_FLOW)?;
            let action = modify(
                self.device.context,
                size_of_val(&edit),
                &mut edit,
                RDMA_TX_TABLE,
            );
            self.actions.push(made(MODIFY_HEADER, action)?);
            let kind = FLOW_ACTION;
            let flow = create(
                self.matcher,
                &mut value,
                1,
                &mut ActionAttributes { kind, action },
            );
            self.flows.push(made(CREATE_FLOW, flow)?);
        }
        Ok(())
    }
}

impl Drop for Rules {
    fn drop(&mut self) {
        // SAFETY: each was made once and is destroyed once, before what it uses. The device is closed afterwards.
        unsafe {
            for flow in &self.flows {
                sys::ibv_destroy_flow(*flow);
            }
            for action in &self.actions {
                sys::ibv_destroy_flow_action(*action);
            }
            (self.destroy_matcher)(self.matcher);
        }
    }
}

/// Two big-endian words: the action's type, its field and the field's bits, and then the value.
fn set_ethertype(ethertype: u16) -> u64 {
    let head = SET << 28 | OUTER_ETHERTYPE << 16 | u16::BITS;
    (u64::from(head) << 32 | u64::from(ethertype)).to_be()
}

/// # Safety
/// `F` must be the function's type, and must not be called once the library has gone.
unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: as the caller promises.
    match unsafe { library.get::<F>(name.as_bytes()) } {
        Ok(function) => Ok(*function),
        Err(_) => Err(format!("{LIBRARY} has no {name}")),
    }
}

/// The result of a call that returns null and sets `errno`.
fn made<T>(call: &str, object: *mut T) -> Result<*mut T, String> {
    if object.is_null() {
        return Err(format!("{call} failed: {}", io::Error::last_os_error()));
    }
    Ok(object)
}
