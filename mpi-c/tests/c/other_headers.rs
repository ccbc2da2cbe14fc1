//! The standard's interface and Open MPI's, against the real headers and libraries.
//!
//! Open MPI's is Debian's, unless `TEST_OPEN_MPI_PREFIX` names another installation. Debian has no library of
//! the standard's interface, so that is compared only with the MPICH 5 in `TEST_ABI_PREFIX`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::abi::{Header, identifiers};
use crate::support::{PACKAGE, PREFIX, command, output, scratch, succeed};

struct Other {
    /// Our folder for the interface.
    name: &'static str,
    compiler: PathBuf,
    /// Theirs and ours.
    libraries: [PathBuf; 2],
    status_words: usize,
}

impl Other {
    fn all() -> Vec<Self> {
        let prefix = |variable| env::var_os(variable).map(PathBuf::from);
        let debian = format!("/usr/lib/{}-linux-gnu/libmpi.so.40", env::consts::ARCH);
        let (compiler, library) = match prefix("TEST_OPEN_MPI_PREFIX") {
            Some(it) => (it.join("bin/mpicc"), it.join("lib/libmpi.so.40")),
            None => ("mpicc.openmpi".into(), debian.into()),
        };
        let libraries = [library, PREFIX.join("lib/oxmpi/libmpi.so.40")];
        let open_mpi = Self { name: "open-mpi", compiler, libraries, status_words: 6 };
        let standard = prefix("TEST_ABI_PREFIX").map(|it| Self {
            name: "standard-abi",
            compiler: it.join("bin/mpicc_abi"),
            libraries: [it.join("lib/libmpi_abi.so.1"), PREFIX.join("lib/libmpi_abi.so.1")],
            status_words: 8,
        });
        standard.into_iter().chain([open_mpi]).collect()
    }

    /// Compiles `text` after the header, and gives what the compiler printed.
    fn compile(&self, label: &str, text: &str, flags: &[&str]) -> String {
        let file = scratch(&format!("{label}-{}.c", self.name));
        fs::write(
            &file,
            format!("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n{text}"),
        )
        .unwrap();
        let mut cc = command(&self.compiler);
        let compiled =
            output(cc.args(["-w", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"]).args(flags).arg(file));
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        String::from_utf8_lossy(&compiled.stdout).into()
    }

    /// The words of its header, with or without macros.
    fn words(&self, label: &str, flag: &str) -> BTreeSet<String> {
        identifiers(&self.compile(label, "", &["-E", flag])).map(String::from).collect()
    }
}

#[test]
fn constants_and_layouts_are_the_real_ones() {
    for other in Other::all() {
        let table =
            fs::read_to_string(Path::new(PACKAGE).join(other.name).join("constants.txt")).unwrap();
        let mut facts = vec![
            format!("sizeof(MPI_Status) == 4 * {}", other.status_words),
            "offsetof(MPI_Status, MPI_SOURCE) == 0 && offsetof(MPI_Status, MPI_ERROR) == 8".into(),
            "sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8".into(),
        ];
        let known = other.words("facts", "-dD");
        for words in table.lines().map(|line| Vec::from_iter(line.split([' ', '[']))) {
            if words[0].starts_with("MPI") && known.contains(words[0]) {
                facts.push(format!("(long){} == (long){}", words[0], words[1]));
            }
        }
        assert!(facts.len() > 280, "only {} were compared", facts.len());
        let checks =
            String::from_iter(facts.iter().map(|it| format!("if (!({it})) puts(\"{it}\");\n")));
        let program = scratch(&format!("facts-{}", other.name));
        other.compile(
            "facts",
            &format!("int main() {{\n{checks}}}\n"),
            &["-o", program.to_str().unwrap()],
        );
        assert_eq!(succeed(&mut command(&program)), "", "{}", other.name);
    }
}

/// All three libraries' functions come from one table, so one header has them all. C refuses a second
/// declaration that differs from the first.
#[test]
fn prototypes_and_callback_types_are_the_real_ones() {
    let ours = Header::ours().declarations();
    for other in Other::all() {
        let mut known = other.words("prototypes", "-P");
        // Open MPI 5 leaves out a `const` that the standard has.
        known.retain(|name| other.name != "open-mpi" || !name.ends_with("_Pready_list"));
        let is_known = |line: &&String| {
            identifiers(line).filter(|it| it.contains("MPI_")).all(|it| known.contains(it))
        };
        let shared = Vec::from_iter(ours.iter().filter(is_known).map(String::as_str));
        assert!(shared.len() > 800, "only {} were compared", shared.len());
        other.compile("prototypes", &shared.join("\n"), &["-fsyntax-only"]);
    }
}

#[test]
fn every_function_that_the_real_library_declares_and_exports_is_exported() {
    for other in Other::all() {
        let [theirs, ours] = other.libraries.each_ref().map(|library| {
            let listed = succeed(command("nm").args(["-D", "--defined-only", "-j"]).arg(library));
            BTreeSet::from_iter(listed.lines().map(String::from))
        });
        let public = &theirs & &other.words("exports", "-P");
        assert!(public.len() > 800, "only {} were compared", public.len());
        assert_eq!(&public - &ours, BTreeSet::new(), "{}", other.name);
    }
}
