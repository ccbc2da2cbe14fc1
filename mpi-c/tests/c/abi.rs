//! Our header and library against MPICH's header.
//!
//! That is Debian's `libmpich-dev`, or the one in the folder `TEST_MPICH_INCLUDE`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::support::{PREFIX, command, output, scratch, succeed};

const TYPES: &str = "MPI_Aint MPI_Count MPI_Offset MPI_Fint MPI_Comm MPI_Datatype MPI_Errhandler \
    MPI_File MPI_Group MPI_Info MPI_Message MPI_Op MPI_Request MPI_Session MPI_Win MPI_Status \
    MPI_F08_status MPI_T_enum MPI_T_cb_safety MPI_T_source_order";

/// What is not a number, or says which library this is.
const NOT_COMPARED: &str = "MPI_VERSION MPI_SUBVERSION MPI_INCLUDED MPI_DUP_FN MPI_COMM_DUP_FN \
    MPI_TYPE_DUP_FN MPI_WIN_DUP_FN MPIO_USES_MPI_REQUEST";

/// Names in MPICH's header that MPI 4.1 does not have.
const NOT_STANDARD: &str = "MPI_AINT_FMT_DEC_SPEC MPI_AINT_FMT_HEX_SPEC MPI_FILE_DEFINED \
    MPI_PROTO_H_INCLUDED MPI_ERR_ABI MPI_ABI_VERSION MPI_ABI_SUBVERSION";

/// Constants that MPICH 4.0 lacks, or has as null for want of a Fortran type.
const NEWER: &str = "MPI_BUFFER_AUTOMATIC MPI_COMBINER_VALUE_INDEX MPI_COMM_TYPE_RESOURCE_GUIDED \
    MPI_ERR_ERRHANDLER MPI_T_ERR_NOT_ACCESSIBLE MPI_REAL2 MPI_COMPLEX4 MPI_INTEGER16 MPI_LOGICAL1 \
    MPI_LOGICAL2 MPI_LOGICAL4 MPI_LOGICAL8 MPI_LOGICAL16 MPIX_BFLOAT16 \
    MPI_T_BIND_MPI_SESSION";

fn words(text: &str) -> BTreeSet<String> {
    text.split_whitespace().map(String::from).collect()
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
}

pub struct Header {
    folder: PathBuf,
    label: &'static str,
}

impl Header {
    pub fn ours() -> Self {
        Self { folder: env!("OUT_DIR").into(), label: "oxmpi" }
    }

    fn mpich() -> Self {
        let debian = format!("/usr/include/{}-linux-gnu/mpich", env::consts::ARCH);
        let folder: PathBuf = env::var_os("TEST_MPICH_INCLUDE").unwrap_or(debian.into()).into();
        assert!(folder.join("mpi.h").exists(), "install libmpich-dev, or set TEST_MPICH_INCLUDE");
        Self { folder, label: "mpich" }
    }

    fn cc(&self) -> Command {
        let mut cc = command("cc");
        cc.arg("-I").arg(&self.folder);
        cc
    }

    fn preprocessed(&self, flag: &str) -> String {
        succeed(self.cc().args(["-E", flag]).arg(self.folder.join("mpi.h")))
    }

    /// The names of its macros and enumerators.
    fn constants(&self) -> BTreeSet<String> {
        let text = self.preprocessed("-dM") + &self.preprocessed("-P");
        let is_constant = |word: &&str| word.starts_with("MPI") && word.to_uppercase() == **word;
        identifiers(&text).filter(is_constant).map(String::from).collect()
    }

    /// The names of the functions that it declares.
    fn functions(&self) -> BTreeSet<String> {
        let text = self.preprocessed("-P");
        let declarations = text.split(';').filter(|declaration| !declaration.contains("typedef"));
        let names = declarations.filter_map(|it| identifiers(it.split_once('(')?.0).last());
        let is_ours = |name: &&str| name.starts_with("MPI_") || name.starts_with("PMPI_");
        names.filter(is_ours).map(String::from).collect()
    }

    /// Its prototypes and types of callback.
    pub fn declarations(&self) -> Vec<String> {
        let is_wanted = |line: &&str| line.contains("MPI_") && line.trim_end().ends_with(");");
        self.preprocessed("-P").lines().filter(is_wanted).map(String::from).collect()
    }

