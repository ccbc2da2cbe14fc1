//! Writes an interface's constants and types of handle, in Rust and in C.

use crate::sections::{Section, sections};

/// Constants of one type.
pub struct Group<'a> {
    pub title: &'a str,
    pub c_type: &'a str,
    /// For handles, the C type that `c_type` stands for.
    representation: Option<&'a str>,
    constants: Vec<(&'a str, Value<'a>)>,
}

impl<'a> Group<'a> {
    /// Each constant, with its value as a Fortran integer.
    pub fn in_fortran(&self) -> impl Iterator<Item = (&'a str, i64)> {
        self.constants.iter().map(|(name, value)| (*name, self.number(value)))
    }

    fn number(&self, value: &Value) -> i64 {
        match *value {
            Value::Alias(other) => self.number(
                &self
                    .constants
                    .iter()
                    .find(|it| it.0 == other)
                    .expect("an alias is of its own kind")
                    .1,
            ),
            Value::Number(text) | Value::Address { fortran: text, .. } => match text
                .strip_prefix("0x")
            {
                Some(digits) => {
                    u32::from_str_radix(digits, 16).expect("it is a number").cast_signed().into()
                }
                None => text.parse().expect("it is a number"),
            },
        }
    }

    /// The kind of its handles without `MPI_`, if they are handles.
    pub fn handle(&self) -> Option<&'a str> {
        self.representation.and(self.c_type.strip_prefix("MPI_"))
    }
}

enum Value<'a> {
    Number(&'a str),
    Alias(&'a str),
    Address { symbol: &'a str, bytes: &'a str, fortran: &'a str },
}

pub fn parse<'a>(text: &'a str) -> Vec<Group<'a>> {
    let group = |Section { title, argument, lines }: Section<'a>| {
        let (c_type, representation) =
            argument.split_once(" = ").map_or((argument, None), |(name, it)| (name, Some(it)));
        Group {
            title,
            c_type,
            representation,
            constants: lines.into_iter().map(constant).collect(),
        }
    };
    sections(text).into_iter().map(group).collect()
}

fn constant(line: &str) -> (&str, Value<'_>) {
    let words: Vec<_> = line.split([' ', '[', ']']).filter(|word| !word.is_empty()).collect();
    match words[..] {
        [name, other] if other.starts_with("MPI") => (name, Value::Alias(other)),
        [name, number] => (name, Value::Number(number)),
        [name, symbol, bytes, fortran] if symbol.starts_with('&') => {
            (name, Value::Address { symbol: &symbol[1..], bytes, fortran })
        }
        _ => panic!("`{line}` is not a constant's name and value"),
    }
}

pub fn rust(groups: &[Group]) -> String {
    let definitions = groups.iter().map(|group| match group.representation {
        Some(representation) => rust_handles(group, representation == "int"),
        None => rust_numbers(group),
    });
    definitions.collect::<String>()
        + &datatype_numbers(groups)
        + &class_names(groups)
        + &datatype_names(groups)
}

fn rust_numbers(group: &Group) -> String {
    let kind = match group.c_type {
        "int" => "i32",
        "MPI_Offset" => "i64",
        _ => "isize",
    };
    let define = |(name, value): &(&str, Value)| match value {
        Value::Number(value) | Value::Alias(value) => {
            format!("pub const {name}: {kind} = {value};\n")
        }
        Value::Address { .. } => panic!("{name} is no handle, so it cannot be an address"),
    };
    group.constants.iter().map(define).collect()
}

fn rust_handles(Group { c_type: kind, constants, .. }: &Group, is_int: bool) -> String {
    let (mut text, mut predefined) = (String::new(), String::new());
    for (name, value) in constants {
        let (expression, fortran) = match *value {
            Value::Alias(other) => (other.into(), None),
            Value::Number(number) if is_int => (format!("{kind}({number})"), Some(number)),
            Value::Number(number) => {
                (format!("{kind}(Pointer(std::ptr::without_provenance({number})))"), Some(number))
            }
            Value::Address { symbol, bytes, fortran } => {
                text += &format!(
                    "#[unsafe(no_mangle)]\n\
                     static {symbol}: [u64; {bytes} / 8] = [{fortran}; {bytes} / 8];\n"
                );
                (format!("{kind}(Pointer({symbol}.as_ptr()))"), Some(fortran))
            }
        };
        text += &format!("pub const {name}: {kind} = {expression};\n");
        predefined.extend(fortran.map(|fortran| format!("{fortran} => {name}, ")));
    }
    let representation = if is_int { "i32" } else { "Pointer" };
    text + &format!("handle_type!({kind}, {representation}, [{predefined}]);\n")
}

fn names<'a>(groups: &[Group<'a>], wanted: fn(&Group) -> bool) -> impl Iterator<Item = &'a str> {
    let chosen = groups.iter().filter(move |group| wanted(group));
    chosen.flat_map(|group| &group.constants).map(|&(name, _)| name)
}

fn datatype_names(groups: &[Group]) -> String {
    let datatypes = names(groups, |group| group.c_type == "MPI_Datatype");
    let rows: String = datatypes.map(|name| format!("({name:?}, {name}),\n")).collect();
    format!("pub const DATATYPE_NAMES: &[(&str, MPI_Datatype)] = &[\n{rows}];\n")
}

fn datatype_numbers(groups: &[Group]) -> String {
    let datatypes = groups.iter().filter(|group| group.c_type == "MPI_Datatype");
    let numbers = datatypes.flat_map(Group::in_fortran).map(|(_, number)| format!("{number}, "));
    format!("pub const DATATYPE_NUMBERS: &[i32] = &[{}];\n", numbers.collect::<String>())
}

fn class_names(groups: &[Group]) -> String {
    let classes = names(groups, |group| group.title == "Error classes");
    let arms: String = classes.map(|name| format!("{name} => Some({name:?}),\n")).collect();
    format!(
        "pub fn class_name(code: i32) -> Option<&'static str> {{ match code {{\n{arms}_ => None }} }}\n"
    )
}

pub fn c_handles(groups: &[Group]) -> String {
    let typedef = |it: &Group| Some(format!("typedef {} {};\n", it.representation?, it.c_type));
    groups.iter().filter_map(typedef).collect()
}

pub fn c(groups: &[Group]) -> String {
    let mut text = String::new();
    for Group { title, c_type, representation, constants } in groups {
        text += &format!("\n/* {title} */\n");
        for (name, value) in constants {
            text += &match (*c_type, value) {
                (_, Value::Alias(other)) => format!("#define {name} {other}\n"),
                ("int", Value::Number(it)) if it.starts_with('-') => {
                    format!("#define {name} ({it})\n")
                }
                ("int", Value::Number(it)) => format!("#define {name} {it}\n"),
                (_, Value::Number(it)) => format!("#define {name} (({c_type}){it})\n"),
                (_, Value::Address { symbol, .. }) => {
                    let object = representation.unwrap_or_default().trim_end_matches('*');
                    format!("extern {object}{symbol};\n#define {name} (&{symbol})\n")
                }
            };
        }
    }
    text
}
