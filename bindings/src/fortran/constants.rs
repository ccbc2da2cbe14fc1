//! Declares the constants. For `mpif.h` each line must be valid in both fixed and free form.

use crate::c::constants::Group;

const INDENT: &str = "      ";

pub fn render(groups: &[Group], is_f08: bool) -> String {
    let mut text = String::new();
    for group in
        groups.iter().filter(|it| !it.c_type.ends_with('*') && it.title != "Tool information")
    {
        text += &format!("! {}\n", group.title);
        for (name, number) in group.in_fortran().filter(|(name, _)| !name.starts_with("MPI_T_")) {
            let (name, number) = match name {
                "MPI_F_STATUS_SIZE" => ("MPI_STATUS_SIZE", number),
                "MPI_F_SOURCE" => ("MPI_SOURCE", number + 1),
                "MPI_F_TAG" => ("MPI_TAG", number + 1),
                "MPI_F_ERROR" => ("MPI_ERROR", number + 1),
                // A string needs no room for a terminator.
                _ if name.starts_with("MPI_MAX_") => (name, number - 1),
                // MPICH tells the language of a query by the key.
                _ if group.title == "Attribute keys" && name != "MPI_KEYVAL_INVALID" => {
                    (name, number + 1)
                }
                _ => (name, number),
            };
            let kind = if group.c_type == "MPI_Offset" { "(KIND=8)" } else { "" };
            text += &match group.handle().filter(|_| is_f08) {
                Some(kind) => format!(
                    "{INDENT}TYPE(MPI_{kind}), PARAMETER :: {name} = MPI_{kind}({number})\n"
                ),
                None => {
                    format!("{INDENT}INTEGER{kind} {name}\n{INDENT}PARAMETER ({name}={number})\n")
                }
            };
        }
    }
    text
}
