//! Finding the device code of a library that has had it moved out, into kpack archives.

use std::cmp::Reverse;
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhip_code_object::kpack::{Archive, Marker};
use anyhip_code_object::{Bytes, Error, Processor, Target};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Result, Status, require, variables};

/// In a library's search paths, this stands for the name of a target.
const TARGET: &str = "@GFXARCH@";

/// An archive's index is read once, since it serves all the translation units of several libraries.
static ARCHIVES: LazyLock<Mutex<FxHashMap<PathBuf, Arc<Archive>>>> = LazyLock::new(Mutex::default);

pub struct Packed {
    /// Its name in the archives.
    name: String,
    /// The archives that are there, in the order of the search, each with the target that its path names.
    archives: Vec<(PathBuf, Option<Target>)>,
}

impl Packed {
    /// `marker` is what the translation unit of this `number` in `library` has in place of its code.
    pub fn find(marker: &[u8], library: &Path, number: u64) -> Result<Self> {
        let Marker { name, search_paths } = Marker::parse(marker)?;
        let disabled = variables::switch("ROCM_KPACK_DISABLE");
        require!(!disabled, NotSupported, "{library:?} keeps its code in archives, and ROCM_KPACK_DISABLE is set");
        let listed = |variable| {
            let paths = env::var_os(variable).unwrap_or_default();
            Vec::from_iter(env::split_paths(&paths).filter(|path| path != Path::new("")).map(|path| (path, None)))
        };
        let mut archives = listed("ROCM_KPACK_PATH");
        let mut sought = format!("ROCM_KPACK_PATH={:?}", Vec::from_iter(archives.iter().map(|(path, _)| path)));
        if archives.is_empty() {
            archives = listed("ROCM_KPACK_PATH_PREFIX");
            archives.extend(search_paths.iter().flat_map(|pattern| expand(pattern, library)));
            sought = format!("{search_paths:?}");
        }
        archives.retain(|(path, _)| path.is_file());
        require!(!archives.is_empty(), NoBinaryForGpu, "{library:?} keeps its code in {sought}, and none is there");
        Ok(Self { name: format!("{name}#{number}"), archives })
    }

    /// An installation may have a large archive for each GPU, so one that is named for its target is not opened.
    pub(super) fn targets(&self) -> Vec<Target> {
        let held = |(path, named): &(PathBuf, Option<Target>)| match named {
            Some(target) => vec![*target],
            None => open(path).map(|archive| archive.targets(&self.name).collect()).unwrap_or_default(),
        };
        self.archives.iter().flat_map(held).collect()
    }

    /// The code object that suits `device` best, and the first among equals.
    pub(super) fn extract(&self, device: Target) -> Result<Bytes> {
        let mut fitting = Vec::new();
        for (path, _) in self.archives.iter().filter(|(_, named)| named.is_none_or(|target| target.runs_on(device))) {
            let archive = open(path)?;
            let fit = |target: Target| Some((target.fit(device)?, target, archive.clone(), path));
            fitting.extend(archive.targets(&self.name).filter_map(fit));
        }
        let Some((_, target, archive, path)) = fitting.into_iter().min_by_key(|&(fit, ..)| Reverse(fit)) else {
            let others = self.targets().into_iter().filter(|target| !target.runs_on(device));
            let available = Vec::from_iter(others.map(|target| target.to_string()));
            require!(!available.is_empty(), NoBinaryForGpu, "{:?} is not in {:?}", self.name, self.archives[0].0);
            return Err(Error::NoCodeFor { device, available }.into());
        };
        read(path, |file| archive.extract(file, &self.name, target))
    }
}

/// The paths that a library's search path stands for.
fn expand(pattern: &str, library: &Path) -> Vec<(PathBuf, Option<Target>)> {
    if !pattern.contains(TARGET) {
        return vec![(library.with_file_name(pattern), None)];
    }
    let modes = |has_mode: bool| [None, Some(true), Some(false)].into_iter().take(if has_mode { 3 } else { 1 });
    let targets = Processor::ALL.iter().flat_map(|&processor| {
        let with_sramecc =
            move |sramecc| modes(processor.has_xnack()).map(move |xnack| Target { processor, sramecc, xnack });
        modes(processor.has_sramecc()).flat_map(with_sramecc)
    });
    targets.map(|target| (library.with_file_name(pattern.replace(TARGET, &target.to_string())), Some(target))).collect()
}

fn open(path: &Path) -> Result<Arc<Archive>> {
    let mut archives = ARCHIVES.lock();
    if let Some(archive) = archives.get(path) {
        return Ok(archive.clone());
    }
    Ok(archives.entry(path.into()).or_insert(Arc::new(read(path, Archive::parse)?)).clone())
}

fn read<T>(path: &Path, action: impl FnOnce(&mut File) -> Result<T, Error>) -> Result<T> {
    let unreadable = |error| Status::FileNotFound.because(format_args!("cannot read {path:?}: {error}"));
    action(&mut File::open(path).map_err(unreadable)?)
        .map_err(|error| Status::InvalidImage.because(format_args!("{path:?}: {error}")))
}
