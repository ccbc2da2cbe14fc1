use std::process::Command;

/// The exit status, the report and the complaints.
fn info(settings: &[(&str, &str)]) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oxmpi-info"));
    let output = command.env_clear().envs(settings.iter().copied()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[test]
fn every_transport_and_setting_is_shown_with_its_value() {
    let (status, report, complaints) = info(&[("OXMPI_TCP_IF", "lo")]);
    assert_eq!((status, &*complaints), (Some(0), ""));
    for part in [
        "shm: usable",
        "ibverbs: ",
        "tcp: usable\n    lo 127.0.0.1/8",
        "OXMPI_TCP_IF=lo (the default is all)",
    ] {
        assert!(report.contains(part), "{part:?} is not in {report}");
    }
    for setting in oxmpi::raw::all_settings() {
        assert!(report.contains(&format!("  {}=", setting.name)) && report.contains(setting.help));
    }
}

#[test]
fn an_unusable_transport_has_its_reason() {
    let (_, report, _) = info(&[("OXMPI_BTL", "tcp"), ("OXMPI_TCP_IF", "nonesuch")]);
    assert!(report.contains("shm: unusable: OXMPI_BTL leaves it out"), "{report}");
    assert!(report.contains("tcp: unusable: OXMPI_TCP_IF matches no interface"), "{report}");
}

#[test]
fn a_bad_value_in_any_layer_fails_in_one_line() {
    let transports = ["OXMPI_BTL", "OXMPI_SHM_CMA", "OXMPI_IB_SL", "OXMPI_TCP_PORTS"];
    for name in transports.into_iter().chain(["OXMPI_UNEXPECTED_BUDGET", "OXMPI_REPORT_AFTER"]) {
        let (status, _, complaints) = info(&[(name, "plenty")]);
        assert_eq!((status, complaints.lines().count()), (Some(1), 1), "{name}");
        assert!(complaints.contains(name));
    }
}

#[test]
fn a_misspelt_name_is_pointed_out() {
    let (status, _, complaints) = info(&[("OXMPI_TCP_IFF", "lo"), ("OXMPI_RANK", "0")]);
    assert_eq!(status, Some(0));
    assert_eq!(complaints, "oxmpi-info: OXMPI_TCP_IFF is not a setting, and does nothing\n");
}
