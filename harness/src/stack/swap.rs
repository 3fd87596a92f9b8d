//! The one place that decides which libraries of a stack replace a process's own.

use std::path::Path;

use super::{library::Library, runtime::Runtime};
use crate::target::Target;

/// The kind of process that a stack is swapped into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// One of our ranks, which has no GPU libraries of its own.
    Rank,
    /// A user's program, which is linked to whatever libraries it likes.
    Program,
    /// PyTorch, which bundles its libraries.
    PyTorch,
}

/// The libraries that are preloaded into one process.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub client: Client,
    pub runtime: &'a Runtime,
    /// Whether the process must use `runtime`, and not one of its own.
    pub replaces_runtime: bool,
    /// The collective library that the process must use, if any.
    pub library: Option<&'a Library>,
    /// The process's own runtime, to be loaded before `library` can bring in another.
    pub own_runtime: Option<&'a Path>,
}

impl<'a> Swap<'a> {
    /// A rank gets the whole stack. Any other process keeps each library that the user did not
    /// name, except that a program cannot run on its own runtime where there is no GPU.
    pub fn decide(client: Client, runtime: &'a Runtime, library: Option<&'a Library>) -> Self {
        let has_no_gpu = matches!(runtime.target, Target::Sim | Target::Virtual);
        let replaces_runtime = match client {
            Client::Rank => true,
            Client::Program => runtime.is_named || has_no_gpu,
            Client::PyTorch => runtime.is_named,
        };
        let library = library.filter(|library| client == Client::Rank || library.is_named);
        Self { client, runtime, replaces_runtime, library, own_runtime: None }
    }

    pub fn without_library(self) -> Self {
        Self { library: None, ..self }
    }

    /// The runtime's file, if one is preloaded. Otherwise the dynamic loader's own search decides.
    pub fn runtime_library(&self) -> Option<&'a Library> {
        self.runtime.library.as_ref().filter(|_| self.replaces_runtime)
    }

    /// The dynamic loader that the process must be started through, if not the system's.
    pub fn dynamic_loader(&self) -> Option<&'a Path> {
        self.runtime.loader.as_deref().filter(|_| self.replaces_runtime)
    }

    /// Whether the process may bundle a second copy of a vendor's library that is preloaded.
    pub fn may_load_duplicates(&self) -> bool {
        let has_vendors = self.runtime_library().is_some() && self.runtime.target != Target::Sim
            || self.library.is_some_and(|library| library.variant.is_none());
        match self.client {
            Client::Rank => false,
            Client::Program => has_vendors,
            Client::PyTorch => self.runtime_library().or(self.library).is_some(),
        }
    }

    /// Whether a program that needs a librccl, and was given none, is to find `ref:safe`.
    pub fn offers_reference_library(&self) -> bool {
        self.client == Client::Program
            && self.runtime.target == Target::Sim
            && self.library.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the runtime and the collective library are replaced.
    fn replaced(client: Client, target: Target, is_named: bool) -> (bool, bool) {
        let library = Library {
            label: "x".into(),
            name: None,
            version: None,
            path: "/x".into(),
            sha256: String::new(),
            variant: None,
            is_named,
        };
        let runtime = Runtime {
            is_named,
            library: Some(library.clone()),
            ..Runtime::found_by_loader(target, "librccl.so.1")
        };
        let swap = Swap::decide(client, &runtime, Some(&library));
        (swap.runtime_library().is_some(), swap.library.is_some())
    }

    #[test]
    fn what_the_user_named_is_swapped_into_every_kind_of_process() {
        for client in [Client::Rank, Client::Program, Client::PyTorch] {
            assert_eq!(replaced(client, Target::Rocm, true), (true, true), "{client:?}");
        }
    }

    #[test]
    fn a_default_library_is_swapped_in_only_where_the_process_has_none_that_works() {
        assert_eq!(replaced(Client::Rank, Target::Rocm, false), (true, true));
        assert_eq!(replaced(Client::Program, Target::Rocm, false), (false, false));
        assert_eq!(replaced(Client::Program, Target::Sim, false), (true, false));
        assert_eq!(replaced(Client::PyTorch, Target::Virtual, false), (false, false));
    }
}
