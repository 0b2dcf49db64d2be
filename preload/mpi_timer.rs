//! A library that `hopring bench` preloads into MPI ranks. It adds up the time that a rank spends starting and ending MPI,
//! and the time that it spends in MPI's communication, and writes both to a file when MPI ends. It leaves the second out if
//! several threads have called MPI.
//!
//! `build.rs` compiles it, and hopring carries it. It passes every call on unchanged, and knows none of MPI's types: each
//! argument is an integer or a pointer, and so takes one register or stack slot.
#![no_std]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

const FILE_VARIABLE: &CStr = c"HOPRING_MPI_TIMES";
const OPEN_MPI: &CStr = c"libmpi.so.40";
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const CLOCK_MONOTONIC: c_int = 1;
const O_WRONLY_CREAT: c_int = 1 | 0o100;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(file: c_int, bytes: *const c_void, length: usize) -> isize;
    fn close(file: c_int) -> c_int;
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Library, usize, &mut Search) -> c_int,
        search: &mut Search,
    ) -> c_int;
    safe fn pthread_self() -> usize;
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// The thread that started MPI. Only its calls are timed, since another's wait need not hold the rank up.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static HAS_OTHER_THREADS: AtomicBool = AtomicBool::new(false);
/// How many of its calls are under way. They nest, as `MPI_Send` may call `PMPI_Send`.
static CALLS: AtomicU64 = AtomicU64::new(0);
static FIRST_CALL_BEGAN: AtomicU64 = AtomicU64::new(0);
static SETTING_UP: AtomicU64 = AtomicU64::new(0);
static COMMUNICATING: AtomicU64 = AtomicU64::new(0);

fn nanoseconds() -> u64 {
    let mut time = [0; 2];
    // SAFETY: on 64-bit Linux a timespec is two such numbers.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

fn is_main_thread() -> bool {
    MAIN_THREAD.load(Relaxed) == pthread_self()
}

fn enter() {
    if MAIN_THREAD.load(Relaxed) == 0 {
        MAIN_THREAD.store(pthread_self(), Relaxed);
    }
    if !is_main_thread() {
        return HAS_OTHER_THREADS.store(true, Relaxed);
    }
    let calls = CALLS.load(Relaxed);
    CALLS.store(calls + 1, Relaxed);
    if calls == 0 {
        FIRST_CALL_BEGAN.store(nanoseconds(), Relaxed);
    }
}

fn leave(total: &AtomicU64) {
    if !is_main_thread() {
        return;
    }
    let calls = CALLS.load(Relaxed) - 1;
    CALLS.store(calls, Relaxed);
    if calls == 0 {
        let spent = nanoseconds() - FIRST_CALL_BEGAN.load(Relaxed);
        total.store(total.load(Relaxed) + spent, Relaxed);
    }
}

fn leave_communication() {
    leave(&COMMUNICATING);
}

fn leave_start() {
    leave(&SETTING_UP);
}

fn leave_end() {
    leave(&SETTING_UP);
    let totals = [SETTING_UP.load(Relaxed), COMMUNICATING.load(Relaxed)];
    let known = if HAS_OTHER_THREADS.load(Relaxed) {
        1
    } else {
        2
    };
    // SAFETY: both strings end in NUL, and the length is within `totals`.
    unsafe {
        let path = getenv(FILE_VARIABLE.as_ptr());
        if path.is_null() {
            return;
        }
        let file = open(path, O_WRONLY_CREAT, 0o600);
        write(file, totals.as_ptr().cast(), known * size_of::<u64>());
        close(file);
    }
}

/// The start of a `dl_phdr_info`.
#[repr(C)]
struct Library {
    address: usize,
    name: *const c_char,
}

#[repr(C)]
struct Search {
    name: *const c_char,
    ours: *mut c_void,
    found: *mut c_void,
}

/// Returns 1 if the library is loaded, and has or needs one that has the function.
extern "C" fn look_in(library: &Library, _: usize, search: &mut Search) -> c_int {
    // SAFETY: both strings end in NUL.
    unsafe {
        let handle = dlopen(library.name, RTLD_LAZY_NOLOAD);
        if !handle.is_null() {
            search.found = dlsym(handle, search.name);
        }
    }
    c_int::from(!search.found.is_null() && search.found != search.ours)
}

/// The function that a call to `ours` would have reached without this library. `name` ends in NUL.
fn original(name: &str, ours: *mut c_void) -> *mut c_void {
    let name = name.as_ptr().cast();
    // SAFETY: the string ends in NUL.
    let next = unsafe { dlsym(RTLD_NEXT, name) };
    if !next.is_null() {
        return next;
    }
    // Python loads a module's libraries where that search does not see them.
    let mut search = Search {
        name,
        ours,
        found: null_mut(),
    };
    let open_mpi = Library {
        address: 0,
        name: OPEN_MPI.as_ptr(),
    };
    if look_in(&open_mpi, 0, &mut search) == 1 {
        return search.found;
    }
    // SAFETY: `look_in` reads only the start of what it is given.
    if unsafe { dl_iterate_phdr(look_in, &mut search) } == 0 {
        abort();
    }
    search.found
}

/// Defines `MPI_X` and `PMPI_X` for each `X`. Open MPI's Fortran interface calls the second.
macro_rules! time {
    ($leave:ident: $($name:ident $arguments:tt)*) => {$(
        time!(@one $leave "MPI_" $name $arguments);
        time!(@one $leave "PMPI_" $name $arguments);
    )*};
    (@one $leave:ident $prefix:literal $name:ident ($($argument:ident)*)) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C" fn timed($($argument: usize),*) -> c_int {
                static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
                type Function = extern "C" fn($($argument: usize),*) -> c_int;
                let mut function = KNOWN.load(Relaxed);
                if function.is_null() {
                    function = original(concat!($prefix, stringify!($name), "\0"), timed as *mut c_void);
                    KNOWN.store(function, Relaxed);
                }
                // SAFETY: the MPI standard gives this function as many arguments.
                let function = unsafe { core::mem::transmute::<*mut c_void, Function>(function) };
                enter();
                let status = function($($argument),*);
                $leave();
                status
            }
        };
    };
}

