//! Writes `mpi.h`.

use crate::constants;
use crate::table::{Chapter, Function, Section};

pub fn render(template: &str, constants: &[Section], chapters: &[Chapter]) -> String {
    let mut functions = String::new();
    for (prefix, note) in [("MPI", ""), ("PMPI", ", for profilers")] {
        for chapter in chapters {
            let lack = if chapter.implemented { "" } else { ": not implemented" };
            functions += &format!("\n/* {}{note}{lack} */\n", chapter.title);
            functions.extend(chapter.functions.iter().map(|function| prototype(prefix, function)));
        }
    }
    template
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &constants::c(constants))
        .replace("@FUNCTIONS@", &functions)
}

fn prototype(prefix: &str, function: &Function) -> String {
    let Function { name, parameters, result, .. } = function;
    let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let list: String = list.replace(['{', '}'], "");
    format!("{} {prefix}_{name}({list});\n", result.as_deref().unwrap_or("int"))
}
