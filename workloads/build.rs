//! Lists the files in `scenarios`, so that a new one needs no other change. They run in the order of their names.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=scenarios");
    let entries = fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("scenarios"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "toml"));
    paths.sort();
    let items: String = paths.iter().map(|path| format!("include_str!({path:?}),")).collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("scenarios.rs"), format!("&[{items}]"))?)
}
