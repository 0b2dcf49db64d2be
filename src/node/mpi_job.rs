//! One rank of the job that `validate --mpi` runs: a checked all-to-all.
//!
//! Open MPI's library is loaded at run time, so that neither hopring nor the nodes need a compiler for it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::time::Duration;
use std::{io, ptr, thread};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// What each rank sends to each other, and how often.
pub const BLOCK_BYTES: usize = 64 << 10;
pub const REPEATS: usize = 8;
/// Each rank prints this, then `RANK of RANKS`, once it has checked all that it received.
pub const DONE: &str = "hopring-mpi-done";
/// A rank keeps its RDMA device open this much longer, since its agent looks for that as seldom as once a second.
const HOLD_OPEN: Duration = Duration::from_millis(1200);
/// The library of Open MPI 3, 4 and 5. Its handles are the addresses of exported objects.
const LIBRARY: &str = "libmpi.so.40";

type Handle = *mut c_void;
type Init = unsafe extern "C" fn(Handle, Handle) -> c_int;
type Query = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
type AllToAll =
    unsafe extern "C" fn(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle) -> c_int;
type Finalize = unsafe extern "C" fn() -> c_int;

/// An initialised Open MPI. Its default is to abort the job on any error, so return values need no checking.
struct Mpi {
    world: Handle,
    byte_type: Handle,
    all_to_all: AllToAll,
    finalize: Finalize,
    rank: usize,
    ranks: usize,
}

impl Mpi {
    fn init() -> Result<Self, libloading::Error> {
        // SAFETY: each symbol is given the type that mpi.h declares, the library is never unloaded,
        // and `MPI_Init` comes before the other calls.
        unsafe {
            let library = ManuallyDrop::new(Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL)?);
            let world = *library.get::<Handle>(b"ompi_mpi_comm_world")?;
            let mut rank = 0;
            let mut ranks = 0;
            library.get::<Init>(b"MPI_Init")?(ptr::null_mut(), ptr::null_mut());
            library.get::<Query>(b"MPI_Comm_rank")?(world, &mut rank);
            library.get::<Query>(b"MPI_Comm_size")?(world, &mut ranks);
            Ok(Self {
                world,
                byte_type: *library.get::<Handle>(b"ompi_mpi_byte")?,
                all_to_all: *library.get::<AllToAll>(b"MPI_Alltoall")?,
                finalize: *library.get::<Finalize>(b"MPI_Finalize")?,
                rank: rank as usize,
                ranks: ranks as usize,
            })
        }
    }

    /// Sends one block to each rank, and returns the block from each.
    fn all_to_all(&self, sent: &[u8]) -> Vec<u8> {
        assert_eq!(sent.len(), self.ranks * BLOCK_BYTES);
        let mut received = vec![0; sent.len()];
        let block = BLOCK_BYTES as c_int;
        // SAFETY: both buffers hold one block for each rank.
        unsafe {
            (self.all_to_all)(
                sent.as_ptr(),
                block,
                self.byte_type,
                received.as_mut_ptr(),
                block,
                self.byte_type,
                self.world,
            );
        }
        received
    }

    fn finalize(self) {
        // SAFETY: MPI is initialised, and no call can follow this one.
        unsafe { (self.finalize)() };
    }
}

/// What one rank sends another in one repeat.
fn block(from: usize, to: usize, repeat: usize) -> Vec<u8> {
    vec![(from * 31 + to * 7 + repeat + 1) as u8; BLOCK_BYTES]
}

pub fn run() -> io::Result<()> {
    let mpi = Mpi::init().map_err(io::Error::other)?;
    let Mpi { rank, ranks, .. } = mpi;
    for repeat in 0..REPEATS {
        let mut sent = Vec::new();
        let mut expected = Vec::new();
        for peer in 0..ranks {
            sent.extend(block(rank, peer, repeat));
            expected.extend(block(peer, rank, repeat));
        }
        if mpi.all_to_all(&sent) != expected {
            return Err(io::Error::other(format!("rank {rank} received wrong data")));
        }
    }
    thread::sleep(HOLD_OPEN);
    mpi.finalize();
    println!("{DONE} {rank} of {ranks}");
    Ok(())
}
