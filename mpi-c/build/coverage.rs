//! Writes `docs/coverage.md`.

use crate::table::Chapter;

const PREAMBLE: &str = "\
The counts cover MPI 4.1's C functions, with their large-count `_c` forms and the removed names that
old binaries call. Each also has a `PMPI_` name. A missing function is exported, so that programs
load, and [raises `MPI_ERR_UNSUPPORTED_OPERATION`](c.md#errors).

`make coverage` generates this page from `mpi-c/functions/`, as the build does the exports and `mpi.h`.
";

pub fn render(chapters: &[Chapter]) -> String {
    let count = |implemented| -> usize {
        let chosen = chapters.iter().filter(|chapter| chapter.implemented == implemented);
        chosen.map(|chapter| chapter.functions.len()).sum()
    };
    let (done, missing) = (count(true), count(false));
    let mut page = format!(
        "# Coverage of MPI's C functions\n\n\
         Of {} functions, {done} are implemented and {missing} are missing.\n\n{PREAMBLE}\n\
         | Area | Implemented | Missing |\n|---|---:|---:|\n",
        done + missing
    );
    for Chapter { title, implemented, functions, .. } in chapters {
        let (done, missing) =
            if *implemented { (functions.len(), 0) } else { (0, functions.len()) };
        page += &format!("| {title} | {done} | {missing} |\n");
    }
    for (heading, implemented) in [("Implemented", true), ("Missing", false)] {
        page += &format!("\n## {heading}\n");
        for chapter in chapters.iter().filter(|chapter| chapter.implemented == implemented) {
            let names: Vec<_> =
                chapter.functions.iter().map(|f| format!("`MPI_{}`", f.name)).collect();
            let lines: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
            page += &format!("\n### {}\n\n{}\n", chapter.title, lines.join(",\n"));
        }
    }
    page
}
