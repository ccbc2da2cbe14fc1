//! Reads the tables in `functions/`.
//!
//! | Line | Meaning |
//! |---|---|
//! | `[Title] module` | What follows is implemented in `functions::module`. |
//! | `NAME := parameters` | Shorthand for these parameters, within the section. |
//! | `Get_count(parameters)` | `MPI_Get_count` calls `get_count` with its parameters. |
//! | `{parameters}` | These go to it as one tuple. |
//! | `… -> type` | It returns this, and cannot fail. |
//! | `… = name(arguments)` | It calls `name` instead, with these arguments after its own. |
//! | `collective Bcast(…)` | Also `MPI_Ibcast` and `MPI_Bcast_init`, told apart by a `Form`. |
//!
//! A function with a type from [`WIDTHS`] also has a large-count `_c` form.

/// Each placeholder, with its type in the ordinary form and in the `_c` form.
const WIDTHS: [(&str, [&str; 2]); 5] = [
    ("COUNT", ["int", "MPI_Count"]),
    ("DISPLACEMENT", ["int", "MPI_Aint"]),
    ("BYTES", ["MPI_Aint", "MPI_Count"]),
    ("USER_FUNCTION", ["MPI_User_function", "MPI_User_function_c"]),
    (
        "CONVERSION_FUNCTION",
        ["MPI_Datarep_conversion_function", "MPI_Datarep_conversion_function_c"],
    ),
];

/// The lines under one `[title] argument`.
pub struct Section<'a> {
    pub title: &'a str,
    pub argument: &'a str,
    pub lines: Vec<&'a str>,
}

pub struct Chapter<'a> {
    pub title: &'a str,
    pub module: &'a str,
    pub implemented: bool,
    pub functions: Vec<Function>,
}

#[derive(Clone)]
pub struct Function {
    /// Without `MPI_`.
    pub name: String,
    /// C declarations, one for each parameter.
    pub parameters: Vec<String>,
    /// The C type of the result, unless that is an error code.
    pub result: Option<String>,
    /// The Rust function that does the work.
    pub target: String,
    /// How many of the parameters go to the target as they are.
    pub forwarded: usize,
    /// Rust expressions that follow those.
    pub extra: String,
}

pub fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some((title, argument)) = line.strip_prefix('[').and_then(|l| l.split_once("] ")) {
            sections.push(Section { title, argument, lines: Vec::new() });
        } else if !line.starts_with('#') {
            sections.last_mut().expect("a table starts with a section").lines.push(line);
        }
    }
    sections
}

pub fn chapters(text: &str, implemented: bool) -> Vec<Chapter<'_>> {
    let sections = sections(text).into_iter();
    sections
        .map(|Section { title, argument: module, lines }| Chapter {
            title,
            module,
            implemented,
            functions: functions(&lines),
        })
        .collect()
}

fn functions(lines: &[&str]) -> Vec<Function> {
    let mut shorthands = Vec::new();
    let mut functions = Vec::new();
    for line in lines {
        if let Some(shorthand) = line.split_once(" := ") {
            shorthands.push(shorthand);
        } else if let Some(line) = line.strip_prefix("collective ") {
            functions.extend(Function::parse(line, &shorthands).collective_forms());
        } else {
            functions.push(Function::parse(line, &shorthands));
        }
    }
    functions.iter().flat_map(Function::widths).collect()
}

fn substitute(text: &str, words: &[(&str, &str)]) -> String {
    let replace = |word| words.iter().find(|(old, _)| *old == word).map_or(word, |(_, new)| *new);
    text.split(' ').map(replace).collect::<Vec<_>>().join(" ")
}

impl Function {
    fn parse(line: &str, shorthands: &[(&str, &str)]) -> Self {
        let (line, call) = line.split_once(" = ").unwrap_or((line, ""));
        let (line, result) = line.split_once(" -> ").map_or((line, None), |(l, r)| (l, Some(r)));
        let (name, list) = split_call(line);
        let (target, extra) = split_call(call);
        let expanded: Vec<_> = list.split(", ").map(|item| substitute(item, shorthands)).collect();
        let parameters: Vec<_> = (expanded.iter().flat_map(|items| items.split(", ")))
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect();
        Self {
            name: name.into(),
            forwarded: parameters.len(),
            parameters,
            result: result.map(String::from),
            target: if target.is_empty() { name.to_lowercase() } else { target.into() },
            extra: extra.into(),
        }
    }

    fn collective_forms(&self) -> [Self; 3] {
        let form = |name: String, more: &[&str], extra: &str| {
            let mut form = Self { name, extra: extra.into(), ..self.clone() };
            form.parameters.extend(more.iter().map(|&parameter| parameter.into()));
            form
        };
        let (name, request) = (&self.name, "MPI_Request *request");
        [
            form(name.clone(), &[], "Form::Blocking"),
            form(format!("I{}", name.to_lowercase()), &[request], "Form::nonblocking(request)?"),
            form(
                format!("{name}_init"),
                &["MPI_Info info", request],
                "Form::persistent(info, request)?",
            ),
        ]
    }

    fn widths(&self) -> Vec<Self> {
        let [small, mut large] = [0, 1].map(|width| {
            let types = WIDTHS.map(|(placeholder, types)| (placeholder, types[width]));
            let parameters = self.parameters.iter().map(|p| substitute(p, &types)).collect();
            Self { parameters, ..self.clone() }
        });
        large.name += "_c";
        if small.parameters == large.parameters { vec![small] } else { vec![small, large] }
    }
}

/// `name(list)` or `name`, as the name and the list.
fn split_call(text: &str) -> (&str, &str) {
    text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, ""))
}
