//! The type of a parameter, in C and in Rust.

use crate::parameter::{Direction, Parameter, Role, Width};

/// One value of `role` in C: a type, and the number of stars after it.
fn c_value(role: Role) -> (String, usize) {
    let (name, stars) = match role {
        Role::Handle(name) | Role::ToolHandle(name) | Role::ToolEnum(name) => {
            return (format!("MPI_{name}"), 0);
        }
        Role::Callback { name, is_large } => {
            return (format!("MPI_{name}{}", if is_large { "_c" } else { "" }), 1);
        }
        Role::Buffer | Role::Pointer | Role::Attribute | Role::State => ("void", 1),
        Role::Integer(Width::Aint) => ("MPI_Aint", 0),
        Role::Integer(Width::Count) => ("MPI_Count", 0),
        Role::Integer(Width::Offset) => ("MPI_Offset", 0),
        Role::Integer(Width::Int)
        | Role::Rank
        | Role::Tag
        | Role::Index
        | Role::Logical
        | Role::Keyval
        | Role::Error
        | Role::Weight
        | Role::Range => ("int", 0),
        Role::Double => ("double", 0),
        Role::String => ("char", 1),
        Role::Argv => ("char", 2),
        Role::FortranHandle | Role::FortranStatus => ("MPI_Fint", 0),
        Role::Status => ("MPI_Status", 0),
        Role::Fortran08Status => ("MPI_F08_status", 0),
    };
    (name.into(), stars)
}

/// Whether C passes the address of the value, or of the first value.
fn is_indirect(parameter: &Parameter) -> bool {
    match parameter.role {
        Role::Buffer => false,
        Role::String => parameter.is_array(),
        Role::Status | Role::FortranStatus | Role::Fortran08Status => true,
        _ => {
            parameter.is_array()
                || parameter.is_written()
                || parameter.direction == Direction::InByReference
        }
    }
}

pub fn c_result(role: Role) -> String {
    c_value(role).0
}

pub fn c_declaration(parameter: &Parameter) -> String {
    let &Parameter { name, direction, role, .. } = parameter;
    let (base, mut stars) = c_value(role);
    let is_const = direction == Direction::In
        && (is_indirect(parameter) || matches!(role, Role::Buffer | Role::String));
    let brackets = match role {
        Role::Range => "[][3]",
        // As an array, GCC would warn that a sentinel such as `MPI_STATUSES_IGNORE` has no elements.
        _ if parameter.is_array() && !matches!(role, Role::Status | Role::Weight) => "[]",
        Role::Pointer | Role::Attribute => "",
        _ => {
            stars += usize::from(is_indirect(parameter));
            ""
        }
    };
    format!("{}{base} {}{name}{brackets}", if is_const { "const " } else { "" }, "*".repeat(stars))
}

pub fn rust_value(role: Role) -> String {
    let (c_name, _) = c_value(role);
    match role {
        Role::Buffer | Role::Pointer | Role::Attribute | Role::State => "*mut u8".into(),
        Role::ToolHandle(_) => "*mut u8".into(),
        Role::Callback { .. } => format!("Option<{c_name}>"),
        Role::Range => "[c_int; 3]".into(),
        Role::Double => "f64".into(),
        Role::String => "*const c_char".into(),
        Role::Argv => "*const *const c_char".into(),
        Role::ToolEnum(_) => "c_int".into(),
        _ if c_name == "int" => "c_int".into(),
        _ => c_name,
    }
}

pub fn rust_type(parameter: &Parameter) -> String {
    let value = rust_value(parameter.role);
    match (is_indirect(parameter), parameter.is_written()) {
        (false, true) if parameter.role == Role::String => "*mut c_char".into(),
        (false, _) => value,
        (true, false) if parameter.direction != Direction::InByReference => {
            format!("*const {value}")
        }
        (true, _) => format!("*mut {value}"),
    }
}
