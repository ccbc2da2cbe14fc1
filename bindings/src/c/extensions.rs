//! Writes the exports that an interface has beyond the standard's.

pub fn render(list: &str) -> String {
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let export = |line: &str| {
        let (name, target) =
            line.split_once(" = ").map_or((line, None), |(name, it)| (name, Some(it)));
        let twin = if name.starts_with("MPIX_") { format!("\"P{name}\"") } else { String::new() };
        match target {
            Some(target) => format!("aliases!({target}: {name:?} {twin});\n"),
            None => format!("unsupported!({name:?} {twin});\n"),
        }
    };
    lines.map(export).collect()
}
