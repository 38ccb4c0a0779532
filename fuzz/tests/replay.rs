//! Runs each target on its seeds, and on every input that once broke it.

use inferna_fuzz::TARGETS;

#[test]
fn seeds_reach_each_parser_and_findings_stay_fixed() {
    for target in &TARGETS {
        let seeds = (target.seeds)();
        assert!(
            !seeds.is_empty() && seeds.iter().all(|seed| (target.run)(seed)),
            "{}",
            target.name
        );
    }
    for finding in std::fs::read_dir("findings").into_iter().flatten() {
        let finding = finding.unwrap();
        let name = finding.file_name().into_string().unwrap();
        let target = TARGETS.iter().find(|target| name.starts_with(target.name));
        (target.expect(&name).run)(&std::fs::read(finding.path()).unwrap());
    }
}
