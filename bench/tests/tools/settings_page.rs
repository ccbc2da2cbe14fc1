use std::fs;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const HEADING: &str = "| Setting | Default | Meaning |\n|---|---|---|\n";

#[test]
fn the_settings_page_lists_exactly_the_declared_settings() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(HEADING).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|'));
    let rows = oxmpi::raw::all_settings().into_iter().map(|setting| {
        let default = if setting.default.is_empty() {
            String::new()
        } else {
            format!("`{}`", setting.default)
        };
        format!("| `{}` | {default} | {} |\n", setting.name, setting.help)
    });
    let wanted = [before, HEADING, &rows.collect::<String>(), &after.collect::<String>()].concat();
    if std::env::var_os("TEST_REWRITE").is_some() {
        fs::write(PAGE, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/settings.md is out of date: run `make settings`");
    }
}
