use std::fs;

use oxmpi_tuning::Tuning;

/// Checks, or on request rewrites, the table under `heading` in a page of the manual.
fn check_table(page: &str, heading: &str, rows: impl Iterator<Item = String>) {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(heading).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|'));
    let wanted = [before, heading, &rows.collect::<String>(), &after.collect::<String>()].concat();
    if std::env::var_os("TEST_REWRITE").is_some() {
        fs::write(path, wanted).unwrap();
    } else {
        assert!(text == wanted, "docs/{page} is out of date: run `make settings`");
    }
}

#[test]
fn the_settings_page_lists_exactly_the_declared_settings() {
    let rows = oxmpi::raw::all_settings().into_iter().map(|setting| {
        let default = match setting.default {
            "" => String::new(),
            default => format!("`{default}`"),
        };
        format!("| `{}` | {default} | {} |\n", setting.name, setting.help)
    });
    check_table("settings.md", "| Setting | Default | Meaning |\n|---|---|---|\n", rows);
}

#[test]
fn the_tuning_page_lists_exactly_the_declared_parameters() {
    let rows = Tuning::default().parameters().into_iter().map(|it| {
        format!("| `{}` | `{}` | {} Give {}. |\n", it.name, it.value, it.help, it.expected)
    });
    check_table("tuning.md", "| Parameter | Default | Meaning |\n|---|---|---|\n", rows);
}
