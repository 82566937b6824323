//! Devices, memory and copies: one table of functions, filled from the CUDA driver or the HIP runtime.
//!
//! All work goes to a device's default stream, so it is done in the order in which it was queued.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::Vendor;
use super::library::{Function, Library, Pointer, Status, call};

/// `CU_MEMHOSTALLOC_PORTABLE` and `hipHostMallocPortable`.
const PORTABLE: c_uint = 1;
pub const DEFAULT_STREAM: Pointer = null_mut();

type Transfer = Function<unsafe extern "C" fn(to: Pointer, from: Pointer, bytes: usize, stream: Pointer) -> Status>;
type Free = Function<unsafe extern "C" fn(Pointer) -> Status>;

pub struct Runtime {
    pub vendor: Vendor,
    pub library: Library,
    device_count: Function<unsafe extern "C" fn(*mut c_int) -> Status>,
    device: Function<unsafe extern "C" fn(*mut c_int, ordinal: c_int) -> Status>,
    can_access_peer: Function<unsafe extern "C" fn(*mut c_int, device: c_int, peer: c_int) -> Status>,
    synchronize: Function<unsafe extern "C" fn() -> Status>,
    allocate: Function<unsafe extern "C" fn(*mut Pointer, usize) -> Status>,
    allocate_pinned: Function<unsafe extern "C" fn(*mut Pointer, usize, flags: c_uint) -> Status>,
    free: Free,
    free_pinned: Free,
    fill: Function<unsafe extern "C" fn(Pointer, u8, usize) -> Status>,
    upload: Transfer,
    download: Transfer,
    copy: Transfer,
    naming: Naming,
}

/// The one difference in shape: CUDA names a device by its context, and HIP by its number.
enum Naming {
    Context {
        retain: Function<unsafe extern "C" fn(*mut Pointer, device: c_int) -> Status>,
        select: Function<unsafe extern "C" fn(Pointer) -> Status>,
        enable_peer: Function<unsafe extern "C" fn(Pointer, flags: c_uint) -> Status>,
    },
    Number {
        select: Function<unsafe extern "C" fn(c_int) -> Status>,
        enable_peer: Function<unsafe extern "C" fn(c_int, flags: c_uint) -> Status>,
    },
}

fn open(vendor: Vendor) -> Result<Library> {
    let mut library = match vendor {
        Vendor::Nvidia => Library::cuda_driver()?,
        Vendor::Amd => Library::of_toolkit(vendor, "libamdhip64.so", 5..=9)?,
    };
    // SAFETY: the types are those of cuda.h and hip_runtime_api.h. Each gives a static string, or null.
    unsafe {
        let text = |name: *const c_char| (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned());
        library.status_names = match vendor {
            Vendor::Nvidia => {
                let get: Function<unsafe extern "C" fn(Status, *mut *const c_char) -> Status> =
                    library.function("cuGetErrorName")?;
                Rc::new(move |status| {
                    let mut name = null();
                    call!(get, status, &raw mut name).ok().and_then(|()| text(name))
                })
            }
            Vendor::Amd => {
                let get: Function<unsafe extern "C" fn(Status) -> *const c_char> =
                    library.function("hipGetErrorName")?;
                Rc::new(move |status| text((get.pointer)(status)))
            }
        };
    }
    Ok(library)
}

impl Runtime {
    pub fn load(vendor: Vendor) -> Result<Self> {
        let library = open(vendor)?;
        let name = |cuda, hip| vendor.pick(cuda, hip);
        // SAFETY: the types are those of cuda.h and hip_runtime_api.h.
        unsafe {
            let init: Function<unsafe extern "C" fn(flags: c_uint) -> Status> =
                library.function(name("cuInit", "hipInit"))?;
            let runtime = Self {
                vendor,
                device_count: library.function(name("cuDeviceGetCount", "hipGetDeviceCount"))?,
                device: library.function(name("cuDeviceGet", "hipDeviceGet"))?,
                can_access_peer: library.function(name("cuDeviceCanAccessPeer", "hipDeviceCanAccessPeer"))?,
                synchronize: library.function(name("cuCtxSynchronize", "hipDeviceSynchronize"))?,
                allocate: library.function(name("cuMemAlloc_v2", "hipMalloc"))?,
                allocate_pinned: library.function(name("cuMemHostAlloc", "hipHostMalloc"))?,
                free: library.function(name("cuMemFree_v2", "hipFree"))?,
                free_pinned: library.function(name("cuMemFreeHost", "hipHostFree"))?,
                fill: library.function(name("cuMemsetD8_v2", "hipMemsetD8"))?,
                upload: library.function(name("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"))?,
                download: library.function(name("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"))?,
                // Addresses are unified, so these also copy between devices.
                copy: library.function(name("cuMemcpyAsync", "hipMemcpyDtoDAsync"))?,
                naming: match vendor {
                    Vendor::Nvidia => Naming::Context {
                        retain: library.function("cuDevicePrimaryCtxRetain")?,
                        select: library.function("cuCtxSetCurrent")?,
                        enable_peer: library.function("cuCtxEnablePeerAccess")?,
                    },
                    Vendor::Amd => Naming::Number {
                        select: library.function("hipSetDevice")?,
                        enable_peer: library.function("hipDeviceEnablePeerAccess")?,
                    },
                },
                library,
            };
            call!(init, 0)?;
            Ok(runtime)
        }
    }

