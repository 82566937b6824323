//! A kernel of one thread that counts its own launches, compiled by the vendor's runtime for the GPU at hand.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};

use super::Vendor;
use super::library::{Function, Library, Pointer, Status, call};
use super::runtime::{Buffer, DEFAULT_STREAM, Gpu};

const NAME: &CStr = c"count";
const PTX: &str = concat!(include_str!("count.ptx"), "\0");
const HIP: &CStr = c"extern \"C\" __global__ void count(unsigned long long *counter) { *counter += 1; }";

/// The function; the grid, the block and shared bytes; the stream, the arguments, and extras.
type Launch = unsafe extern "C" fn(
    Pointer,
    c_uint,
    c_uint,
    c_uint,
    c_uint,
    c_uint,
    c_uint,
    c_uint,
    Pointer,
    *mut Pointer,
    *mut Pointer,
) -> Status;

pub struct Counter<'a> {
    gpu: &'a Gpu<'a>,
    launch: Function<Launch>,
    function: Pointer,
    count: Buffer<'a>,
    /// HIP may read the code only at the first launch.
    _image: Vec<u8>,
}

impl<'a> Counter<'a> {
    pub fn load(gpu: &'a Gpu<'a>) -> Result<Self> {
        let runtime = gpu.select()?;
        let (vendor, library) = (runtime.vendor, &runtime.library);
        let image = match vendor {
            Vendor::Nvidia => PTX.into(),
            Vendor::Amd => compile_hip()?,
        };
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the types are those of cuda.h and hip_runtime_api.h. The image is PTX that ends in a
        // zero, or a whole code object.
        let launch = unsafe {
            let load: Function<unsafe extern "C" fn(*mut Pointer, image: *const u8) -> Status> =
                library.function(vendor.pick("cuModuleLoadData", "hipModuleLoadData"))?;
            let find: Function<unsafe extern "C" fn(*mut Pointer, module: Pointer, *const c_char) -> Status> =
                library.function(vendor.pick("cuModuleGetFunction", "hipModuleGetFunction"))?;
            call!(load, &raw mut module, image.as_ptr())?;
            call!(find, &raw mut function, module, NAME.as_ptr())?;
            library.function(vendor.pick("cuLaunchKernel", "hipModuleLaunchKernel"))?
        };
        let count = gpu.buffer(size_of::<u64>())?;
        count.fill(0)?;
        Ok(Self { gpu, launch, function, count, _image: image })
    }

    /// Does not select the device again, since that call would be timed with the launch.
    pub fn launch(&self) -> Result<()> {
        let mut count = self.count.address(size_of::<u64>());
        let mut arguments: [Pointer; 1] = [(&raw mut count).cast()];
        // SAFETY: the kernel takes the address of one u64, and the call copies its arguments.
        unsafe {
            call!(self.launch, self.function, 1, 1, 1, 1, 1, 1, 0, DEFAULT_STREAM, arguments.as_mut_ptr(), null_mut())
        }
    }

    pub fn read(&self) -> Result<u64> {
        let mut host = self.gpu.pinned(size_of::<u64>())?;
        host.download(&self.count)?;
        Ok(u64::from_le_bytes((*host.contents()?).try_into()?))
    }
}

/// With no options, hiprtc compiles for the selected device.
fn compile_hip() -> Result<Vec<u8>> {
    type Texts = *const *const c_char;
    type Create = unsafe extern "C" fn(*mut Pointer, *const c_char, *const c_char, c_int, Texts, Texts) -> Status;

    let library = Library::of_toolkit(Vendor::Amd, "libhiprtc.so", 5..=9)?;
    let mut program = null_mut();
    // SAFETY: the types are those of hiprtc.h, and each output gets the room that the library asks for.
    unsafe {
        let create: Function<Create> = library.function("hiprtcCreateProgram")?;
        let compile: Function<unsafe extern "C" fn(Pointer, c_int, Texts) -> Status> =
            library.function("hiprtcCompileProgram")?;
        call!(create, &raw mut program, HIP.as_ptr(), c"count.hip".as_ptr(), 0, null(), null())?;

        let output = |measure, fetch| -> Result<Vec<u8>> {
            let measure: Function<unsafe extern "C" fn(Pointer, *mut usize) -> Status> = library.function(measure)?;
            let fetch: Function<unsafe extern "C" fn(Pointer, *mut u8) -> Status> = library.function(fetch)?;
            let mut size = 0;
            call!(measure, program, &raw mut size)?;
            // One more, for a closing zero that the size may leave out.
            let mut bytes = vec![0; size + 1];
            call!(fetch, program, bytes.as_mut_ptr())?;
            Ok(bytes)
        };
        call!(compile, program, 0, null()).with_context(|| {
            let log = output("hiprtcGetProgramLogSize", "hiprtcGetProgramLog").unwrap_or_default();
            format!("cannot compile the kernel: {}", String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']))
        })?;
        output("hiprtcGetCodeSize", "hiprtcGetCode")
    }
}
