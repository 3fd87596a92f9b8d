//! The harness's modules depend on each other in one direction, which docs/architecture.md describes.

use std::fs;

/// Each module may use only those before it.
const LAYERS: &str = "error secrets redacted_toml progress input target variables options workspace \
    result_folder stack spec sanitizer launch judge plan cell cases rules session doctor cli policy \
    commands";

/// The first name of each path that starts at `crate::`, those in a group included.
fn modules_used(source: &str) -> Vec<&str> {
    let mut used = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let (mut depth, mut starts_path) = (0, true);
        for token in rest.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_')
        {
            let name = token.trim_end_matches(|letter: char| !letter.is_alphanumeric());
            if starts_path && !name.is_empty() {
                used.push(name);
                starts_path = false;
            }
            depth += i32::from(token.ends_with('{')) - i32::from(token.ends_with('}'));
            starts_path |= depth == 1 && token.ends_with(',');
            if depth <= 0 {
                break;
            }
        }
    }
    used
}

#[test]
fn groups_and_plain_paths_are_both_read() {
    let source = "use crate::{\n a::{B, c},\n d, e::F,\n};\nfn x() { crate::g::h(i, j) }";
    assert_eq!(modules_used(source), ["a", "d", "e", "g"]);
}

#[test]
fn no_module_uses_one_above_it() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let height = |name: &str| layers.iter().position(|layer| *layer == name);
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let mut checked = 0;
    for file in glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(root))).unwrap().flatten() {
        let top = file.strip_prefix(root).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = height(module).unwrap_or_else(|| panic!("{module} has no layer"));
        let source = fs::read_to_string(&file).unwrap();
        for used in modules_used(&source) {
            assert!(height(used).is_some_and(|used| used <= own), "{} uses {used}", file.display());
            checked += 1;
        }
        let is_below_cli = Some(own) < height("cli");
        assert!(!is_below_cli || !source.contains("clap::"), "{} uses clap", file.display());
    }
    assert!(checked > layers.len());
}
