//! One rank of the job that `validate --mpi` runs: a checked all-to-all.
//!
//! Open MPI's library is loaded at run time, so that neither hopring nor the nodes need a compiler for it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{io, ptr};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::record::mpi_trial::{BLOCK_BYTES, DONE, REPEATS};

/// The library of Open MPI 3, 4 and 5. Its handles are the addresses of exported objects.
const LIBRARY: &str = "libmpi.so.40";

type Handle = *mut c_void;
type Query = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
type AllToAll =
    unsafe extern "C" fn(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle) -> c_int;

fn byte(from: usize, to: usize, repeat: usize) -> u8 {
    (from * 31 + to * 7 + repeat + 1) as u8
}

/// MPI's default is to abort the job on any error, so its return values need no checking.
pub fn run() -> io::Result<()> {
    // SAFETY: each symbol is given the type that mpi.h declares, the calls come in the order that
    // MPI asks for, and both buffers hold one block for each rank.
    unsafe {
        let library = std::mem::ManuallyDrop::new(
            Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL).map_err(io::Error::other)?,
        );
        macro_rules! symbol {
            ($name:literal as $kind:ty) => {
                *library.get::<$kind>($name).map_err(io::Error::other)?
            };
        }
        let (world, bytes) = (
            symbol!(b"ompi_mpi_comm_world" as Handle),
            symbol!(b"ompi_mpi_byte" as Handle),
        );
        let (mut rank, mut ranks) = (0, 0);
        symbol!(b"MPI_Init" as unsafe extern "C" fn(Handle, Handle) -> c_int)(
            ptr::null_mut(),
            ptr::null_mut(),
        );
        symbol!(b"MPI_Comm_rank" as Query)(world, &mut rank);
        symbol!(b"MPI_Comm_size" as Query)(world, &mut ranks);
        let (rank, ranks, block) = (rank as usize, ranks as usize, BLOCK_BYTES as c_int);
        for repeat in 0..REPEATS {
            let blocks = |of: &dyn Fn(usize) -> u8| {
                (0..ranks)
                    .map(|peer| vec![of(peer); BLOCK_BYTES])
                    .collect::<Vec<_>>()
                    .concat()
            };
            let (sent, mut received) = (blocks(&|peer| byte(rank, peer, repeat)), blocks(&|_| 0));
            symbol!(b"MPI_Alltoall" as AllToAll)(
                sent.as_ptr(),
                block,
                bytes,
                received.as_mut_ptr(),
                block,
                bytes,
                world,
            );
            if received != blocks(&|peer| byte(peer, rank, repeat)) {
                return Err(io::Error::other(format!("rank {rank} received wrong data")));
            }
        }
        symbol!(b"MPI_Finalize" as unsafe extern "C" fn() -> c_int)();
        println!("{DONE} {rank} of {ranks}");
    }
    Ok(())
}