    fn evaluate(&self, expressions: &[String]) -> BTreeMap<String, i64> {
        let program = scratch(&format!("values-{}", self.label));
        let prints: String =
            expressions.iter().map(|it| format!("printf(\"%ld\\n\", (long)({it}));\n")).collect();
        let includes = "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n";
        fs::write(program.with_extension("c"), format!("{includes}int main() {{\n{prints}}}\n"))
            .unwrap();
        succeed(self.cc().arg(program.with_extension("c")).arg("-o").arg(&program));
        let printed = succeed(&mut command(program));
        expressions.iter().cloned().zip(printed.lines().map(|it| it.parse().unwrap())).collect()
    }

    fn is_before_mpi_4_1(&self) -> bool {
        !self.constants().contains("MPI_BUFFER_AUTOMATIC")
    }
}

#[test]
fn every_constant_and_layout_is_mpich_s() {
    let (ours, mpich) = (Header::ours(), Header::mpich());
    let fields = ["count_lo", "count_hi_and_cancelled", "MPI_SOURCE", "MPI_TAG", "MPI_ERROR"];
    let mut names = &ours.constants() - &words(NOT_COMPARED);
    names.retain(|name| !fields.contains(&&**name) && !is_variable(name));
    if mpich.is_before_mpi_4_1() {
        names = &names - &words(NEWER);
    }
    let mut expressions = Vec::from_iter(names);
    for name in TYPES.split_whitespace() {
        expressions.extend([format!("sizeof({name})"), format!("_Alignof({name})")]);
    }
    for status in ["MPI_Status", "MPI_F08_status"] {
        expressions.extend(fields.map(|field| format!("offsetof({status}, {field})")));
    }
    let (our_values, their_values) = (ours.evaluate(&expressions), mpich.evaluate(&expressions));
    assert!(our_values.len() > 350, "only {} values were compared", our_values.len());
    let differing: Vec<_> = (our_values.iter().zip(their_values.values()))
        .filter(|((_, ours), theirs)| ours != theirs)
        .collect();
    assert_eq!(differing, []);
}

fn is_variable(name: &str) -> bool {
    name.starts_with("MPI_F") && name.ends_with("_IGNORE")
        || ["MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"].contains(&name)
}

#[test]
fn no_standard_name_of_mpich_s_is_lacking() {
    let (ours, mpich) = (Header::ours(), Header::mpich());
    let mut lacking = &(&mpich.constants() - &ours.constants()) - &words(NOT_STANDARD);
    // MPICH also numbers its functions, and gives each enumeration of MPI_T a member of its own.
    let is_private = |name: &str| name.ends_with("_T") || name.ends_with("_INVALID");
    lacking.retain(|name| name.starts_with("MPI_") && !is_private(name));
    lacking.append(&mut (&mpich.functions() - &ours.functions()));
    assert_eq!(lacking, BTreeSet::new());
}

/// C refuses a second declaration of a function or type that differs from the first.
#[test]
fn every_prototype_and_callback_type_is_mpich_s() {
    let declarations = Header::ours().declarations();
    assert!(declarations.len() > 1000, "only {} were compared", declarations.len());
    let file = scratch("prototypes.c");
    // MPICH has macros in place of the conversions, and in 4.0 left a `const` out of Pready_list.
    let skipped =
        |line: &str| ["_c2f(", "_f2c(", "_Pready_list("].iter().any(|it| line.contains(it));
    let text = declarations.iter().filter(|it| !skipped(it));
    let text: String = text.flat_map(|line| [line.as_str(), "\n"]).collect();
    fs::write(&file, format!("#include <mpi.h>\n{text}")).unwrap();
    let compiled = output(Header::mpich().cc().arg("-fsyntax-only").arg(file));
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
}

#[test]
fn the_library_exports_what_the_header_declares() {
    let library = PREFIX.join("lib/libmpi.so.12");
    let listed = succeed(command("nm").args(["-D", "--defined-only", "-j"]).arg(&library));
    let header = Header::ours();
    let mut declared = header.functions();
    declared.extend(header.constants().into_iter().filter(|name| is_variable(name)));
    let mut exported = words(&listed);
    let is_of_c = |name: &str| is_variable(name) || name.to_uppercase() != name;
    exported.retain(|name| name.trim_start_matches('P').starts_with("MPI_") && is_of_c(name));
    assert_eq!(&exported ^ &declared, BTreeSet::new());
    assert!(succeed(command("readelf").arg("-d").arg(library)).contains("soname: [libmpi.so.12]"));
}
