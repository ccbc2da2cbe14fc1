//! Writes the exported functions, as calls of the macro `export!`.

use crate::table::{Chapter, Function};

struct Parameter<'a> {
    name: &'a str,
    rust_type: String,
    /// Whether the target takes it as it is, with no `Argument` conversion.
    plain: bool,
    opens_tuple: bool,
    closes_tuple: bool,
}

pub fn render(chapters: &[Chapter]) -> String {
    let all = chapters.iter().flat_map(|c| c.functions.iter().map(move |f| export(c, f)));
    all.collect()
}

fn export(chapter: &Chapter, function: &Function) -> String {
    let Function { name, result, target, forwarded, extra, .. } = function;
    // Linux passes the fixed arguments of a variadic function as it does any others.
    let declarations = function.parameters.iter().filter(|declaration| *declaration != "...");
    let parameters: Vec<_> = declarations.map(|text| parse(text, chapter.implemented)).collect();
    let signature: Vec<_> =
        parameters.iter().map(|p| format!("{}: {}", p.name, p.rust_type)).collect();
    let head = format!("MPI_{name} PMPI_{name}({})", signature.join(", "));
    let (module, comm) = (chapter.module, communicator(&parameters));
    if !chapter.implemented {
        return format!("export!({head} is {module} on {comm});\n");
    }
    let arguments = parameters.iter().take(*forwarded).map(|p| argument(p, result.is_none()));
    let arguments: Vec<_> = arguments.chain([extra.clone()]).filter(|a| !a.is_empty()).collect();
    let call = format!("{module}::{target}({})", arguments.join(", "));
    match result {
        Some(result) => format!("export!({head} -> {} {{ {call} }});\n", scalar(result)),
        None => format!("export!({head} on {comm} {{ {call} }});\n"),
    }
}

fn argument(parameter: &Parameter, can_fail: bool) -> String {
    let Parameter { name, plain, opens_tuple, closes_tuple, .. } = *parameter;
    let value = if can_fail && !plain { format!("accept({name}, {name:?})?") } else { name.into() };
    format!("{}{value}{}", "(".repeat(opens_tuple.into()), ")".repeat(closes_tuple.into()))
}

/// The communicator whose handler gets the function's errors, unless the error names another.
fn communicator<'a>(parameters: &[Parameter<'a>]) -> &'a str {
    parameters.iter().find(|p| p.rust_type == "MPI_Comm").map_or("MPI_COMM_NULL", |p| p.name)
}

fn parse(declaration: &str, implemented: bool) -> Parameter<'_> {
    let (opens_tuple, closes_tuple) = (declaration.starts_with('{'), declaration.ends_with('}'));
    let declaration = declaration.trim_matches(['{', '}']);
    let constant = declaration.starts_with("const ");
    let (base, declarator) =
        declaration.trim_start_matches("const ").split_once(' ').expect("a type and a name");
    let name = declarator.trim_start_matches('*').split('[').next().unwrap_or_default();
    let depth = declarator.matches('*').count() + usize::from(declarator.contains('['));
    let element = match base {
        _ if declarator.ends_with("[3]") => "[c_int; 3]",
        _ if !implemented && (depth > 0 || base.ends_with("_function")) => "c_void",
        _ => scalar(base),
    };
    let rust_type = match depth {
        _ if element == "c_void" && !implemented => "*const c_void".into(),
        0 => element.into(),
        _ if base.contains("_function") => format!("Option<{base}>"),
        _ if constant && base != "void" => format!("*const {element}"),
        _ => "*mut ".repeat(depth) + element,
    };
    let number = ["int", "MPI_Aint", "MPI_Count", "MPI_Fint"].contains(&base);
    Parameter { name, rust_type, plain: depth == 0 && number, opens_tuple, closes_tuple }
}

fn scalar(c_type: &str) -> &str {
    match c_type {
        "int" | "MPI_T_cb_safety" => "c_int",
        "char" => "c_char",
        "double" => "f64",
        "void" => "u8",
        handle if handle.starts_with("MPI_T_") => "*const c_void",
        other => other,
    }
}
