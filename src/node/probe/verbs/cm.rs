//! The rdma_cm probe: one connection, made as MPI and storage clients make theirs. It can fail
//! where plain verbs pass, since the kernel also checks the route back.

use std::ffi::CStr;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;

use rdma_mummy_sys as sys;
use socket2::SockAddr;
use sys::rdma_cm_event_type as event;

use super::queue_pair::reliable;
use super::{blank, done, made};
use crate::node::probe::end::{DataChannel, ProbeEnd};
use crate::node::probe::error::{Result, during, unsuited};
use crate::node::probe::limit::{ANSWER_TIMEOUT, Limit};
use crate::plan::probe::spec::{Endpoint, ProbeFailure, Spec};

const MISSING: &str = "rdma_cm is not available (it needs librdmacm and the rdma_ucm module)";

struct Channel(*mut sys::rdma_event_channel);

struct Id {
    id: *mut sys::rdma_cm_id,
    channel: Rc<Channel>,
}

pub struct Probe {
    /// On a server, the accepted connection.
    client: Option<Id>,
    id: Id,
    spec: Spec,
}

fn socket_address(address: Ipv4Addr, port: u16) -> SockAddr {
    SocketAddrV4::new(address, port).into()
}

fn parameters() -> sys::rdma_conn_param {
    // SAFETY: the parameters are a plain structure.
    sys::rdma_conn_param {
        responder_resources: 1,
        initiator_depth: 1,
        retry_count: 6,
        ..unsafe { blank() }
    }
}

impl Probe {
    pub fn open(spec: &Spec) -> Result<Self> {
        // SAFETY: each call gets the live channel or id made just before it, and a valid address.
        unsafe {
            let channel = made(MISSING, sys::rdma_create_event_channel());
            let channel = channel.map_err(|error| ProbeFailure::NoRdmaCm.because(error))?;
            let channel = Rc::new(Channel(channel));
            let mut id = ptr::null_mut();
            done(
                "creating an id",
                sys::rdma_create_id(
                    channel.0,
                    &mut id,
                    ptr::null_mut(),
                    sys::rdma_port_space::RDMA_PS_TCP,
                ),
            )?;
            let id = Id { id, channel };
            let address = socket_address(spec.address, 0);
            done(
                &format!("binding {}", spec.address),
                sys::rdma_bind_addr(id.id, address.as_ptr() as *mut _),
            )?;
            if spec.server {
                done("listening", sys::rdma_listen(id.id, 1))?;
            }
            Ok(Self {
                client: None,
                id,
                spec: spec.clone(),
            })
        }
    }
}

impl ProbeEnd for Probe {
    fn endpoint(&self) -> Endpoint {
        // SAFETY: the id is bound to an IPv4 address, and the source address opens `route.addr`.
        let bound = unsafe {
            (&raw const (*self.id.id).route.addr)
                .cast::<libc::sockaddr_in>()
                .read()
        };
        Endpoint::Port(u16::from_be(bound.sin_port))
    }

    fn connect(&mut self, other: Endpoint, stop: &AtomicBool) -> Result<()> {
        if self.spec.server {
            self.accept(stop)
        } else {
            self.dial(other)
        }
    }

    fn channel(&mut self) -> Option<&mut dyn DataChannel> {
        None
    }
}

impl Probe {
    fn accept(&mut self, stop: &AtomicBool) -> Result<()> {
        let limit = &Limit::lifetime(stop);
        let id = self
            .id
            .expect(event::RDMA_CM_EVENT_CONNECT_REQUEST, limit)?;
        let client = Id {
            id,
            channel: self.id.channel.clone(),
        };
        client.create_queue_pair()?;
        // SAFETY: the id came with a connection request, and has a queue pair.
        done("accepting", unsafe {
            sys::rdma_accept(client.id, &mut parameters())
        })?;
        client.expect(event::RDMA_CM_EVENT_ESTABLISHED, limit)?;
        self.client = Some(client);
        Ok(())
    }

    fn dial(&self, other: Endpoint) -> Result<()> {
        let Endpoint::Port(port) = other else {
            return Err(unsuited());
        };
        let id = &self.id;
        let limit = &Limit::for_answer(0);
        let timeout_ms = ANSWER_TIMEOUT.as_millis() as i32;
        let peer = socket_address(self.spec.peer, port);
        // SAFETY: the id is alive, and each call follows the event that the one before it raises.
        unsafe {
            done(
                "resolving the address",
                sys::rdma_resolve_addr(id.id, ptr::null_mut(), peer.as_ptr() as *mut _, timeout_ms),
            )?;
            during(
                "resolving the address",
                id.expect(event::RDMA_CM_EVENT_ADDR_RESOLVED, limit),
            )?;
            done(
                "resolving the route",
                sys::rdma_resolve_route(id.id, timeout_ms),
            )?;
            during(
                "resolving the route",
                id.expect(event::RDMA_CM_EVENT_ROUTE_RESOLVED, limit),
            )?;
            id.create_queue_pair()?;
            done("connecting", sys::rdma_connect(id.id, &mut parameters()))?;
            during(
                "connecting",
                id.expect(event::RDMA_CM_EVENT_ESTABLISHED, limit),
            )?;
        }
        Ok(())
    }
}

impl Id {
    /// Waits for the next event, which must be `wanted`, and returns the id that it is about.
    fn expect(&self, wanted: event::Type, limit: &Limit<'_>) -> Result<*mut sys::rdma_cm_id> {
        // SAFETY: the channel is alive, and the event is read before it is acknowledged.
        unsafe {
            limit.readable(BorrowedFd::borrow_raw((*self.channel.0).fd))?;
            let mut raised = ptr::null_mut();
            done(
                "reading an event",
                sys::rdma_get_cm_event(self.channel.0, &mut raised),
            )?;
            let kind = (*raised).event;
            let status = (*raised).status;
            let id = (*raised).id;
            sys::rdma_ack_cm_event(raised);
            if kind == wanted {
                return Ok(id);
            }
            let failure = if kind == event::RDMA_CM_EVENT_REJECTED {
                ProbeFailure::Rejected
            } else {
                ProbeFailure::NoAnswer
            };
            let name = CStr::from_ptr(sys::rdma_event_str(kind)).to_string_lossy();
            Err(failure.because(format!("{name} (status {status})")))
        }
    }

    fn create_queue_pair(&self) -> Result<()> {
        // SAFETY: the id is bound to a device; librdmacm supplies the domain and completion queues.
        done("creating a queue pair", unsafe {
            sys::rdma_create_qp(self.id, ptr::null_mut(), &mut reliable(1))
        })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the id is alive, and all its events have been acknowledged.
        unsafe {
            if !(*self.id).qp.is_null() {
                sys::rdma_destroy_qp(self.id);
            }
            sys::rdma_destroy_id(self.id);
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its ids held the channel, and so are gone by now.
        unsafe { sys::rdma_destroy_event_channel(self.0) };
    }
}
