//! The shape of `src/`, which docs/contributing/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Module = Vec<String>;

/// Each folder may import only those before it, and the files beside them.
const ORDER: &[&str] = &[
    "fabric", "plan", "facts", "record", "health", "store", "node", "ssh", "cluster", "measure",
    "output", "copy", "job", "status", "export", "inspect", "report", "validate", "apply", "heal",
    "watch", "compare", "forecast", "bench", "discover", "lab", "cli",
];

/// The code of each module that is no test, without its comments.
fn read(folder: &Path, parent: &[String], sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = parent
            .iter()
            .cloned()
            .chain((name != "mod").then(|| name.to_owned()))
            .collect::<Vec<_>>();
        if name.ends_with("tests") || name == "testing" {
            continue;
        } else if path.is_dir() {
            read(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text
                .lines()
                .take_while(|line| *line != "mod tests {")
                .filter(|line| !line.trim_start().starts_with("//"));
            sources.insert(module, lines.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Each path in `text` that starts at the crate, at the parent or at a child of `module`, made absolute.
fn paths(module: &Module, text: &str, sources: &BTreeMap<Module, String>) -> Vec<Module> {
    let is_part = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let mut written: Vec<String> = text
        .split(|c| !is_part(c))
        .filter(|word| word.contains("::"))
        .map(Into::into)
        .collect();
    for (at, _) in text.match_indices("::{") {
        let prefix = text[..at].rsplit(|c| !is_part(c)).next().unwrap();
        let names = text[at + 3..]
            .split('}')
            .next()
            .unwrap()
            .split(',')
            .filter_map(|name| name.split_whitespace().next());
        written.extend(names.map(|name| format!("{prefix}::{name}")));
    }
    let absolute = |path: &String| {
        let parts: Module = path.split("::").map(Into::into).collect();
        let ups = parts.iter().take_while(|part| *part == "super").count();
        match parts[0].as_str() {
            "crate" => Some(parts[1..].to_vec()),
            "super" => Some([&module[..module.len() - ups], &parts[ups..]].concat()),
            _ => sources
                .contains_key(&[module, &parts[..1]].concat())
                .then(|| [&module[..], &parts].concat()),
        }
    };
    written
        .iter()
        .filter(|path| !path.ends_with("::"))
        .filter_map(absolute)
        .collect()
}

/// Which module uses which. A name that is only passed on by `pub use` counts where it is defined.
fn imports() -> BTreeSet<(Module, Module)> {
    let mut sources = BTreeMap::new();
    read(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        &[],
        &mut sources,
    );
    let (mut passed_on, mut used) = (BTreeMap::new(), Vec::new());
    for (module, text) in &sources {
        for statement in text.split(';') {
            for path in paths(module, statement, &sources) {
                if statement.trim_start().starts_with("pub use") {
                    passed_on.insert([&module[..], &path[path.len() - 1..]].concat(), path);
                } else {
                    used.push((module.clone(), path));
                }
            }
        }
    }
    let home = |mut path: Module| loop {
        let length = (1..=path.len())
            .rev()
            .find(|length| sources.contains_key(&path[..*length]))?;
        match path.get(..=length).and_then(|name| passed_on.get(name)) {
            Some(origin) => path = origin.clone(),
            None => return Some(path[..length].to_vec()),
        }
    };
    used.into_iter()
        .filter_map(|(from, path)| Some((from, home(path)?)))
        .collect()
}

#[test]
fn a_folder_imports_only_those_that_data_passes_before_it_and_only_the_command_line_knows_the_lab()
{
    let rank = |module: &Module| ORDER.iter().position(|folder| *folder == module[0]);
    let imports = imports();
    let backwards = imports
        .iter()
        .filter(|(from, to)| from[0] != "lib" && rank(to) > rank(from));
    assert!(imports.len() > 500);
    assert_eq!(Vec::from_iter(backwards), Vec::<&(Module, Module)>::new());
}

#[test]
fn no_folder_has_an_import_cycle() {
    // Within the folder that holds both ends, a subfolder counts as one, and so does the folder's own file.
    let within = |(from, to): (Module, Module)| {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        [from, to].map(|end| {
            (
                shared,
                end.into_iter()
                    .take(shared + 1)
                    .collect::<Vec<_>>()
                    .join("/"),
            )
        })
    };
    let mut edges: BTreeSet<_> = imports()
        .into_iter()
        .filter(|(from, to)| from != to)
        .map(within)
        .collect();
    // Take away each edge that nothing leads to or that leads nowhere. Only cycles are left.
    loop {
        let all = edges.clone();
        edges.retain(|[from, to]| {
            all.iter().any(|[_, end]| end == from) && all.iter().any(|[start, _]| start == to)
        });
        if edges == all {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}