time!(leave_start: Init(a b) Init_thread(a b c d));
time!(leave_end: Finalize());
time!(leave_communication:
    Send(a b c d e f) Ssend(a b c d e f) Rsend(a b c d e f) Bsend(a b c d e f)
    Isend(a b c d e f g) Issend(a b c d e f g) Recv(a b c d e f g) Mrecv(a b c d e)
    Sendrecv(a b c d e f g h i j k l) Sendrecv_replace(a b c d e f g h i)
    Start(a) Startall(a b)
    Probe(a b c d) Iprobe(a b c d e) Mprobe(a b c d e) Improbe(a b c d e f)
    Wait(a b) Waitall(a b c) Waitany(a b c d) Waitsome(a b c d e)
    Test(a b c) Testall(a b c d) Testany(a b c d e) Testsome(a b c d e) Request_get_status(a b c)
    Barrier(a) Bcast(a b c d e) Reduce(a b c d e f g) Allreduce(a b c d e f)
    Scan(a b c d e f) Exscan(a b c d e f) Reduce_scatter(a b c d e f) Reduce_scatter_block(a b c d e f)
    Gather(a b c d e f g h) Gatherv(a b c d e f g h i) Scatter(a b c d e f g h) Scatterv(a b c d e f g h i)
    Allgather(a b c d e f g) Allgatherv(a b c d e f g h)
    Alltoall(a b c d e f g) Alltoallv(a b c d e f g h i) Alltoallw(a b c d e f g h i)
    Neighbor_allgather(a b c d e f g) Neighbor_allgatherv(a b c d e f g h)
    Neighbor_alltoall(a b c d e f g) Neighbor_alltoallv(a b c d e f g h i) Neighbor_alltoallw(a b c d e f g h i)
    Comm_dup(a b) Comm_split(a b c d) Comm_create(a b c) Cart_create(a b c d e f)
    Put(a b c d e f g h) Get(a b c d e f g h) Accumulate(a b c d e f g h i)
    Get_accumulate(a b c d e f g h i j k l) Fetch_and_op(a b c d e f g) Compare_and_swap(a b c d e f g)
    Win_fence(a b) Win_start(a b c) Win_complete(a) Win_wait(a) Win_lock(a b c d) Win_unlock(a b)
    Win_unlock_all(a) Win_flush(a b) Win_flush_all(a) Win_flush_local(a b) Win_flush_local_all(a)
);
