//! The outline that the tables of functions and of constants share.

/// The lines under one `[title] argument`.
pub struct Section<'a> {
    pub title: &'a str,
    pub argument: &'a str,
    pub lines: Vec<&'a str>,
}

/// Skips blank lines, and those that start with `#`.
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
