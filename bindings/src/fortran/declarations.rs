//! Declares types and procedures for the modules `mpi` and `mpi_f08`.

use super::procedure::Procedure;
use crate::c::constants::Group;
use crate::parameter::{Direction, Length, Parameter, Role, Width};
use crate::table::{Chapter, Returns};

/// Repeats each part of `template` that is between `@EACH@` and `@END@` for every kind of handle.
pub fn types(template: &str, groups: &[Group]) -> String {
    let mut parts = template.split("@EACH@\n");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| {
        let (each, rest) = part.split_once("@END@\n").expect("a part has an end");
        let kinds = groups.iter().filter_map(Group::handle);
        text + &String::from_iter(kinds.map(|kind| each.replace("@KIND@", kind))) + rest
    })
}

pub fn procedures(procedures: &[Procedure], is_f08: bool) -> String {
    let mut text = String::new();
    for prefix in ["MPI", "PMPI"] {
        if !is_f08 {
            let bodies = procedures
                .iter()
                .filter(|it| !it.is_large)
                .map(|it| body(it, &format!("{prefix}_{}", it.name), false));
            text += &format!("  interface\n{}  end interface\n", String::from_iter(bodies));
            continue;
        }
        for procedure in procedures.iter().filter(|it| it.is_in_f08()) {
            let ordinary =
                procedures.iter().find(|it| it.name == procedure.name).expect("it is one");
            let kinds = |it: &Procedure| {
                Vec::from_iter(it.arguments().map(|it| it.role == Role::Integer(Width::Int)))
            };
            // A generic name cannot tell callbacks apart, nor an address from a count.
            let generic = match procedure.is_large {
                true if procedure.has_own_body() => &procedure.signature.name,
                true if kinds(procedure) == kinds(ordinary) => continue,
                _ => procedure.name,
            };
            let suffix = if procedure.has_buffer() { "f08ts" } else { "f08" };
            let specific = format!("{prefix}_{}_{suffix}", procedure.signature.name);
            text += &format!(
                "  interface {prefix}_{generic}\n{}  end interface\n",
                body(procedure, &specific, true)
            );
        }
    }
    text
}

fn head(keyword: &str, name: &str, arguments: &[&str]) -> String {
    let lines = Vec::from_iter(arguments.chunks(3).map(|line| line.join(", ")));
    format!("    {keyword} {name}({})\n      import\n", lines.join(", &\n        "))
}

fn body(procedure: &Procedure, name: &str, is_f08: bool) -> String {
    let names = Vec::from_iter(
        procedure.arguments().map(|it| it.name).chain(procedure.has_ierror().then_some("ierror")),
    );
    let (keyword, last) = match procedure.signature.result {
        Returns::Value(role) => ("function", format!("      {} :: {name}\n", scalar(role, is_f08))),
        _ if !procedure.has_ierror() => ("subroutine", String::new()),
        _ => (
            "subroutine",
            format!(
                "      integer{}, intent(out) :: ierror\n",
                if is_f08 { ", optional" } else { "" }
            ),
        ),
    };
    let arguments =
        String::from_iter(procedure.arguments().map(|it| argument(procedure, it, is_f08)));
    format!("{}{arguments}{last}    end {keyword}\n", head(keyword, name, &names))
}

fn scalar(role: Role, is_f08: bool) -> String {
    match role {
        Role::Handle(kind) if is_f08 => return format!("type(MPI_{kind})"),
        Role::Callback { name, is_large } if is_f08 => {
            return format!("procedure(MPI_{name}{})", if is_large { "_c" } else { "" });
        }
        Role::Callback { .. } => "external",
        Role::Status if is_f08 => "type(MPI_Status)",
        Role::Fortran08Status => "type(MPI_Status)",
        Role::Integer(Width::Aint) | Role::Attribute | Role::State => "integer(MPI_ADDRESS_KIND)",
        Role::Integer(Width::Count) => "integer(MPI_COUNT_KIND)",
        Role::Integer(Width::Offset) => "integer(MPI_OFFSET_KIND)",
        Role::Pointer => "type(c_ptr)",
        Role::Logical => "logical",
        Role::Double => "double precision",
        Role::String | Role::Argv => "character(len=*)",
        _ => "integer",
    }
    .into()
}

