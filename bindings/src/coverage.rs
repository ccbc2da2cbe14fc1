//! Writes `docs/coverage.md`.

use crate::table::{Chapter, chapters};

const PREAMBLE: &str = "\
The counts cover MPI 4.1's C functions, with their large-count `_c` forms and the removed names that
old binaries call. Each also has a `PMPI_` name. A missing function is exported, so that programs
load, and [raises `MPI_ERR_UNSUPPORTED_OPERATION`](c.md#errors).

`make coverage` generates this page from `bindings/functions.txt`, as the build does the exports and `mpi.h`.
";

fn names(chapter: &Chapter, implemented: bool) -> Vec<String> {
    let chosen = chapter.functions.iter().filter(|it| it.body.is_some() == implemented);
    chosen.map(|function| format!("`MPI_{}`", function.signature.name)).collect()
}

/// The page.
pub fn render() -> String {
    let chapters = chapters();
    let [done, missing] = [true, false].map(|implemented| -> usize {
        chapters.iter().map(|chapter| names(chapter, implemented).len()).sum()
    });
    let mut page = format!(
        "# Coverage of MPI's C functions\n\n\
         Of {} functions, {done} are implemented and {missing} are missing.\n\n{PREAMBLE}\n\
         | Area | Implemented | Missing |\n|---|---:|---:|\n",
        done + missing
    );
    for chapter in &chapters {
        let [done, missing] = [true, false].map(|implemented| names(chapter, implemented).len());
        page += &format!("| {} | {done} | {missing} |\n", chapter.title);
    }
    for (heading, implemented) in [("Implemented", true), ("Missing", false)] {
        page += &format!("\n## {heading}\n");
        for chapter in &chapters {
            let names = names(chapter, implemented);
            let lines: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
            if !lines.is_empty() {
                page += &format!("\n### {}\n\n{}\n", chapter.title, lines.join(",\n"));
            }
        }
    }
    page
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    #[test]
    fn the_coverage_page_is_current() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/coverage.md");
        if env::var_os("TEST_REWRITE").is_some() {
            fs::write(page, super::render()).unwrap();
        }
        assert!(fs::read_to_string(page).unwrap() == super::render(), "run `make coverage`");
    }
}
