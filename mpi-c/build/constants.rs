//! Writes the constants of `abi/constants.txt` in Rust and in C.

use crate::table::Section;

fn entries<'a>(section: &Section<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    section.lines.iter().map(|line| line.split_once(' ').expect("a constant is a name and a value"))
}

pub fn rust(sections: &[Section]) -> String {
    let mut text = String::new();
    for section in sections {
        for (name, value) in entries(section) {
            let (kind, value) = match section.argument {
                "int" => ("i32", value.into()),
                "MPI_Offset" => ("i64", value.into()),
                pointer if pointer.ends_with('*') => ("isize", value.into()),
                handle if value.starts_with("MPI_") => (handle, value.into()),
                handle => (handle, format!("{handle}({value})")),
            };
            text += &format!("pub const {name}: {kind} = {value};\n");
        }
    }
    text + &class_names(sections) + &datatype_names(sections)
}

fn datatype_names(sections: &[Section]) -> String {
    let datatypes = sections.iter().filter(|section| section.argument == "MPI_Datatype");
    let rows: String =
        datatypes.flat_map(entries).map(|(name, _)| format!("({name:?}, {name}),\n")).collect();
    format!("pub const DATATYPE_NAMES: &[(&str, MPI_Datatype)] = &[\n{rows}];\n")
}

fn class_names(sections: &[Section]) -> String {
    let classes = sections.iter().filter(|section| section.title == "Error classes");
    let arms: String =
        classes.flat_map(entries).map(|(name, _)| format!("{name} => Some({name:?}),\n")).collect();
    format!(
        "pub fn class_name(code: i32) -> Option<&'static str> {{ match code {{\n{arms}_ => None }} }}\n"
    )
}

pub fn c(sections: &[Section]) -> String {
    let mut text = String::new();
    for section in sections {
        text += &format!("\n/* {} */\n", section.title);
        for (name, value) in entries(section) {
            text += &match section.argument {
                "int" if value.starts_with('-') => format!("#define {name} ({value})\n"),
                "int" => format!("#define {name} {value}\n"),
                kind => format!("#define {name} (({kind}){value})\n"),
            };
        }
    }
    text
}