    pub fn gpu(&self, ordinal: c_int) -> Result<Gpu<'_>> {
        let (mut count, mut device, mut context) = (0, 0, null_mut());
        // SAFETY: each call writes one value, through a pointer to a local of its type.
        unsafe {
            call!(self.device_count, &raw mut count)?;
            ensure!(
                ordinal < count,
                "there is no device {ordinal}: the runtime sees {count}; check the *_VISIBLE_DEVICES variables"
            );
            call!(self.device, &raw mut device, ordinal)?;
            if let Naming::Context { retain, .. } = &self.naming {
                call!(retain, &raw mut context, device)?;
            }
        }
        Ok(Gpu { runtime: self, device, context })
    }
}

pub struct Gpu<'a> {
    pub runtime: &'a Runtime,
    device: c_int,
    context: Pointer,
}

impl Gpu<'_> {
    /// Makes this the device that later calls are about. A process starts with none.
    pub fn select(&self) -> Result<&Runtime> {
        // SAFETY: the device and its context came from this runtime, and are never released.
        unsafe {
            match &self.runtime.naming {
                Naming::Context { select, .. } => call!(select, self.context)?,
                Naming::Number { select, .. } => call!(select, self.device)?,
            }
        }
        Ok(self.runtime)
    }

    /// Until all that was queued on this device is done.
    pub fn wait(&self) -> Result<()> {
        let runtime = self.select()?;
        // SAFETY: it takes no arguments.
        unsafe { call!(runtime.synchronize) }
    }

    /// Without this a copy still succeeds, but through host memory.
    pub fn reach(&self, peer: &Self) -> Result<()> {
        let (runtime, mut can) = (self.select()?, 0);
        // SAFETY: both devices came from this runtime, and `can` is an int.
        unsafe {
            call!(runtime.can_access_peer, &raw mut can, self.device, peer.device)?;
            ensure!(
                can != 0,
                "device {} has no peer access to device {}; look at ACS and the IOMMU with `fleetctl check`",
                self.device,
                peer.device
            );
            match &runtime.naming {
                Naming::Context { enable_peer, .. } => call!(enable_peer, peer.context, 0),
                Naming::Number { enable_peer, .. } => call!(enable_peer, peer.device, 0),
            }
        }
    }

    pub fn buffer(&self, bytes: usize) -> Result<Buffer<'_>> {
        let (runtime, mut address) = (self.select()?, null_mut());
        // SAFETY: it writes one address.
        unsafe { call!(runtime.allocate, &raw mut address, bytes) }?;
        Ok(Buffer { gpu: self, address, bytes })
    }

    pub fn pinned(&self, bytes: usize) -> Result<Pinned<'_>> {
        let (runtime, mut address) = (self.select()?, null_mut());
        // SAFETY: it writes one address, of `bytes` bytes that are then ours to initialise.
        unsafe {
            call!(runtime.allocate_pinned, &raw mut address, bytes, PORTABLE)?;
            ensure!(!address.is_null(), "the runtime gave no pinned memory for {bytes} bytes; choose a smaller size");
            address.cast::<u8>().write_bytes(0, bytes);
        }
        Ok(Pinned { gpu: self, address, bytes })
    }

    /// Memory that queued work may still touch is leaked instead.
    fn release(&self, free: &Free, address: Pointer) {
        // SAFETY: only `drop` calls this, with its own allocation and the function that matches it.
        let _ = self.wait().and_then(|()| unsafe { call!(free, address) });
    }
}

/// Device memory.
pub struct Buffer<'a> {
    gpu: &'a Gpu<'a>,
    address: Pointer,
    bytes: usize,
}

impl Buffer<'_> {
    /// The address, for work that will touch `bytes` bytes.
    pub fn address(&self, bytes: usize) -> Pointer {
        assert!(bytes <= self.bytes, "the buffer is too small");
        self.address
    }

    /// Done on return, since another device may write here next.
    pub fn fill(&self, byte: u8) -> Result<()> {
        let runtime = self.gpu.select()?;
        // SAFETY: the range is this allocation.
        unsafe { call!(runtime.fill, self.address, byte, self.bytes) }?;
        self.gpu.wait()
    }

    /// Queued on this buffer's device, which so writes to a peer.
    pub fn copy_to(&self, target: &Buffer) -> Result<()> {
        let runtime = self.gpu.select()?;
        // SAFETY: both allocations hold that many bytes.
        unsafe { call!(runtime.copy, target.address(self.bytes), self.address, self.bytes, DEFAULT_STREAM) }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.gpu.release(&self.gpu.runtime.free, self.address);
    }
}

/// Page-locked host memory. Its copies are queued on the device that it was made for.
pub struct Pinned<'a> {
    gpu: &'a Gpu<'a>,
    address: Pointer,
    bytes: usize,
}

impl Pinned<'_> {
    /// Waits for queued copies first.
    pub fn contents(&mut self) -> Result<&mut [u8]> {
        self.gpu.wait()?;
        // SAFETY: the bytes are initialised, no copy is in flight, and the borrow keeps another from starting.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.address.cast(), self.bytes) })
    }

    pub fn upload(&self, target: &Buffer) -> Result<()> {
        let runtime = self.gpu.select()?;
        // SAFETY: both allocations hold that many bytes, and `contents` and `drop` wait for the copy.
        unsafe { call!(runtime.upload, target.address(self.bytes), self.address, self.bytes, DEFAULT_STREAM) }
    }

    pub fn download(&self, source: &Buffer) -> Result<()> {
        let runtime = self.gpu.select()?;
        // SAFETY: as for `upload`.
        unsafe { call!(runtime.download, self.address, source.address(self.bytes), self.bytes, DEFAULT_STREAM) }
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        self.gpu.release(&self.gpu.runtime.free_pinned, self.address);
    }
}