fn argument(procedure: &Procedure, parameter: &Parameter, is_f08: bool) -> String {
    let &Parameter { name, role, direction, .. } = parameter;
    // An address is an integer or a `c_ptr`. Beside `MPI_IN_PLACE`, programs give anything for what is ignored.
    let may_be_ignored = procedure.arguments().any(|it| it.name == "sendbuf")
        && (parameter.is_array() || role == Role::Handle("Datatype"));
    let is_unchecked = matches!(role, Role::Buffer | Role::Pointer) || may_be_ignored;
    match role {
        Role::Buffer if is_f08 => {
            let intent = if direction == Direction::In { ", intent(in)" } else { "" };
            let asynchronous = if procedure.keeps_buffers() { ", asynchronous" } else { "" };
            return format!("      type(*), dimension(..){intent}{asynchronous} :: {name}\n");
        }
        _ if is_unchecked && !is_f08 => {
            let directives = [
                "GCC$ ATTRIBUTES NO_ARG_CHECK ::",
                "DEC$ ATTRIBUTES NO_ARG_CHECK ::",
                "DIR$ IGNORE_TKR",
            ];
            return String::from_iter(directives.map(|it| format!("      !{it} {name}\n")))
                + &format!("      integer :: {name}(*)\n");
        }
        _ => {}
    }
    let kind = match scalar(role, is_f08) {
        kind if kind.contains("ADDRESS") && procedure.has_short_addresses() => "integer".into(),
        kind => kind,
    };
    let inner = match (role, parameter.length) {
        (Role::Status, _) if !is_f08 => Some("MPI_STATUS_SIZE"),
        (Role::FortranStatus, _) => Some("MPI_STATUS_SIZE"),
        (Role::Range, _) => Some("3"),
        (Role::Argv, Some(Length::Value(count))) => Some(count),
        _ => None,
    };
    let dimensions = Vec::from_iter(
        inner.into_iter().chain((parameter.is_array() || role == Role::Argv).then_some("*")),
    );
    let shape =
        if dimensions.is_empty() { String::new() } else { format!("({})", dimensions.join(", ")) };
    // An output may be a sentinel, or be left as it was. A callback may change its state.
    let is_input = !parameter.is_written() && !matches!(role, Role::Callback { .. } | Role::State);
    format!("      {kind}{} :: {name}{shape}\n", if is_input { ", intent(in)" } else { "" })
}

/// The abstract interfaces of `mpi_f08`, whose arguments have no intent.
pub fn callbacks(chapters: &[Chapter]) -> String {
    let all = chapters.iter().filter(|it| it.module != "tools").flat_map(|it| &it.callbacks);
    let declare = |parameter: &Parameter| match parameter.role {
        Role::Buffer => format!("      type(c_ptr), value :: {}\n", parameter.name),
        role => format!("      {} :: {}\n", scalar(role, true), parameter.name),
    };
    let bodies = all.filter(|it| !["Copy_function", "Delete_function"].contains(&&*it.name)).map(
        |callback| {
            let ierror = (callback.result == Returns::Code).then_some("ierror");
            let names = Vec::from_iter(callback.parameters.iter().map(|it| it.name).chain(ierror));
            let arguments = callback
                .parameters
                .iter()
                .map(declare)
                .chain(ierror.map(|it| format!("      integer :: {it}\n")));
            format!(
                "{}{}    end subroutine\n",
                head("subroutine", &format!("MPI_{}", callback.name), &names),
                String::from_iter(arguments)
            )
        },
    );
    format!("  abstract interface\n{}  end interface\n", String::from_iter(bodies))
}
