//! Writes what else programs import from a library's modules, under gfortran's names for it.

use super::Convention;
use super::exports::manglings;
use crate::c::constants::Group;

/// Each type of `MPI_Sizeof`, by its name in the libraries and its bytes.
const SIZED: [(&str, usize); 12] = [
    ("character", 1),
    ("logical", 4),
    ("int8", 1),
    ("int16", 2),
    ("int32", 4),
    ("int64", 8),
    ("real32", 4),
    ("real64", 8),
    ("real128", 16),
    ("complex32", 8),
    ("complex64", 16),
    ("complex128", 32),
];
/// The same in MPICH's module `mpi`.
const SIZED_IN_MPICH: [(&str, usize); 10] = [
    ("ch", 1),
    ("l", 4),
    ("i", 4),
    ("i1", 1),
    ("i2", 2),
    ("i4", 4),
    ("i8", 8),
    ("r", 4),
    ("d", 8),
    ("cx", 8),
];

fn aliases(target: &str, names: impl IntoIterator<Item = String>) -> String {
    format!(
        "aliases!({target}: {});\n",
        String::from_iter(names.into_iter().map(|it| format!("{it:?} ")))
    )
}

pub fn render(convention: Convention, groups: &[Group]) -> String {
    let f08 = if convention == Convention::Mpich { "f08ts" } else { "f08" };
    let twins = ["mpi", "pmpi", "pmpir"].map(|prefix| format!("{prefix}_f_sync_reg_{f08}_"));
    let sync = aliases("do_nothing", manglings("mpi_f_sync_reg").into_iter().chain(twins));
    let queries = ["cuda", "hip", "ze"]
        .map(|gpu| aliases("no", manglings(&format!("mpix_query_{gpu}_support"))));
    let tolerance = ["agree", "failure_ack", "failure_get_acked", "revoke", "shrink"];
    let tolerance =
        tolerance.map(|name| aliases("fault_tolerance", manglings(&format!("mpix_comm_{name}"))));
    let gpus = aliases("query_gpu", manglings("mpix_gpu_query_support"));
    sync + &gpus
        + &queries.concat()
        + &tolerance.concat()
        + &callbacks()
        + &handles(convention, groups)
        + &sizes(convention)
}

fn callbacks() -> String {
    let mut text = String::new();
    let kinds = ["comm", "type", "win"].into_iter();
    let attribute = ["dup_fn", "null_copy_fn", "null_delete_fn"];
    let names = kinds.flat_map(|kind| attribute.map(|name| (format!("mpi_{kind}_{name}"), name)));
    let nulls =
        ["mpi_conversion_fn_null", "mpi_conversion_fn_null_c"].map(|it| (it.into(), "do_nothing"));
    for (name, target) in names.chain(nulls) {
        text += &aliases(
            target,
            manglings(&name).into_iter().chain([format!("__mpi_f08_callbacks_MOD_{name}")]),
        );
    }
    for (name, target) in
        attribute.into_iter().zip(["short_dup_fn", "null_copy_fn", "null_delete_fn"])
    {
        text += &aliases(target, manglings(&format!("mpi_{name}")));
    }
    text
}

/// The operators on handles, and the predefined handles as module variables.
fn handles(convention: Convention, groups: &[Group]) -> String {
    let mut text = String::new();
    for (group, kind) in groups.iter().filter_map(|it| Some((it, it.handle()?.to_lowercase()))) {
        for (target, mpich, open_mpi) in [("are_equal", "eq", "eq"), ("are_unequal", "neq", "ne")] {
            let names = match convention {
                Convention::Mpich => vec![
                    format!("__mpi_constants_MOD_{kind}{mpich}"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_{mpich}"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_f08_{mpich}_f"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_f_{mpich}_f08"),
                ],
                Convention::OpenMpi => ["mpi_f08_types", "mpi_types"]
                    .map(|it| format!("__{it}_MOD_ompi_{kind}_op_{open_mpi}"))
                    .into(),
            };
            text += &aliases(target, names);
        }
        for (name, number) in group.in_fortran().map(|(name, number)| (name.to_lowercase(), number))
        {
            let symbols = match convention {
                Convention::Mpich => vec![format!("__mpi_f08_compile_constants_MOD_{name}")],
                Convention::OpenMpi => {
                    vec![
                        format!("ompi_f08_{}", name.trim_end_matches("_t")),
                        format!("__mpi_f08_types_MOD_{name}"),
                    ]
                }
            };
            text.extend(symbols.iter().map(|it| format!("constant!({it:?} = {number});\n")));
        }
    }
    text
}

fn sizes(convention: Convention) -> String {
    let export = |bytes: usize, names: Vec<String>| aliases(&format!("size_is::<{bytes}>"), names);
    match convention {
        Convention::Mpich => {
            let prefix =
                |name: &str| if ["character", "logical"].contains(&name) { "" } else { "x" };
            let f08 = SIZED.map(|(name, bytes)| {
                export(
                    bytes,
                    vec![format!("__mpi_f08_types_MOD_mpi_sizeof_{}{name}", prefix(name))],
                )
            });
            let old = SIZED_IN_MPICH.map(|(name, bytes)| {
                export(
                    bytes,
                    ["", "v"].map(|it| format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{it}")).into(),
                )
            });
            f08.concat() + &old.concat()
        }
        Convention::OpenMpi => SIZED
            .map(|(name, bytes)| {
                let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]);
                export(
                    bytes,
                    ranks
                        .flat_map(|rank| {
                            ["", "p"].map(|it| format!("{it}mpi_sizeof_{name}_{rank}_"))
                        })
                        .collect(),
                )
            })
            .concat(),
    }
}
