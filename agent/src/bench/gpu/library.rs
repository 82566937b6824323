//! Finds and loads a vendor's library, and turns its statuses into errors.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::Vendor;
use crate::probe::toolchains;

/// Zero is success in every one of these libraries.
pub type Status = c_int;
/// A handle or an address. `CUdeviceptr` is a 64-bit integer, which is passed the same way.
pub type Pointer = *mut c_void;
type StatusNames = Rc<dyn Fn(Status) -> Option<String>>;

pub struct Library {
    /// Never unloaded: these libraries leave threads and exit handlers behind.
    loaded: &'static libloading::Library,
    pub status_names: StatusNames,
}

pub struct Function<F> {
    pub pointer: F,
    name: &'static str,
    status_names: StatusNames,
}

/// Calls a `Function` and checks its status.
macro_rules! call {
    ($function:expr $(, $argument:expr)* $(,)?) => {
        $function.check(($function.pointer)($($argument),*))
    };
}
pub(super) use call;

impl<F> Function<F> {
    pub fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let meaning = (self.status_names)(status).map(|name| format!(" ({name})")).unwrap_or_default();
        bail!("{} failed with status {status}{meaning}", self.name)
    }
}

impl Library {
    /// Only ever the loader's: the one in a toolkit is a stub for linking.
    pub fn cuda_driver() -> Result<Self> {
        Self::first_of(vec!["libcuda.so.1".into()])
            .context("cannot load NVIDIA's driver library (install the driver, or check --vendor)")
    }

    /// A toolkit that the environment names is the only place to look, so that no variant measures another's.
    pub fn of_toolkit(vendor: Vendor, name: &str, majors: RangeInclusive<u32>) -> Result<Self> {
        let (variable, kind) = vendor.pick(("CUDA_HOME", "cuda"), ("ROCM_PATH", "rocm"));
        let names = majors.rev().map(|major| format!("{name}.{major}")).chain([name.to_owned()]).collect_vec();
        let within = |root: &Path| {
            let arch = std::env::consts::ARCH;
            ["lib64".into(), "lib".into(), format!("lib/{arch}-linux-gnu"), format!("targets/{arch}-linux/lib")]
                .iter()
                .cartesian_product(&names)
                .map(|(folder, name)| root.join(folder).join(name))
                .filter(|file| file.exists())
                .collect_vec()
        };
        if let Some(root) = std::env::var_os(variable).filter(|root| !root.is_empty()) {
            return Self::first_of(within(Path::new(&root))).with_context(|| {
                format!(
                    "cannot load {name} from {variable}, which is {} (set it to an install that has it)",
                    root.display()
                )
            });
        }
        let newest_first = toolchains::find(Path::new("/")).into_iter().rev().filter(|install| install.kind == kind);
        let installed = newest_first.flat_map(|install| within(Path::new(&install.path)));
        Self::first_of(names.iter().map(PathBuf::from).chain(installed).collect())
            .with_context(|| format!("cannot load {name}; install it, or set {variable}"))
    }

    fn first_of(files: Vec<PathBuf>) -> Result<Self> {
        let mut problems = Vec::new();
        for file in files {
            // SAFETY: loading runs the vendor's code, in a process that does nothing but this benchmark.
            match unsafe { libloading::Library::new(file) } {
                Ok(loaded) => return Ok(Self { loaded: Box::leak(Box::new(loaded)), status_names: Rc::new(|_| None) }),
                Err(error) => problems.push(error.to_string()),
            }
        }
        bail!(if problems.is_empty() { "there is no such file".to_owned() } else { problems.join("; ") })
    }

    /// # Safety
    /// `F` must be the function's type in the vendor's header.
    pub unsafe fn function<F: Copy>(&self, name: &'static str) -> Result<Function<F>> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let pointer = *unsafe { self.loaded.get::<F>(name.as_bytes()) }?;
        Ok(Function { pointer, name, status_names: self.status_names.clone() })
    }

    /// Where a symbol is, in this library or in one that it links.
    pub fn address(&self, name: &'static str) -> Option<Pointer> {
        // SAFETY: any symbol is an address, and nothing is called through it.
        unsafe { self.function(name) }.ok().map(|symbol| symbol.pointer)
    }
}
